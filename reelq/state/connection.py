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
FEW_CLIENTS = 200  # On a Redis that allows fewer, each process makes do with its least.
_QUEUE_SECONDS = 10  # A request that waits this long for a connection is told that Redis is away.


class Share(NamedTuple):
    """How many connections a kind of process opens at most."""

    least: int
    usual: int

    def of(self, most_clients: int) -> int:
        return self.least if most_clients < FEW_CLIENTS else self.usual


# A web process keeps one connection for a subscription. Each of a worker's jobs has its own.
WEB, SCHEDULER, WORKER, COMMAND = Share(4, 20), Share(2, 8), Share(1, 1), Share(1, 4)
_share, _waits_out_outages = COMMAND, False


def act_as(share: Share, *, waits_out_outages: bool = False) -> None:
    """Workers have nobody to answer to, so their commands can wait until Redis is back."""
    global _share, _waits_out_outages
    _share, _waits_out_outages = share, waits_out_outages
    hang_up()
    for cached in (_pool, redis, rq_redis):
        cached.cache_clear()


class _Backoff(ConstantBackoff):
    def compute(self, failures: int) -> float:
        liveness.beat()  # A worker that waits for Redis is not stuck.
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
        driver_info=None,  # Looking the version up would cost each forked job milliseconds.
    )


def _client(*, wants_bytes: bool) -> Redis:
    view: Any = PoolView(_pool(), wants_bytes=wants_bytes)
    return Redis(connection_pool=view)


@cache
def redis() -> Any:
    """It is untyped, because redis-py types every reply as possibly awaitable."""
    return _client(wants_bytes=False)


@cache
def rq_redis() -> Redis:
    return _client(wants_bytes=True)


def most_clients() -> int:
    return int(settings().redis_max_clients or redis().info("clients").get("maxclients", 10_000))


def take_share() -> None:
    """A process starts with its least, and takes more once Redis has said that there is room."""
    _pool().widen(_share.of(most_clients()))


def hang_up() -> None:
    """For a process that will not use Redis for long. It connects again when it does."""
    _pool().drop_idle()


def clock(reply: tuple[int, int] | None = None) -> float:
    """Redis's time, which all hosts share."""
    seconds, microseconds = reply or redis().time()
    return seconds + microseconds / 1e6


def run_id(info: dict[str, Any]) -> str:
    """From `INFO`: what tells this Redis process from a restarted one, or from its replica.

    Some hosts leave `run_id` out. Without the other id too, only `Pulse` notices older data.
    """
    return str(info.get("run_id") or redis().info("replication").get("master_replid", ""))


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
        liveness.beat()
        time.sleep(0.2)
