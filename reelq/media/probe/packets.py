"""One track's packets, kept compactly, and what their timestamps say about its frames."""

import bisect
import itertools
import math
import statistics
from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property

from reelq.planning.arrays import ascending
from reelq.planning.inventory import Count
from reelq.planning.source import Frames

_UNKNOWN = b"N/A"
# A track can count as the continuation of an earlier track even if it begins slightly before that
# track ends. This is the largest such overlap, as a number of packets in the file, whichever tracks
# they belong to.
_HANDOVER = 200
# The duration of a frame, in seconds, that is assumed if the file states none.
_USUAL_STEP = 1 / 25


class Packets:
    """The timestamps and sizes of one track's packets, in decoding order.

    They are kept in compact arrays: 9 bytes for each audio packet, and 10 to 34 for video.
    """

    def __init__(self, *, is_sound: bool, first_place: int = 0) -> None:
        self.is_sound = is_sound
        # How many packets, of any track, come before this track's first packet in the file.
        self.first_place = first_place
        # The positions of this track's last four packets, counted in the same way. The earliest of
        # the four is taken as the track's end, because a demuxer holds the very last packets back
        # until the file ends.
        self.last_places = deque([first_place], maxlen=4)
        self.times = array("d")  # presentation timestamps in seconds; NaN if missing
        self.visible = bytearray()  # 0 for a packet that an edit list hides, otherwise 1
        self.keys = array("q")  # the packet numbers of the video keyframes
        self.key_offsets = array("q")  # how many of the track's bytes come before each keyframe
        self.size = 0
        self.size_digits = bytearray()  # video only: the bit length of each packet's size
        self.duration = 0.0  # The duration in seconds of the packet that is shown last.
        self._latest = -math.inf
        # In most tracks DTS equals PTS, so the two share an array until they differ.
        self.decode_times = self.times

    def add(self, time: bytes, decoded: bytes, duration: bytes, size: bytes, flags: bytes) -> None:
        """Take one packet's fields as ffprobe prints them."""
        if self.decode_times is self.times and decoded != time:
            self.decode_times = self.times[:]
        if self.decode_times is not self.times:
            self.decode_times.append(math.nan if decoded == _UNKNOWN else float(decoded))
        if not self.is_sound and b"K" in flags:
            self.keys.append(len(self.times))
            self.key_offsets.append(self.size)
        shown, is_visible = math.nan if time == _UNKNOWN else float(time), b"D" not in flags
        self.times.append(shown)
        self.visible.append(is_visible)
        self.size += int(size)
        if not self.is_sound:
            self.size_digits.append(int(size).bit_length())
        # `not <` differs from `>=` in being true when a timestamp is missing (NaN).
        if is_visible and not shown < self._latest:
            self._latest = shown
            self.duration = 0 if duration == _UNKNOWN else float(duration)

    def hide_only_the_start(self) -> None:
        first = self.visible.index(1)
        self.visible[first:] = b"\1" * (len(self.visible) - first)

    def takes_over(self, other: "Packets") -> bool:
        """Whether this track could be the continuation of `other`.

        It could if its first packet comes after the other's last in the file, or only a little
        before.
        """
        overlap = other.last_places[0] - self.first_place
        shorter = min(each.last_places[0] - each.first_place for each in (self, other))
        return other.first_place < self.first_place and overlap <= min(_HANDOVER, shorter // 4)

    @cached_property
    def count(self) -> Count:
        first = self.keys[0] if self.keys else 0
        shown = array("d", itertools.compress(self.timeline()[first:], self.visible[first:]))
        return Count.of(shown, len(self.times) - len(shown), self.duration)

    @property
    def untimed_step(self) -> float | None:
        """The seconds between frames, if this is a raw stream that has no timestamps at all."""
        untimed = math.isnan(self.times[0]) and all(map(math.isnan, self.decode_times))
        return (self.duration or _USUAL_STEP) if untimed else None

    def timeline(self, delay: int = 0) -> Sequence[float]:
        """Each packet's presentation time, in seconds.

        AVI files and raw streams store no presentation times. For those, a packet's time is its
        decoding time plus the duration of `delay` frames, the number that the decoder holds back.
        """
        if not any(map(math.isnan, self.times)):
            return self.times
        if step := self.untimed_step:
            return array("d", (number * step for number in range(len(self.times))))
        step = self.duration or _USUAL_STEP
        return array("d", (time + delay * step for time in self._filled_decode_times(step)))

    def _filled_decode_times(self, step: float) -> Iterator[float]:
        previous = -step
        for time in self.decode_times:
            previous = previous + step if math.isnan(time) else time
            yield previous

    def frames(self, delay: int) -> Frames | None:
        """The frames that a player shows, or None if there are none."""
        times = self.timeline(delay)
        # Frames that come before the first keyframe, in decoding or display order, cannot be
        # decoded properly, so they are left out.
        first = self.keys[0] if self.keys else 0
        start = times[first]
        numbered = itertools.compress(enumerate(times), self.visible)
        shown = array("d", ascending("d", (t for n, t in numbered if n >= first and t >= start)))
        if not shown:
            return None
        seekable = (times[key] for key in self.keys if not math.isnan(self.decode_times[key]))
        keyframes = itertools.groupby(ascending("d", itertools.chain([start], seekable)))
        offsets = itertools.pairwise(itertools.chain(self.key_offsets, [self.size]))
        return Frames(
            times=shown,
            hidden=len(times) - len(shown),
            keyframes=array("d", (time for time, _repeats in keyframes)),
            end=shown[-1] + self._last_duration(shown),
            gop_bytes=array("q", (after - before for before, after in offsets)),
            size_digits=bytes(self.size_digits),
            self_contained=len(shown) == len(times) and self._has_closed_gops(),
            reorder=max(n - bisect.bisect_left(shown, time) for n, time in enumerate(times)),
        )

    def _last_duration(self, shown: Sequence[float]) -> float:
        """The last frame's duration, in seconds.

        Many files state no duration for it, or one that is far too short. The median interval
        between the last 50 frames is then used.
        """
        gaps = [b - a for a, b in itertools.pairwise(shown[-50:])]
        usual = statistics.median(gaps) if gaps else 0
        return self.duration if self.duration > usual / 2 else usual or _USUAL_STEP

    def _has_closed_gops(self) -> bool:
        """Whether the timestamps prove that each keyframe is the first of its GOP to be shown."""
        times = self.times
        gops = itertools.pairwise(itertools.chain(self.keys, [len(times)]))
        return not any(map(math.isnan, times)) and all(
            min(times[key:end]) == times[key] for key, end in gops
        )
