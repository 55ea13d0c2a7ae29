"""The connection to Redis."""

import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from redis import (
    BlockingConnectionPool,
    ConnectionPool,
    OutOfMemoryError,
    ReadOnlyError,
    Redis,
    RedisError,
    ResponseError,
)
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from reelq.base.errors import DiskFull, Outage
from reelq.settings import settings

T = TypeVar("T")
SHARED_CONNECTIONS = 20
_QUEUE_SECONDS = 10  # A request that waits this long for a connection is told that Redis is away.
_retries = 1
_make_pool: Callable[..., ConnectionPool] = ConnectionPool.from_url


def wait_out_outages() -> None:
    """Workers have nobody to answer to, so their commands wait until Redis is back."""
    global _retries
    _retries = -1
    redis.cache_clear()
    rq_redis.cache_clear()


def share_connections() -> None:
    """A web process has thousands of requests at once, so they queue for a few connections."""
    global _make_pool
    _make_pool = partial(
        BlockingConnectionPool.from_url, max_connections=SHARED_CONNECTIONS, timeout=_QUEUE_SECONDS
    )
    redis.cache_clear()
    rq_redis.cache_clear()


def connect(*, decode: bool, timeout: float) -> Redis:
    pool = _make_pool(
        settings().redis_address,
        decode_responses=decode,
        socket_timeout=timeout,
        socket_connect_timeout=2,
        retry=Retry(ConstantBackoff(0.2), _retries),
        protocol=2,
        driver_info=None,  # Looking the version up would cost each forked job milliseconds.
    )
    return Redis.from_pool(pool)


@cache
def redis() -> Any:
    """It is untyped, because redis-py types every reply as possibly awaitable."""
    return connect(decode=True, timeout=4)


@cache
def rq_redis() -> Redis:
    return connect(decode=False, timeout=4)


def clock(reply: tuple[int, int] | None = None) -> float:
    """Redis's time, which all hosts share."""
    seconds, microseconds = reply or redis().time()
    return seconds + microseconds / 1e6


def refuses_writes(error: RedisError) -> bool:
    """Whether Redis is there and can be read, but is full or has become a replica."""
    is_full = isinstance(error, ResponseError) and "MISCONF" in str(error)
    return is_full or isinstance(error, OutOfMemoryError | ReadOnlyError)


def outage_of(error: RedisError) -> Outage:
    if "No space left on device" in str(error):
        return DiskFull()
    if isinstance(error, OutOfMemoryError):
        return Outage("unavailable", "Redis is out of memory. Give it more, or delete videos.")
    if refuses_writes(error):
        return Outage(
            "unavailable", "Redis refuses writes: it is a replica, or cannot save to disk."
        )
    return Outage("unavailable", "Redis is not answering. Try again shortly.")


def once_writable(action: Callable[[], T], patience: float = float("inf")) -> T:
    """Run `action` again for as long as Redis refuses writes, up to `patience` seconds."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return action()
        except RedisError as error:
            if not refuses_writes(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.2)
