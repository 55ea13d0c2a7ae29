"""Rate limits, counted in Redis so that all web processes share them."""

import time
from functools import cache

import limits
from limits.storage import RedisStorage
from limits.strategies import FixedWindowRateLimiter
from redis import RedisError

from reelq.base.errors import Fault
from reelq.state.connection import refuses_writes, rq_redis


class RateLimited(Fault):
    status = 429


@cache
def _limiter() -> FixedWindowRateLimiter:
    pool = rq_redis().connection_pool
    return FixedWindowRateLimiter(
        RedisStorage("redis://", connection_pool=pool, key_prefix="reelq:limit")
    )


def count(rule: str, *who: str) -> None:
    limit = limits.parse(rule)
    try:
        is_allowed = _limiter().hit(limit, *who)
    except RedisError as error:
        if not refuses_writes(error):
            raise
        return  # Reading and deleting must go on, since that is how room is made.
    if not is_allowed:
        wait = _limiter().get_window_stats(limit, *who).reset_time - time.time()
        raise RateLimited("rate_limited", "Too many requests; slow down.", retry_after=max(wait, 1))
