"""Viewer limits: share the encoders among viewers.

Viewers who are already playing keep their places when new viewers arrive, and a client that
requests everything cannot starve the others.
"""

import json
import threading
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary

from reelq.base.errors import Outage
from reelq.playback.addresses import PlannedTrack
from reelq.settings import settings
from reelq.state import keys
from reelq.state.connection import clock, redis

# Limits on the distinct segments that one viewer may wait for in one web process. A real player
# needs only a few at once: video and audio, and perhaps the next of each.
MOST_WAITS_IN_A_VIDEO = 8
MOST_WAITS = 24
_PLACE_SECONDS = 15  # A viewer who has needed no encode for this long gives up its place.
# The load, as a share of the workers' cores, up to which a viewer is admitted or may stay.
# The gap is hysteresis: a small change in cost must not end anyone's playback.
_LOAD_TO_ADMIT, _LOAD_TO_STAY = 0.95, 1.15
# Estimated CPU seconds per pixel on a modest core, used until a rendition's cost is measured.
_DECODING_COST, _ENCODING_COST = 9e-9, 3.5e-9

# A leaky bucket, whose level (the viewer's debt) is the key's TTL, so it drains by itself.
_SPEND = """
local debt = math.min(math.max(redis.call('PTTL', KEYS[1]), 0) + ARGV[1], ARGV[2])
redis.call('SET', KEYS[1], '', 'PX', math.ceil(debt))
"""

_lock = threading.Lock()
_waits: dict[str, Counter[tuple[str, Hashable]]] = {}  # By viewer, then by video and segment.
_turns: "WeakValueDictionary[tuple[str, Hashable], threading.Semaphore]" = WeakValueDictionary()


class Allowance(NamedTuple):
    """A rate limit on the encoding that one viewer may cause: a burst, then a steady rate."""

    name: str
    burst: float  # In seconds of video, or in images.
    pace: float  # The refill rate: units of `burst` per second.

    def spend(self, viewer: str, seconds: float) -> None:
        """Charge the viewer. The debt is capped, so an overdraft ends within a minute of idling."""
        most = self.burst / self.pace + 60
        key = keys.allowance(self.name, viewer)
        redis().eval(_SPEND, 1, key, 1000 * seconds / self.pace, 1000 * most)

    def overdrawn_for(self, viewer: str) -> float:
        """Seconds until the viewer is back within the allowance; 0 if not overdrawn."""
        debt = redis().pttl(keys.allowance(self.name, viewer)) / 1000
        return max(0, float(debt - self.burst / self.pace))


# A viewer's encodes have priority over background work, up to real-time playback plus a burst.
PRECEDENCE = Allowance("precedence", burst=240, pace=1)


# The unit is a thumbnail of one video frame, which takes about a quarter of a CPU second.
IMAGES = Allowance("images", burst=300, pace=1)
_EVERYONE = "everyone"


def _all_images() -> Allowance:
    """The allowance for all viewers' images together: about half of the workers' time.

    Beyond it, images lose their priority and queue with background work.
    """
    return Allowance("all-images", burst=2000, pace=2 * max(1, redis().scard(keys.WORKERS)))


def pay_for_image(viewer: str, cost: float) -> None:
    if seconds := IMAGES.overdrawn_for(viewer):
        raise too_much(seconds)
    IMAGES.spend(viewer, cost)
    _all_images().spend(_EVERYONE, cost)


def images_have_precedence() -> bool:
    return not _all_images().overdrawn_for(_EVERYONE)


def _work() -> Allowance:
    """A viewer's allowance across all on-demand videos. Beyond it, cache misses are refused."""
    pace = settings().on_demand_pace
    return Allowance("work", burst=300 * pace, pace=pace)


def too_much(retry_after: float) -> Outage:
    message = "You have asked for too much that is not encoded yet. Try again later."
    return Outage("too_much_asked", message, retry_after=retry_after)


def has_precedence(viewer: str, video_id: str) -> bool:
    return not any(map(PRECEDENCE.overdrawn_for, (f"{viewer}:{video_id}", viewer)))


