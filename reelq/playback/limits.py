"""Share the encoders among viewers, so that one who asks for everything starves nobody."""

import threading
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary

from reelq.base.errors import Outage
from reelq.settings import settings
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.queue import queues

# A player waits for a few different segments at once: picture and sound, and perhaps the next.
MOST_WAITS_IN_A_VIDEO = 8
MOST_WAITS = 24
_QUEUED_PER_WORKER = 4  # More steps than this would be made too late to be of use.


def too_much(retry_after: float) -> Outage:
    message = "You have asked for too much that is not encoded yet. Try again later."
    return Outage("too_much_asked", message, retry_after=retry_after)


def has_precedence(viewer: str, video_id: str) -> bool:
    return not (
        PRECEDENCE.overdrawn_for(f"{viewer}:{video_id}") or PRECEDENCE.overdrawn_for(viewer)
    )


def may_look_ahead(viewer: str, video_id: str) -> bool:
    is_crowded = queues.queue(queues.AHEAD).count > _QUEUED_PER_WORKER * redis().scard(keys.WORKERS)
    return not is_crowded and has_precedence(viewer, video_id) and not _work().overdrawn_for(viewer)


def require_allowance(viewer: str) -> None:
    if seconds := _work().overdrawn_for(viewer):
        raise too_much(seconds)


def charge(viewer: str, seconds: float, *, on_demand: bool) -> None:
    PRECEDENCE.spend(viewer, seconds)
    if on_demand:
        _work().spend(viewer, seconds)


@contextmanager
def waiting(viewer: str, video_id: str, segment: Hashable) -> Iterator[threading.Semaphore]:
    """Count a viewer as waiting. All who wait for one segment share a turn to look for it."""
    wait = video_id, segment
    with _lock:
        own = _waits.setdefault(viewer, Counter())
        own[wait] += 1
        in_all, in_this_video = len(own), sum(each == video_id for each, _ in own)
        turn = _turns.setdefault(wait, threading.Semaphore())
    try:
        if in_all > MOST_WAITS or in_this_video > MOST_WAITS_IN_A_VIDEO:
            # No player does this, so it also loses its precedence for a minute.
            crawler = viewer if in_all > MOST_WAITS else f"{viewer}:{video_id}"
            PRECEDENCE.spend(crawler, 2 * PRECEDENCE.burst)
            raise too_much(10)
        yield turn
    finally:
        with _lock:
            own -= Counter([wait])
            if not own:
                del _waits[viewer]


# The key expires when the viewer's debt is paid off, so the time it has left is the debt.
_SPEND = """
local debt = math.min(math.max(redis.call('PTTL', KEYS[1]), 0) + ARGV[1], ARGV[2])
redis.call('SET', KEYS[1], '', 'PX', math.ceil(debt))
"""


class Allowance(NamedTuple):
    name: str
    burst: float  # Seconds of video.
    pace: float  # Seconds of video for each second that passes.

    def spend(self, viewer: str, seconds: float) -> None:
        """A viewer is back within its allowance at most a minute after it stops asking."""
        most = self.burst / self.pace + 60
        key = keys.allowance(self.name, viewer)
        redis().eval(_SPEND, 1, key, 1000 * seconds / self.pace, 1000 * most)

    def overdrawn_for(self, viewer: str) -> float:
        """Seconds until the viewer is within it again; 0 if it is now."""
        debt = redis().pttl(keys.allowance(self.name, viewer)) / 1000
        return max(0, float(debt - self.burst / self.pace))


_lock = threading.Lock()
_waits: dict[str, Counter[tuple[str, Hashable]]] = {}  # By viewer, then by video and segment.
_turns: "WeakValueDictionary[tuple[str, Hashable], threading.Semaphore]" = WeakValueDictionary()


# A viewer goes ahead of background work for as much as it could watch.
PRECEDENCE = Allowance("precedence", burst=240, pace=1)


def _work() -> Allowance:
    """Past this a viewer is refused, over all videos that are encoded on demand."""
    pace = settings().on_demand_pace
    return Allowance("work", burst=300 * pace, pace=pace)
