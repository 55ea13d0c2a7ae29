"""Take back the steps of workers that have gone silent."""

import time

from reelq.service import lost_steps
from reelq.state import keys, leases
from reelq.state.connection import redis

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
                lost_steps.take_back(lease)
