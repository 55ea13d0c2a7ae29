"""Run blocking work on other threads in the web process, so that its event loop stays free.

In other processes the work runs on the calling thread. A function passed to this module must use
only files and memory: no Redis, sockets or locks.
"""

import io
import itertools
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any, ClassVar, ParamSpec, TypeVar
from weakref import WeakSet

P = ParamSpec("P")
T = TypeVar("T")
Runner = Callable[[Callable[[], Any]], Any]
# Write buffer sizes in bytes, and how many open files may have the large one. Each flush is handed
# to another thread, so a large buffer means fewer thread switches. But a large buffer for each of
# thousands of uploads would take too much memory.
_LARGE_BUFFER, _SMALL_BUFFER, _MOST_LARGE_BUFFERS = 2**19, 2**14, 32
_BATCH = 1000


class Threads:
    """Runs a function on a pool of `count` threads, and waits for its result.

    Only the web server provides the pool, by setting `runner`. Elsewhere the function runs inline.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.runner: Runner | None = None

    def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        bound = partial(work, *args, **kwargs)
        return self.runner(bound) if self.runner else bound()


call = Threads(16)  # The threads for disk I/O, and for C code that releases the GIL.
# The thread for slow pure-Python work. More threads would only compete for the GIL.
compute = Threads(1)
# The thread for decoding images. There is only one, to limit memory: a small image file can decode
# to hundreds of megabytes.
decode_image = Threads(1)
ALL = call, compute, decode_image


def always(work: Callable[P, T]) -> Callable[P, T]:
    """Decorate a blocking function so that the web process runs it off its event loop."""

    @wraps(work)
    def offloaded(*args: P.args, **kwargs: P.kwargs) -> T:
        return call(work, *args, **kwargs)

    return offloaded


def in_batches(items: Iterator[T]) -> Iterator[T]:
    """Yield the items of an iterator that may block.

    The web process fetches them in batches on another thread, to keep its event loop free.
    """
    while batch := call(lambda: list(itertools.islice(items, _BATCH))):
        yield from batch
        if len(batch) < _BATCH:
            return


class File(io.FileIO):
    """A file whose writes run on another thread in the web process.

    A write blocks when data arrives faster than the disk takes it, and would stall the event loop.
    """

    _all: ClassVar[WeakSet["File"]] = WeakSet()

    def claim_buffer(self) -> int:
        """This file's write buffer size: large, unless too many open files have large buffers."""
        if sum(not file.closed for file in self._all) >= _MOST_LARGE_BUFFERS:
            return _SMALL_BUFFER
        self._all.add(self)
        return _LARGE_BUFFER

    def write(self, data: Any) -> int:
        return call(super().write, data)
