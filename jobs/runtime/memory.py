"""Keep the encoders that run on one machine at once within its memory.

Each byte of one file stands for some of the memory. An encoder locks as many as it needs, and the
system frees them however its process ends.
"""

import fcntl
import math
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from reelq import capacity
from reelq.base.errors import Later
from reelq.planning.plan import Plan
from reelq.settings import settings

_UNIT_MEGABYTES = 16
_KEPT_MEGABYTES = 250  # For the worker, its jobs' own processes and the sound's encoders.
_PATIENCE_SECONDS = 20  # Then the step goes back, or the wait would use up its time limit.
_TURNSTILE = 0  # The byte held by the encoder that is next, so that small ones cannot pass it.


def megabytes(plan: Plan, threads: int) -> int:
    """A little above the peaks that were measured from 360p to 4K, in 8 and 10 bits."""
    assert plan.picture
    encoding = 62 if plan.profile.is_light else 400 if plan.profile.picture_codec == "av1" else 130
    decoded = plan.picture.width * plan.picture.height * (16 + 6 * threads)
    encoded = sum(r.pixels for r in plan.rungs if not r.copied) * (encoding + 12 * (threads - 1))
    return 60 + (decoded + encoded) // 10**6


def _budget() -> int:
    return capacity.memory() // 2**20 - _KEPT_MEGABYTES


def threads_that_fit(plan: Plan, wanted: int) -> int:
    return next((n for n in range(wanted, 1, -1) if megabytes(plan, n) <= _budget()), 1)


@contextmanager
def reserved(needed_megabytes: int) -> Iterator[None]:
    """Wait until there is room. What needs more than there is runs alone."""
    if not needed_megabytes:
        yield
        return
    total = max(1, _budget() // _UNIT_MEGABYTES)
    units = min(math.ceil(needed_megabytes / _UNIT_MEGABYTES), total)
    # Containers that share the data folder each have memory of their own.
    with (settings().folder("locks") / f"memory-{socket.gethostname()}").open("wb") as file:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        starts = range(1, 2 + total - units)
        while not (_takes(file, _TURNSTILE, 1) and any(_takes(file, at, units) for at in starts)):
            if time.monotonic() > deadline:
                raise Later(1)
            time.sleep(0.05)
        fcntl.lockf(file, fcntl.LOCK_UN, 1, _TURNSTILE)
        yield


def _takes(file: IO[bytes], start: int, units: int) -> bool:
    with suppress(BlockingIOError, PermissionError):
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, units, start)
        return True
    return False
