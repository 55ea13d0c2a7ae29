"""Share the workers' CPU among viewers who request video that is not encoded yet.

Viewers who are already playing are not pushed out by new viewers, and a client that requests
everything cannot starve the others.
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
# CPU is reserved for each viewer whose video is encoded as it plays. The reservation is renewed
# whenever the viewer needs a segment encoded. After this many seconds without renewal it expires,
# and the viewer must be admitted again like a new viewer.
_PLACE_SECONDS = 15
# Limits on the CPU that encoding for viewers needs, as a share of the workers' cores. A new viewer
# is admitted up to the first limit, and an admitted viewer may stay up to the second. The gap is
# hysteresis: a small change in cost must not end anyone's playback.
_LOAD_TO_ADMIT, _LOAD_TO_STAY = 0.95, 1.15
# Estimated CPU seconds to decode, and to encode, one pixel of one frame on a modest core. They are
# used until a rendition's real cost has been measured.
_DECODING_COST, _ENCODING_COST = 9e-9, 3.5e-9

# A Lua script that adds usage to a leaky-bucket rate limit. KEYS[1] is an empty Redis string whose
# TTL is the bucket's level, so the bucket drains by itself. The script adds ARGV[1] milliseconds to
# the TTL, up to a total of ARGV[2] milliseconds.
_SPEND = """
local debt = math.min(math.max(redis.call('PTTL', KEYS[1]), 0) + ARGV[1], ARGV[2])
redis.call('SET', KEYS[1], '', 'PX', math.ceil(debt))
"""

_lock = threading.Lock()
# Counts this process's requests that are waiting for a segment to be encoded. It maps each viewer
# to a counter whose keys are (video id, segment).
_waits: dict[str, Counter[tuple[str, Hashable]]] = {}
_turns: "WeakValueDictionary[tuple[str, Hashable], threading.Semaphore]" = WeakValueDictionary()


class Allowance(NamedTuple):
    """A leaky-bucket rate limit on the work that one viewer may cause.

    Each limit has its own unit of usage: seconds of video for a limit on encoding, and a number of
    thumbnails for a limit on making images.
    """

    name: str
    burst: float  # How many units a viewer may use at once.
    pace: float  # How many units the viewer regains each second.

    def spend(self, viewer: str, units: float) -> None:
        """Add usage to the viewer's total under this rate limit.

        The total is capped, so that a viewer who stops is back within the limit after a minute.
        """
        most = self.burst / self.pace + 60
        key = keys.allowance(self.name, viewer)
        redis().eval(_SPEND, 1, key, 1000 * units / self.pace, 1000 * most)

    def overdrawn_for(self, viewer: str) -> float:
        """Seconds until the viewer is back within this rate limit; 0 if the viewer is within it."""
        debt = redis().pttl(keys.allowance(self.name, viewer)) / 1000
        return max(0, float(debt - self.burst / self.pace))


# Limits how much video is encoded for one viewer at a higher priority than background jobs: a burst
# of 240 seconds of video, then one second of video per second. Beyond that, the viewer's segments
# wait in the same queue as background jobs.
PRECEDENCE = Allowance("precedence", burst=240, pace=1)


# The rate limit on making uncached images for one viewer. Its unit is one thumbnail of a video
# frame, which takes about a quarter of a CPU second to make.
IMAGES = Allowance("images", burst=300, pace=1)
_EVERYONE = "everyone"


def _all_images() -> Allowance:
    """The rate limit on making images, shared by all viewers.

    It allows about half of the workers' CPU time. Images over the limit are still made, but wait in
    the same queue as background jobs.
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
    """One viewer's rate limit across all on-demand videos, which are encoded only when watched.

    While the viewer is over this limit, requests for segments that are not encoded yet are refused.
    """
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
    """Count seconds encoded for a viewer against that viewer's rate limits.

    A second of audio counts a twentieth as much as a second of video.
    """
    seconds *= 1 if track.rung else 0.05
    PRECEDENCE.spend(viewer, seconds)
    if track.output.is_on_demand:
        _work().spend(viewer, seconds)


@contextmanager
def waiting(viewer: str, video_id: str, segment: Hashable) -> Iterator[threading.Semaphore]:
    """Count the viewer as waiting for a segment, and refuse a viewer who waits for too many.

    Yield a semaphore that all of this process's requests for the segment share. A request holds it
    while polling for the segment, so that only one request polls at a time.
    """
    wait = video_id, segment
    with _lock:
        own = _waits.setdefault(viewer, Counter())
        own[wait] += 1
        in_all, in_this_video = len(own), sum(each == video_id for each, _ in own)
        turn = _turns.setdefault(wait, threading.Semaphore())
    try:
        if in_all > MOST_WAITS or in_this_video > MOST_WAITS_IN_A_VIDEO:
            # A real player never waits for so many segments at once, so treat this client as a
            # crawler: for a minute, its encodes also lose their priority over background jobs.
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
    """The CPU reserved for one viewer, whose video is being encoded as it plays.

    `name` identifies the viewer and the encode. `since` is when the viewer was admitted, `seen` is
    when the reservation was last renewed, and `cores` is how many cores the viewer needs. The Redis
    hash `keys.VIEWERS` maps each `name` to its reservation, as JSON.
    """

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
    """The CPU reservations of viewers whose video is being encoded as it plays, oldest first.

    Reservations that have not been renewed lately are deleted from Redis: their viewers have left.
    """
    held = [Place(*json.loads(text)) for text in redis().hvals(keys.VIEWERS)]
    since = clock() - _PLACE_SECONDS
    if left := [place.name for place in held if place.seen < since]:
        redis().hdel(keys.VIEWERS, *left)
    return sorted(place for place in held if place.seen >= since)


def has_a_place(viewer: str, track: PlannedTrack) -> bool:
    """Reserve CPU to encode this track as the viewer plays it, or renew that reservation.

    Return False if the workers' cores cannot serve both this viewer and all who came earlier. This
    viewer's reservation is written before the earlier ones are added up, so that two viewers who
    arrive at once cannot both take the same free cores.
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
