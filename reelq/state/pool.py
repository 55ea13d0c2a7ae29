"""One small pool of Redis connections, shared by all of a process's threads and clients.

redis-py's own pools give text or bytes but not both, and RQ needs bytes. Two pools would double the
connections, and small hosted plans allow only twenty.
"""

import os
import re
import threading
from collections.abc import Callable
from typing import Any

from redis import ConnectionError, ConnectionPool, ReadOnlyError, ResponseError

# Matches the errors of a Redis primary that a failover has turned into a replica: READONLY for a
# write or script, and UNBLOCKED for a blocking read that it cut short.
_DEMOTED = re.compile(r"READONLY|UNBLOCKED force unblock")


class _Connection:
    """A mixin for redis-py's connection class, so that two `Redis` objects can share one pool.

    reelq's `Redis` object wants replies as text, and RQ's wants bytes. A connection replies in the
    form that its present user wants. It also drops the pool's idle connections when the server
    turns out to have become a replica.
    """

    drop_idle: Callable[[], None]  # Closes the pool's idle connections.
    holder: int  # The thread that has checked this connection out.
    # True if the client using this connection wants replies as bytes. A thread may check out the
    # same connection again while holding it, so this is a stack, with the latest flag last.
    wants_bytes: tuple[bool, ...] = ()

    def read_response(self, disable_decoding: bool = False, **options: Any) -> Any:
        is_raw = disable_decoding or any(self.wants_bytes[-1:])
        try:
            return super().read_response(is_raw, **options)  # type: ignore[misc]
        except ResponseError as error:
            if not (isinstance(error, ReadOnlyError) or _DEMOTED.search(str(error))):
                raise
            # A failover has made this server a replica. Only a new connection resolves the host
            # name again and reaches the new primary, so close the idle connections. redis-py
            # reopens the current one itself when it retries after a `ReadOnlyError`.
            self.drop_idle()
            raise ReadOnlyError(str(error)) from None


class SharedPool:
    def __init__(self, url: str, width: int, patience: float | None, **options: Any) -> None:
        """At most `width` connections. A thread waits up to `patience` seconds for a free one."""
        # The semaphore limits the connections, so redis-py's own cap of 100 is lifted.
        options |= {"max_connections": 2**31, "retry_on_error": [ReadOnlyError]}
        self.inner: Any = ConnectionPool.from_url(url, decode_responses=True, **options)
        kind = self.inner.connection_class
        self.inner.connection_class = type(
            kind.__name__, (_Connection, kind), {"drop_idle": self.drop_idle}
        )
        self._width, self._patience = width, patience
        self._start()

    def _start(self) -> None:
        self._turns, self._process = threading.Semaphore(self._width), os.getpid()
        self._held: dict[int, _Connection] = {}

    def drop_idle(self) -> None:
        self.inner.disconnect(inuse_connections=False)

    def widen(self, width: int) -> None:
        if width > self._width:
            self._turns.release(width - self._width)
            self._width = width

    def take(self, *, wants_bytes: bool) -> Any:
        """Check out a connection.

        A thread that already holds one, as within a WATCH, gets the same connection again, so it
        cannot deadlock on the pool.
        """
        if self._process != os.getpid():
            self._start()
        thread = threading.get_ident()
        if not (connection := self._held.get(thread)):
            if not self._turns.acquire(timeout=self._patience):
                raise ConnectionError("No connection to Redis became free.")
            try:
                connection = self._held[thread] = self.inner.get_connection()
            except BaseException:
                self._turns.release()
                raise
        connection.holder = thread
        connection.wants_bytes += (wants_bytes,)
        return connection

    def release(self, connection: _Connection) -> None:
        connection.wants_bytes = connection.wants_bytes[:-1]
        if not connection.wants_bytes and self._held.get(connection.holder) is connection:
            del self._held[connection.holder]
            self.inner.release(connection)
            self._turns.release()


class PoolView:
    """One redis-py client's handle on the connection pool that two clients share.

    It sets whether that client gets replies as text or as bytes.
    """

    def __init__(self, pool: SharedPool, *, wants_bytes: bool) -> None:
        self._pool, self._wants_bytes, self.release = pool, wants_bytes, pool.release
        self.connection_kwargs = pool.inner.connection_kwargs | {
            "decode_responses": not wants_bytes
        }

    def get_connection(self) -> Any:
        return self._pool.take(wants_bytes=self._wants_bytes)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pool.inner, name)
