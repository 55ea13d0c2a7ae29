"""Detect whether processes of an earlier release still use Redis, before upgrading its data.

Those processes could not read the converted data. Workers and schedulers register in Redis. A web
process does not, and can be noticed only by the traces that its requests leave there, so ruling one
out means watching Redis for `QUIET_SECONDS`.
"""

from contextlib import suppress

from redis import RedisError, ResponseError

from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.queue import stats

# How often to check Redis for traces of an earlier release's web process. One trace, the key that
# its health check writes, lasts only a second.
LOOKS_PER_SECOND = 4
# How long Redis must show no trace of the earlier release before the upgrade begins. This is longer
# than load balancers' default interval between health checks, which leave such traces.
QUIET_SECONDS = 15
# The number of the latest poll (the `look` argument of `reason_to_wait`) at which the earlier
# release might still have been running.
_last_sign = 0


def reason_to_wait(look: int) -> str | None:
    """Return the reason to delay the upgrade, or None once the earlier release has stopped.

    The caller polls this function, and `look` is the number of calls that it has made before.
    """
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
    # OBJECT IDLETIME fails on some managed Redis services, and under some eviction policies.
    with suppress(ResponseError):
        # Nearly every HTTP request for a video reads this key, so a read within the last second or
        # so means that a web process is running.
        is_in_use = is_in_use or redis().object("idletime", keys.RESTORED) in (0, 1)
    return "its web process is running" if is_in_use else None
