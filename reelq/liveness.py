"""The probe of a worker or a scheduler: its main loop touches a file, which `reelq alive` reads."""

import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from reelq.settings import settings

STUCK_SECONDS = 30
_main_loop: tuple[int, int] | None = None  # Its process and thread.


def _file() -> Path:
    """Containers that share the data folder each have a host name of their own."""
    return settings().folder("locks") / f"alive-{socket.gethostname()}"


def watch_this_thread() -> None:
    global _main_loop
    _main_loop = os.getpid(), threading.get_ident()
    beat()


def beat() -> None:
    """In any other thread or in a forked job it does nothing, since the main loop may be stuck."""
    if _main_loop == (os.getpid(), threading.get_ident()):
        with suppress(OSError):
            _file().touch()


def is_alive() -> bool:
    with suppress(FileNotFoundError):
        return time.time() - _file().stat().st_mtime < STUCK_SECONDS
    return False
