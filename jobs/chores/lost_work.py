"""Send again the steps whose jobs have gone missing, and take back those of silent workers."""

import time

from reelq.durability import lost_steps
from reelq.durability.records import for_one_video
from reelq.log import log
from reelq.state import keys, timers
from reelq.state.connection import clock, redis
from reelq.state.queue import dispatch, leases
from reelq.state.records import indexes, videos


class Resender:
    """A job is out of its queue for a moment before it is claimed, so it must be missed twice."""

    def __init__(self) -> None:
        self.missed: dict[tuple[str, str, int], float] = {}

    def __call__(self) -> None:
        now = clock()
        self.missed = {job: time for job, time in self.missed.items() if time > now - 60}
        for video in videos.load_many(timers.take(keys.DUE, again_in=indexes.QUEUEING_GRACE)):
            for name, slot in video.slots.items():
                if slot.token or slot.due > now or dispatch.is_on_its_way(video, slot):
                    continue
                if self.missed.pop(job := (video.id, name, slot.dispatch_id), None):
                    log.warning(
                        "job lost; sent again", video=video.id, step=video.label_of(slot.step)
                    )
                    dispatch.send(video, slot, now)
                else:
                    self.missed[job] = now


_UNBROKEN = 1.5  # Seconds between looks. More means that Redis or this machine stood still.
_CATCH_UP = 2.0  # Seconds in which a live worker is sure to get a heartbeat through.


class Reaper:
    """After an outage every lease looks expired, so workers first get time to renew them."""

    def __init__(self) -> None:
        self.looked_at = self.trusted_from = -float("inf")

    def __call__(self) -> None:
        redis().set(keys.SCHEDULER_ALIVE, 1, ex=5)  # It fails while workers cannot renew either.
        expired, now = leases.expired(), time.monotonic()
        if now - self.looked_at > _UNBROKEN:
            self.trusted_from = now + _CATCH_UP
        self.looked_at = now
        if now >= self.trusted_from:
            for lease in expired:
                with for_one_video(lease.video_id):
                    lost_steps.take_back(lease)
