"""The cores and memory of this machine or container, and how many workers they support."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

# The memory to allow for each worker. Encoding all renditions of a 4K source peaks near this.
WORKER_BYTES = 600 * 2**20
CGROUP = Path("/sys/fs/cgroup")


def _limit(*files: Path) -> float:
    """Read a cgroup limit: one number, or a quota divided by its period. Infinite if unset."""
    with suppress(OSError, ValueError):
        amount, *period = (int(word) for file in files for word in file.read_text().split())
        if amount > 0:
            return amount / math.prod(period)
    return math.inf


def cores(cgroup: Path = CGROUP) -> int:
    usable = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    quota = min(
        _limit(cgroup / "cpu.max"),
        _limit(cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us"),
    )
    return math.ceil(min(usable, quota))


def memory(cgroup: Path = CGROUP) -> int:
    """The usable memory in bytes. On Heroku, `DYNO_RAM` gives the dyno's size in megabytes."""
    return int(
        min(
            psutil.virtual_memory().total,
            _limit(cgroup / "memory.max"),
            _limit(cgroup / "memory/memory.limit_in_bytes"),
            float(os.environ.get("DYNO_RAM", "inf")) * 2**20,
        )
    )


def workers(cgroup: Path = CGROUP) -> int:
    return max(1, min(cores(cgroup), memory(cgroup) // WORKER_BYTES))
