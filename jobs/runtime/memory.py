"""Keep the encoders that run on one machine at once within its memory.

Each byte of a shared lock file stands for a unit of memory. An encoder locks as many bytes as it
needs, and the kernel releases the locks however the process ends.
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
# Memory that video encodes may not reserve. It is left for the worker process, the job processes
# that it forks, and audio encoders.
_KEPT_MEGABYTES = 250
# How long a job waits for memory before it gives up and is queued again. A longer wait could use up
# the job's time limit.
_PATIENCE_SECONDS = 20
# Encodes reserve memory by locking bytes of a shared file. An encode must first lock the byte at
# this offset, and holds it until the memory is reserved. That keeps smaller encodes from repeatedly
# overtaking a large one that is waiting.
_TURNSTILE = 0


def megabytes(plan: Plan, threads: int) -> int:
    """Estimate the peak memory of an ffmpeg encode of the plan's renditions, in megabytes.

    The formula gives a little more than the peaks measured for 8- and 10-bit video, 360p to 4K.
    """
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
    """Reserve memory during the `with` block, or raise `Later` if too little comes free in time.

    An encode that needs more than the whole budget reserves all of it, and so runs alone.
    """
    if not needed_megabytes:
        yield
        return
    total = max(1, _budget() // _UNIT_MEGABYTES)
    units = min(math.ceil(needed_megabytes / _UNIT_MEGABYTES), total)
    # Each host name has its own lock file, because containers that share the data folder do not
    # share memory.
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