def may_prefetch(viewer: str, video_id: str) -> bool:
    return has_precedence(viewer, video_id) and not _work().overdrawn_for(viewer)


def require_allowance(viewer: str) -> None:
    if seconds := _work().overdrawn_for(viewer):
        raise too_much(seconds)


def charge(viewer: str, track: PlannedTrack, seconds: float) -> None:
    """Charge a viewer for encoded seconds. Audio costs a twentieth as much as video."""
    seconds *= 1 if track.rung else 0.05
    PRECEDENCE.spend(viewer, seconds)
    if track.output.is_on_demand:
        _work().spend(viewer, seconds)


@contextmanager
def waiting(viewer: str, video_id: str, segment: Hashable) -> Iterator[threading.Semaphore]:
    """Count the viewer as waiting for a segment, and refuse a viewer who waits for too many.

    Yields a semaphore shared by this process's requests for the segment, so only one of them polls.
    """
    wait = video_id, segment
    with _lock:
        own = _waits.setdefault(viewer, Counter())
        own[wait] += 1
        in_all, in_this_video = len(own), sum(each == video_id for each, _ in own)
        turn = _turns.setdefault(wait, threading.Semaphore())
    try:
        if in_all > MOST_WAITS or in_this_video > MOST_WAITS_IN_A_VIDEO:
            # Only a crawler waits for so many segments, so it also loses priority for a minute.
            crawler = viewer if in_all > MOST_WAITS else f"{viewer}:{video_id}"
            PRECEDENCE.spend(crawler, 2 * PRECEDENCE.burst)
            raise too_much(10)
        yield turn
    finally:
        with _lock:
            own -= Counter([wait])
            if not own:
                del _waits[viewer]


class Place(NamedTuple):
    """An admitted viewer, for whom video is being encoded. Stored in the hash `keys.VIEWERS`."""

    since: float
    name: str
    seen: float
    cores: float


def note_cost(track: PlannedTrack, cores: float) -> None:
    """Record a rendition's measured cost: `cores` is CPU seconds per second of video."""
    redis().set(keys.encoding_cost(track.plan.id, track.name), cores, ex=3600)


def _cost(track: PlannedTrack) -> float:
    if measured := redis().get(keys.encoding_cost(track.plan.id, track.name)):
        return float(measured)
    assert track.plan.picture
    assert track.rung
    decoded = track.plan.picture.width * track.plan.picture.height
    return float(track.plan.rate) * (_DECODING_COST * decoded + _ENCODING_COST * track.rung.pixels)


def places() -> list[Place]:
    """The admitted viewers, oldest first. Viewers who have left are removed from Redis."""
    held = [Place(*json.loads(text)) for text in redis().hvals(keys.VIEWERS)]
    since = clock() - _PLACE_SECONDS
    if left := [place.name for place in held if place.seen < since]:
        redis().hdel(keys.VIEWERS, *left)
    return sorted(place for place in held if place.seen >= since)


def has_a_place(viewer: str, track: PlannedTrack) -> bool:
    """Take or renew the viewer's place, if the cores suffice for it and all earlier viewers.

    The place is written before the others are counted, so that two viewers who arrive at once see
    each other.
    """
    if track.is_light:
        return True
    name, now = f"{viewer} {track.plan.id}", clock()
    earlier = next((place for place in places() if place.name == name), None)
    own = Place(earlier.since if earlier else now, name, now, _cost(track))
    redis().hset(keys.VIEWERS, name, json.dumps(own))
    before = sum(place.cores for place in places() if place < own)
    limit = redis().scard(keys.WORKERS) * (_LOAD_TO_STAY if earlier else _LOAD_TO_ADMIT)
    if before and before + own.cores > limit:
        redis().hdel(keys.VIEWERS, name)
        return False
    return True


def require_a_place(viewer: str, track: PlannedTrack) -> None:
    if not has_a_place(viewer, track):
        message = "Too many people are watching video that is not encoded yet. Try again shortly."
        raise Outage("too_many_viewers", message, retry_after=5)
