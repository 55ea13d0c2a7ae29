"""Take back the steps of workers that have gone silent."""

import time
from contextlib import suppress

from reelq.base.errors import Crash, NotFound, Stale
from reelq.log import log
from reelq.settings import settings
from reelq.state import leases, videos
from reelq.workflow import lifecycle
from reelq.workflow.timeline import Event
from reelq.workflow.video import Error

LOST = Crash("worker_lost", "The worker died or stopped answering during this step.")
_UNBROKEN = 1.5  # seconds between looks; more means that Redis or this machine stood still
_CATCH_UP = 2.0  # seconds in which a live worker is sure to get a heartbeat through


class Reaper:
    """After an outage every lease looks expired, so workers first get time to renew them."""

    def __init__(self) -> None:
        self.looked_at = self.trusted_from = -float("inf")

    def __call__(self) -> None:
        expired, now = leases.expired(), time.monotonic()
        if now - self.looked_at > _UNBROKEN:
            self.trusted_from = now + _CATCH_UP
        self.looked_at = now
        if now >= self.trusted_from:
            for lease in expired:
                _take_back(*lease)


def _take_back(video_id: str, name: str, token: str) -> None:
    policy = settings().retry_policy
    event = Event(type="step_failed", step=name, error=Error.of(LOST))
    with suppress(Stale, NotFound):
        videos.change(
            video_id,
            lambda v, now: lifecycle.fail_attempt(v, name, token, LOST, policy, now),
            event=event,
        )
        log.warning("lease expired", video=video_id, step=name)
