"""Leases on running steps. A worker that stops renewing its lease loses the step.

Expiry is measured by the Redis server's clock.
"""

from collections import defaultdict
from typing import NamedTuple

from reelq.settings import settings
from reelq.state import keys
from reelq.state.connection import clock, redis
from reelq.state.records import fields, indexes
from reelq.workflow.task import Slot
from reelq.workflow.video import Video

# Lua: extend a worker's lease on a running step, and record the step's progress. Return nil if the
# lease or the video is gone.
# KEYS: the sorted set of leases by expiry, the video's hash.
# ARGV: the lease's name, its new duration in seconds, the hash field for progress, the progress.
_RENEW = """
if not redis.call('ZSCORE', KEYS[1], ARGV[1]) or redis.call('EXISTS', KEYS[2]) == 0 then
  return false
end
local time = redis.call('TIME')
redis.call('ZADD', KEYS[1], time[1] + time[2] / 1e6 + ARGV[2], ARGV[1])
redis.call('HSET', KEYS[2], ARGV[3], ARGV[4])
return 1
"""


def renew(video_id: str, slot: Slot, work: float) -> bool:
    """Extend a worker's lease on a running step, and record the step's progress (`work`).

    The lease is the deadline after which the worker is presumed dead. Returns False if the lease
    has been removed, which means that the step is no longer this worker's.
    """
    lease = indexes.lease_name(video_id, slot), settings().lease_seconds
    report = fields.running(slot.step.name), work
    return bool(redis().eval(_RENEW, 2, keys.LEASES, keys.video(video_id), *lease, *report))


class Lease(NamedTuple):
    video_id: str
    step: str
    token: str


def expired() -> list[Lease]:
    return [Lease(*name.split()) for name in redis().zrangebyscore(keys.LEASES, "-inf", clock())]


def every() -> list[Lease]:
    return [Lease(*name.split()) for name in redis().zrange(keys.LEASES, 0, -1)]


def drop(lease: Lease) -> None:
    redis().zrem(keys.LEASES, " ".join(lease))


def running_work(video: Video) -> dict[str, float]:
    """For each output's id, the seconds of video that its running steps have processed so far."""
    steps = [slot.step for slot in video.slots.values() if slot.token]
    names = [fields.running(step.name) for step in steps]
    reports = redis().hmget(keys.video(video.id), names) if names else []
    work: dict[str, float] = defaultdict(float)
    for step, report in zip(steps, reports, strict=True):
        work[step.workflow] += float(report or 0)
    return work
