"""The liveness probe of a worker or scheduler.

The process's main loop keeps touching a file, and the command `reelq alive` checks its age.
"""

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
    """The file that the main loop touches to show that it is alive.

    Its name includes the hostname, since several containers may share the data folder.
    """
    return settings().folder("locks") / f"alive-{socket.gethostname()}"


def watch_this_thread() -> None:
    global _main_loop
    _main_loop = os.getpid(), threading.get_ident()
    beat()


def beat() -> None:
    """Touch the liveness probe's file, but only if called from the process's main loop.

    A touch from another thread or a forked job would hide that the main loop is stuck.
    """
    if _main_loop == (os.getpid(), threading.get_ident()):
        with suppress(OSError):
            _file().touch()


def is_alive() -> bool:
    with suppress(FileNotFoundError):
        return time.time() - _file().stat().st_mtime < STUCK_SECONDS
    return False
