"""Temporary working folders (scratch folders) on this machine's disk.

Each is locked for as long as a process uses it, so that the clean-up can tell which are abandoned.
"""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reelq.settings import settings
from reelq.storage import offload

# A process locks its temporary folder while using it, and `sweep` deletes the unlocked folders. A
# folder changed within this many seconds is spared, because the process that has just created it
# may not have locked it yet.
_UNLOCKED_GRACE = 3


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock the folder, and delete it on exit. Raises `OSError` if it is already locked."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            offload.call(shutil.rmtree, folder, ignore_errors=True)
    finally:
        os.close(descriptor)


@contextmanager
def scratch() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(dir=settings().folder("scratch")))
    with _locked(folder):
        yield folder


def sweep() -> None:
    """Remove the temporary working folders that killed processes have left behind."""
    for folder in settings().folder("scratch").iterdir():
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - _UNLOCKED_GRACE:
                with _locked(folder):
                    pass


def free_bytes() -> int:
    return shutil.disk_usage(settings().folder("scratch")).free
