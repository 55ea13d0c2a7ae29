"""The connection to Redis."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from redis import OutOfMemoryError, ReadOnlyError, Redis, RedisError, ResponseError
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from reelq import liveness
from reelq.base.errors import DiskFull, Outage
from reelq.settings import settings
from reelq.state.pool import PoolView, SharedPool

T = TypeVar("T")
REPLY_SECONDS = 5
# A Redis server whose `maxclients` is below this number counts as small. Each process then opens as
# few connections as it can.
FEW_CLIENTS = 200
# The most seconds that a thread waits for a free connection from the pool. After that it gets a
# `ConnectionError`, as if Redis were down.
_QUEUE_SECONDS = 10


class Share(NamedTuple):
    """How many Redis connections one kind of process (web, worker and so on) may open.

    `least` applies if the Redis server allows only a few clients, and `usual` otherwise.
    """

    least: int
    usual: int

    def of(self, most_clients: int) -> int:
        return self.least if most_clients < FEW_CLIENTS else self.usual


# The Redis connection limits for each kind of process. A web process uses one of its connections
# for pub/sub. A worker needs only one, because each job is a forked process that opens its own.
WEB, SCHEDULER, WORKER, COMMAND = Share(4, 20), Share(2, 8), Share(1, 1), Share(1, 4)
_share, _waits_out_outages = COMMAND, False


def act_as(share: Share, *, waits_out_outages: bool = False) -> None:
    """Set this process's connection limit, and start a new pool.

    With `waits_out_outages`, commands are retried until Redis is back. That suits workers, which
    have no client waiting for a reply.
    """
    global _share, _waits_out_outages
    _share, _waits_out_outages = share, waits_out_outages
    hang_up()
    for cached in (_pool, redis, rq_redis):
        cached.cache_clear()


class _Backoff(ConstantBackoff):
    def compute(self, failures: int) -> float:
        # Tell the liveness check that this process is only waiting for Redis, not stuck.
        liveness.beat()
        return super().compute(failures)


@cache
def _pool() -> SharedPool:
    return SharedPool(
        settings().redis_address,
        _share.least,
        None if _waits_out_outages else _QUEUE_SECONDS,
        socket_timeout=REPLY_SECONDS,
        socket_connect_timeout=2,
        retry=Retry(_Backoff(0.2), -1 if _waits_out_outages else 1),
        protocol=2,
        driver_info=None,  # Looking up redis-py's version would cost each forked job milliseconds.
    )


def _client(*, wants_bytes: bool) -> Redis:
    view: Any = PoolView(_pool(), wants_bytes=wants_bytes)
    return Redis(connection_pool=view)


@cache
def redis() -> Any:
    """The Redis client that returns replies as `str` instead of bytes.

    It is typed as `Any`, because redis-py's type hints say that every reply may be an awaitable.
    """
    return _client(wants_bytes=False)


@cache
def rq_redis() -> Redis:
    """The client for RQ, which needs replies as bytes."""
    return _client(wants_bytes=True)


def most_clients() -> int:
    return int(settings().redis_max_clients or redis().info("clients").get("maxclients", 10_000))


def take_share() -> None:
    """Raise this process's limit on Redis connections, if the server's `maxclients` allows.

    Every process starts with its lowest limit, because `maxclients` is not known yet.
    """
    _pool().widen(_share.of(most_clients()))


def hang_up() -> None:
    """Close idle connections before long work that needs no Redis. The next command reconnects."""
    _pool().drop_idle()


def clock(reply: tuple[int, int] | None = None) -> float:
    """The Redis server's time in Unix seconds, so that all machines use the same clock."""
    seconds, microseconds = reply or redis().time()
    return seconds + microseconds / 1e6


def run_id(info: dict[str, Any]) -> str:
    """An id from `INFO` that changes when Redis restarts or fails over, as both can lose data.

    Some Redis providers omit `run_id`, and `master_replid` is then used. If that is missing too,
    the id is empty. Lost data is then noticed only by the scheduler, which checks that the
    ever-growing counter `keys.PULSE` has not gone down.
    """
    return str(info.get("run_id") or redis().info("replication").get("master_replid", ""))


def refuses_writes(error: RedisError) -> bool:
    """Whether Redis can be read but not written: it is full, cannot save, or is now a replica."""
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
        liveness.beat()
        time.sleep(0.2)
