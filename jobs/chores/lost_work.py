"""Recover steps whose RQ job has vanished from Redis, or whose worker has stopped responding."""

import time

from reelq.durability import lost_steps
from reelq.durability.records import for_one_video
from reelq.log import log
from reelq.state import keys, timers
from reelq.state.connection import clock, redis
from reelq.state.queue import dispatch, leases
from reelq.state.records import indexes, videos


class Resender:
    """Enqueues a step again if its RQ job is missing on two checks.

    One miss proves nothing: a job leaves its queue a moment before a worker claims the step.
    """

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


# The longest normal gap, in seconds, between two checks for expired leases (workers' expiring locks
# on their steps). A longer gap means that Redis or this machine stalled, so workers may have been
# unable to renew their leases.
_UNBROKEN = 1.5
# After Redis or this machine has stalled, workers get this many seconds to renew their leases
# (expiring locks on their steps) before any lease counts as expired.
_CATCH_UP = 2.0


class Reaper:
    """Marks a running step as failed when its lease expires, so that the step can be retried.

    A lease is a lock on a step, which the worker keeps renewing while it runs the step. After a
    Redis outage every lease looks expired, so workers first get time to renew theirs.
    """

    def __init__(self) -> None:
        self.looked_at = self.trusted_from = -float("inf")

    def __call__(self) -> None:
        # While Redis refuses writes, healthy workers cannot renew their leases (expiring locks on
        # their steps). The write below then raises an exception, which ends this check before it
        # can mark those workers' steps as failed.
        redis().set(keys.SCHEDULER_ALIVE, 1, ex=5)
        expired, now = leases.expired(), time.monotonic()
        if now - self.looked_at > _UNBROKEN:
            self.trusted_from = now + _CATCH_UP
        self.looked_at = now
        if now >= self.trusted_from:
            for lease in expired:
                with for_one_video(lease.video_id):
                    lost_steps.take_back(lease)
