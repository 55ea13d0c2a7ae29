"""The file that holds the running service's process id.

The service keeps the file locked while it runs, so an unlocked file is known to be stale.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from reelq.settings import settings


def path() -> Path:
    return settings().data / "reelq.pid"


@contextmanager
def holding() -> Iterator[None]:
    settings().folder()
    with path().open("a") as file:
        # Try several times: a process that only checks whether reelq is running also takes this
        # lock for a moment.
        for tries_left in reversed(range(4)):
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if not tries_left:
                    raise already_running() from None
                time.sleep(0.05)
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        try:
            yield
        finally:
            with suppress(OSError):
                file.truncate(0)


def running() -> int | None:
    with suppress(FileNotFoundError), path().open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(file.read() or 0) or None
    return None


def already_running() -> click.ClickException:
    return click.ClickException(f"reelq is already running in {settings().data} (pid {running()}).")
