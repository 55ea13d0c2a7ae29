"""An attempt holds its step for as long as it keeps renewing its lease, by Redis's clock."""

from reelq.settings import settings
from reelq.state import indexes, keys
from reelq.state.connection import clock, redis
from reelq.workflow.video import Slot, Video

_RENEW = """
if not redis.call('ZSCORE', KEYS[1], ARGV[1]) then return 0 end
local time = redis.call('TIME')
redis.call('ZADD', KEYS[1], time[1] + time[2] / 1e6 + ARGV[2], ARGV[1])
redis.call('HSET', KEYS[2], ARGV[3], ARGV[4])
return 1
"""


def renew(video_id: str, slot: Slot, work: float) -> bool:
    """Also report the work done so far. False means that the step is no longer ours."""
    lease = indexes.lease_name(video_id, slot), settings().lease_seconds
    report = f"running:{slot.step.name}", work
    return bool(redis().eval(_RENEW, 2, keys.LEASES, keys.video(video_id), *lease, *report))


def expired() -> list[list[str]]:
    """The video, step and token of each."""
    return [name.split() for name in redis().zrangebyscore(keys.LEASES, "-inf", clock())]


def running_work(video: Video) -> float:
    fields = [f"running:{name}" for name, slot in video.slots.items() if slot.token]
    reports = redis().hmget(keys.video(video.id), fields) if fields else []
    return sum(float(work or 0) for work in reports)
