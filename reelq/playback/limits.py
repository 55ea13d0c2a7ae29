"""Share the encoders among viewers.

Those who are playing keep their places, and one who asks for everything starves nobody.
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

# A player waits for a few different segments at once: picture and sound, and perhaps the next.
MOST_WAITS_IN_A_VIDEO = 8
MOST_WAITS = 24
_PLACE_SECONDS = 15  # A viewer who has needed no encode for this long gives up its place.
# Shares of the workers' cores. The gap keeps a small change in cost from ending anyone's playback.
_LOAD_TO_ADMIT, _LOAD_TO_STAY = 0.95, 1.15
# Core-seconds for each pixel on a modest core. They serve until a rendition's cost is measured.
_DECODING_COST, _ENCODING_COST = 9e-9, 3.5e-9

# The key expires when the viewer's debt is paid off, so the time it has left is the debt.
_SPEND = """
local debt = math.min(math.max(redis.call('PTTL', KEYS[1]), 0) + ARGV[1], ARGV[2])
redis.call('SET', KEYS[1], '', 'PX', math.ceil(debt))
"""

_lock = threading.Lock()
_waits: dict[str, Counter[tuple[str, Hashable]]] = {}  # By viewer, then by video and segment.
_turns: "WeakValueDictionary[tuple[str, Hashable], threading.Semaphore]" = WeakValueDictionary()


class Allowance(NamedTuple):
    """How much encoding one viewer may cause: a burst, and after that a steady pace."""

    name: str
    burst: float  # In seconds of video, or in images.
    pace: float  # So much more for each second that passes.

    def spend(self, viewer: str, seconds: float) -> None:
        """A viewer is back within its allowance at most a minute after it stops asking."""
        most = self.burst / self.pace + 60
        key = keys.allowance(self.name, viewer)
        redis().eval(_SPEND, 1, key, 1000 * seconds / self.pace, 1000 * most)

    def overdrawn_for(self, viewer: str) -> float:
        """Seconds until the viewer is within it again; 0 if it is now."""
        debt = redis().pttl(keys.allowance(self.name, viewer)) / 1000
        return max(0, float(debt - self.burst / self.pace))


# A viewer goes ahead of background work for as much as it could watch.
PRECEDENCE = Allowance("precedence", burst=240, pace=1)


# Images are counted in thumbnails of a frame, each of which takes about a quarter of a core-second.
IMAGES = Allowance("images", burst=300, pace=1)
_EVERYONE = "everyone"


def _all_images() -> Allowance:
    """Past this, images take turns with background work. It is about half of the workers' time."""
    return Allowance("all-images", burst=2000, pace=2 * max(1, redis().scard(keys.WORKERS)))


def pay_for_image(viewer: str, cost: float) -> None:
    if seconds := IMAGES.overdrawn_for(viewer):
        raise too_much(seconds)
    IMAGES.spend(viewer, cost)
    _all_images().spend(_EVERYONE, cost)


def images_have_precedence() -> bool:
    return not _all_images().overdrawn_for(_EVERYONE)


def _work() -> Allowance:
    """Past this a viewer is refused, over all videos that are encoded on demand."""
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
    """A second of sound counts as a twentieth of a second of picture."""
    seconds *= 1 if track.rung else 0.05
    PRECEDENCE.spend(viewer, seconds)
    if track.output.is_on_demand:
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


class Place(NamedTuple):
    """A viewer for whom pictures are being encoded. `keys.VIEWERS` has one for each."""

    since: float
    name: str
    seen: float
    cores: float


def note_cost(track: PlannedTrack, cores: float) -> None:
    """`cores` is the CPU time that each second of the rendition has just taken."""
    redis().set(keys.encoding_cost(track.plan.id, track.name), cores, ex=3600)


def _cost(track: PlannedTrack) -> float:
    if measured := redis().get(keys.encoding_cost(track.plan.id, track.name)):
        return float(measured)
    assert track.plan.picture
    assert track.rung
    decoded = track.plan.picture.width * track.plan.picture.height
    return float(track.plan.rate) * (_DECODING_COST * decoded + _ENCODING_COST * track.rung.pixels)


def places() -> list[Place]:
    """Oldest first. Those of viewers who have left are removed."""
    held = [Place(*json.loads(text)) for text in redis().hvals(keys.VIEWERS)]
    since = clock() - _PLACE_SECONDS
    if left := [place.name for place in held if place.seen < since]:
        redis().hdel(keys.VIEWERS, *left)
    return sorted(place for place in held if place.seen >= since)


def has_a_place(viewer: str, track: PlannedTrack) -> bool:
    """Whether the cores suffice for this viewer and all who came before it. It takes the place.

    A viewer notes itself before it counts the others, so two who come at once see each other.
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
