"""Recover the steps (RQ jobs) whose workers have died or gone silent, so they can be retried."""

from contextlib import suppress

from reelq.base.errors import Crash, NotFound, Stale
from reelq.durability import records
from reelq.log import log
from reelq.settings import settings
from reelq.state.queue import leases
from reelq.state.queue.leases import Lease
from reelq.state.records import videos
from reelq.workflow import attempts
from reelq.workflow.events import Event
from reelq.workflow.task import Error
from reelq.workflow.video import Video

LOST = Crash("worker_lost", "The worker died or stopped answering during this step.")


def take_back(lease: Lease) -> None:
    """Fail a running step as `worker_lost`, so that the retry policy applies to it.

    A lease stands for one worker's attempt at one step. If that attempt has already ended, or the
    video is gone, only the lease is removed.
    """

    def decide(video: Video, now: float) -> Video:
        policy = settings().retry_policy
        return attempts.fail(video, lease.step, lease.token, LOST, policy, now)

    try:
        video = records.find(lease.video_id)
        if not (slot := video.slots.get(lease.step)):
            raise Stale
        event = Event(type="step_failed", step=video.label_of(slot.step), error=Error.of(LOST))
        videos.change(video.id, decide, event=event)
        log.warning("step taken back", video=video.id, step=event.step)
    except (Stale, NotFound):
        leases.drop(lease)


def take_back_from(worker: str, only: tuple[str, str] | None = None) -> None:
    """Fail the steps that a dead worker was running, without waiting for their leases to expire.

    If the worker is alive and just one of its job processes died, `only` is that job's video id and
    step name.
    """
    for lease in leases.every():
        if only in (None, (lease.video_id, lease.step)):
            with suppress(NotFound):
                slot = videos.load(lease.video_id).slots.get(lease.step)
                if slot and (slot.worker, slot.token) == (worker, lease.token):
                    take_back(lease)
