"""Rate limits, counted in Redis so that all web processes share them."""

import time
from functools import cache

import limits
from limits.storage import RedisStorage
from limits.strategies import FixedWindowRateLimiter

from reelq.base.errors import Fault
from reelq.state.connection import rq_redis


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
    if not _limiter().hit(limit, *who):
        wait = _limiter().get_window_stats(limit, *who).reset_time - time.time()
        raise RateLimited("rate_limited", "Too many requests; slow down.", retry_after=max(wait, 1))
