"""Tell whether processes of an earlier release still use Redis. They cannot read converted data.

Workers and schedulers register in Redis. A web process does not, and shows only through what its
requests leave there, so ruling one out takes `QUIET_SECONDS`.
"""

from contextlib import suppress

from redis import RedisError, ResponseError

from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.queue import stats

LOOKS_PER_SECOND = 4  # The key that a health check writes lasts only a second.
QUIET_SECONDS = 15  # Longer than load balancers leave between health checks, by default.
_last_sign = 0  # The `look` at which an earlier release last seemed to be running.


def reason_to_wait(look: int) -> str | None:
    """Why the upgrade must still wait, or None if it may begin. `look` counts the calls from 0."""
    global _last_sign
    try:
        if redis().info("clients").get("connected_clients") == 1:
            return None
        sign = _sign_of_life()
    except RedisError:
        sign = "Redis is not answering, so reelq cannot tell whether the earlier release is running"
    _last_sign = look if sign else min(_last_sign, look)
    if look - _last_sign >= QUIET_SECONDS * LOOKS_PER_SECOND:
        return None
    return sign or f"Redis has other clients, which are watched for {QUIET_SECONDS} s"


def _sign_of_life() -> str | None:
    for process in {"worker", "scheduler"} - set(stats.missing_processes()):
        return f"its {process} is running"
    [(_, waiting_for_segments)] = redis().pubsub_numsub(keys.CHANGES)
    is_in_use = waiting_for_segments or redis().exists(keys.HEALTH)
    with suppress(ResponseError):  # Some hosts and eviction policies do not tell a key's idle time.
        # Nearly every request for a video reads this key.
        is_in_use = is_in_use or redis().object("idletime", keys.RESTORED) in (0, 1)
    return "its web process is running" if is_in_use else None
