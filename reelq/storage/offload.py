"""Work that would hold up the web process's event loop. There it runs on other threads.

Everywhere else it runs in place. It must use only files and memory: no Redis, sockets or locks.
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
# A large buffer spreads the cost of changing threads thinly, but thousands of them would add up.
_LARGE_BUFFER, _SMALL_BUFFER, _MOST_LARGE_BUFFERS = 2**19, 2**14, 32
_BATCH = 1000


class Threads:
    """Calls a function on one of so many threads, once `webapp.server` has supplied a runner."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.runner: Runner | None = None

    def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        bound = partial(work, *args, **kwargs)
        return self.runner(bound) if self.runner else bound()


call = Threads(16)  # For the disk, and for C code that releases the GIL.
compute = Threads(1)  # For Python. Each further thread would take its share of the GIL.
decode_image = Threads(1)  # A small file can decode to hundreds of megabytes.
ALL = call, compute, decode_image


def always(work: Callable[P, T]) -> Callable[P, T]:
    @wraps(work)
    def offloaded(*args: P.args, **kwargs: P.kwargs) -> T:
        return call(work, *args, **kwargs)

    return offloaded


def in_batches(items: Iterator[T]) -> Iterator[T]:
    while batch := call(lambda: list(itertools.islice(items, _BATCH))):
        yield from batch
        if len(batch) < _BATCH:
            return


class File(io.FileIO):
    """The kernel makes a write wait when data arrives faster than the disk can take it."""

    _all: ClassVar[WeakSet["File"]] = WeakSet()

    def claim_buffer(self) -> int:
        """The size for the buffer in front of it."""
        if sum(not file.closed for file in self._all) >= _MOST_LARGE_BUFFERS:
            return _SMALL_BUFFER
        self._all.add(self)
        return _LARGE_BUFFER

    def write(self, data: Any) -> int:
        return call(super().write, data)
