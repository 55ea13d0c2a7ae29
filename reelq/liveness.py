"""Liveness probe: a worker's or scheduler's main loop touches a file for `reelq alive`."""

import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from reelq.settings import settings

STUCK_SECONDS = 30
_main_loop: tuple[int, int] | None = None  # The main loop's process id and thread id.


def _file() -> Path:
    """The probe's file. It has the host's name, since containers may share the data folder."""
    return settings().folder("locks") / f"alive-{socket.gethostname()}"


def watch_this_thread() -> None:
    global _main_loop
    _main_loop = os.getpid(), threading.get_ident()
    beat()


def beat() -> None:
    """Touch the probe's file, but only from the main loop.

    A beat from another thread or a forked job would hide that the main loop is stuck.
    """
    if _main_loop == (os.getpid(), threading.get_ident()):
        with suppress(OSError):
            _file().touch()


def is_alive() -> bool:
    with suppress(FileNotFoundError):
        return time.time() - _file().stat().st_mtime < STUCK_SECONDS
    return False
