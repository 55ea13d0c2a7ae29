"""Run blocking work on other threads in the web process, so that its event loop stays free.

In other processes the work runs inline. It must use only files and memory: no Redis, sockets or
locks.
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
# A large buffer means fewer thread switches, but thousands of them would take too much memory.
_LARGE_BUFFER, _SMALL_BUFFER, _MOST_LARGE_BUFFERS = 2**19, 2**14, 32
_BATCH = 1000


class Threads:
    """Runs a function on one of `count` threads, or inline until `webapp.server` sets a runner."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.runner: Runner | None = None

    def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        bound = partial(work, *args, **kwargs)
        return self.runner(bound) if self.runner else bound()


call = Threads(16)  # For the disk, and for C code that releases the GIL.
compute = Threads(1)  # For pure Python. More threads would only compete for the GIL.
decode_image = Threads(1)  # A small file can decode to hundreds of megabytes.
ALL = call, compute, decode_image


def always(work: Callable[P, T]) -> Callable[P, T]:
    """Decorate a function so that it always runs through `call`."""

    @wraps(work)
    def offloaded(*args: P.args, **kwargs: P.kwargs) -> T:
        return call(work, *args, **kwargs)

    return offloaded


def in_batches(items: Iterator[T]) -> Iterator[T]:
    """Advance a blocking iterator through `call`, a batch at a time."""
    while batch := call(lambda: list(itertools.islice(items, _BATCH))):
        yield from batch
        if len(batch) < _BATCH:
            return


class File(io.FileIO):
    """A file with offloaded writes, since a write blocks when data arrives faster than the disk."""

    _all: ClassVar[WeakSet["File"]] = WeakSet()

    def claim_buffer(self) -> int:
        """The buffer size to use for this file: large, unless too many open files have one."""
        if sum(not file.closed for file in self._all) >= _MOST_LARGE_BUFFERS:
            return _SMALL_BUFFER
        self._all.add(self)
        return _LARGE_BUFFER

    def write(self, data: Any) -> int:
        return call(super().write, data)
