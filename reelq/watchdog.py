"""Cut a connection at a deadline.

A socket's own timeout restarts with every byte received, so a peer that sends very slowly never
times out. Shutting the socket down from another thread ends any blocking call on it, even during a
TLS handshake.
"""

import math
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

TICK_SECONDS = 0.1


class Watchdog:
    """Shuts down a socket when a deadline passes, which interrupts a blocked read or write.

    To the reader, the shutdown can look like the normal end of the data. Check `expired` before
    treating a response body as complete.
    """

    def __init__(self, seconds: float = math.inf) -> None:
        self.expired = False
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self.allow(seconds)

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self.watch(None)

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def allow(self, seconds: float) -> None:
        """Set the deadline to `seconds` from now."""
        self._deadline = time.monotonic() + seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the countdown to the deadline inside a `with` statement.

        The deadline limits how long the remote host may take, so time spent on our own work, such
        as writing to storage, must not count.
        """
        left = self.seconds_left
        self.allow(math.inf)
        try:
            yield
        finally:
            self.allow(left)

    def watch(self, connection: socket.socket | None) -> None:
        """Make `connection` the socket to shut down at the deadline, in place of the previous one.

        A duplicate of its file descriptor is kept, because wrapping a socket in TLS detaches the
        descriptor from the original socket object.
        """
        with self._lock:
            if self._socket:
                self._socket.close()
            self._socket = connection.dup() if connection else None

    def _keep_watch(self) -> None:
        while not self._stopped.wait(TICK_SECONDS):
            if self.seconds_left <= 0:
                self.expired = True
                with self._lock, suppress(OSError):
                    if self._socket:
                        self._socket.shutdown(socket.SHUT_RDWR)
