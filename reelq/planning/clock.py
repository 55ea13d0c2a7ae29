"""Find resets, jumps and stray values in a recording's timestamps, and work out the repairs."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.float64]

# The most timestamp faults of one kind that are repaired in one track. There is a limit because
# each repair becomes a term of an ffmpeg expression.
MOST_FAULTS = 500
# How many packets on each side a suspect timestamp is compared with: 17 in a track with reordered
# frames (B-frames), and 5 in other tracks. A codec may store a frame up to 16 packets away from its
# place in display order.
_REORDERED_NEIGHBOURS, _NEIGHBOURS = 17, 5
# A timestamp that goes back by more seconds than this is a fault.
_SMALLEST_STEP_BACK = 0.3
# If only one track's timestamps jump back, and by fewer seconds than this, they are not repaired.
# Shifting that track alone could put it out of sync with the others.
_SMALLEST_LONE_RESET = 2
# The shortest gap in the timestamps, in seconds, that may be a fault: `_SMALLEST_JUMP` if all
# tracks share the gap, and `_SMALLEST_LONE_JUMP` if only one track has it.
_SMALLEST_JUMP, _SMALLEST_LONE_JUMP = 2, 10
# Seconds within which times in different tracks count as the same moment. Tracks are interleaved,
# so one fault hits each at a slightly different time.
_NEAR = 2


class Track(NamedTuple):
    times: Sequence[float]  # Each packet's presentation time, with the packets in file order.
    visible: Sequence[int]  # For each packet, 0 if the container's edit list hides it.
    reorders: bool


@dataclass
class Repair:
    """Corrections to one track's timestamps, in seconds, to be applied in this order."""

    # Maps a packet's number to the seconds to add to its timestamp and to all later packets'.
    resets: dict[int, float] = field(default_factory=dict)
    # Maps a packet's number to the seconds to add to that packet's timestamp alone.
    strays: dict[int, float] = field(default_factory=dict)
    # Maps a time within a gap to the seconds to subtract from all timestamps after that time.
    jumps: dict[float, float] = field(default_factory=dict)
    # With B-frames, a packet may be shown earlier than a packet that is stored before it. This is
    # the largest such difference between the repaired timestamps, in seconds.
    reorder_seconds: float = 0

    @property
    def faults(self) -> int:
        return len(self.resets) + len(self.strays) + len(self.jumps)


class _Gap(NamedTuple):
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


class _Clock:
    """One track's timestamps, as repaired so far, without packets that an edit list hides."""

    def __init__(self, track: Track) -> None:
        self.numbers = np.flatnonzero(np.asarray(track.visible, np.uint8))
        self.times: Times = np.asarray(track.times, np.float64)[self.numbers]
        self.reorders, self.repair = track.reorders, Repair()
        # The points at which the timestamps restart from an earlier value. Each key is the index in
        # `times` of the first packet after a restart, and its value is that packet's original
        # timestamp.
        self.restarts: dict[int, float] = {}
        steps = np.diff(np.sort(self.times[:200]))
        forward = steps[steps > 0]
        self.step = float(np.median(forward)) if forward.size else 0.04

    def shift(self, place: int, seconds: float) -> None:
        number = int(self.numbers[place])
        self.times[place:] += seconds
        self.repair.resets[number] = self.reset_at(place) + seconds

    def reset_at(self, place: int) -> float:
        return self.repair.resets.get(int(self.numbers[place]), 0)

    def move(self, place: int, time: float) -> None:
        number, strays = int(self.numbers[place]), self.repair.strays
        strays[number] = strays.get(number, 0) + time - float(self.times[place])
        self.times[place] = time

    def gaps(self, longer_than: float) -> list[_Gap]:
        shown = np.sort(self.times)
        places = np.flatnonzero(np.diff(shown) > longer_than + self.step)[: 20 * MOST_FAULTS]
        return [_Gap(float(shown[n]) + self.step, float(shown[n + 1])) for n in places]


def repairs(tracks: Mapping[int, Track], *, is_stream: bool) -> dict[int, Repair]:
    """Work out how to correct each track's timestamps. The dict is empty if no track has a fault.

    The first track should be the video track. `is_stream` says that the container is a broadcast
    format, such as MPEG-TS. Such recordings never pause, so a long gap in one is a fault.
    """
    clocks = {index: _Clock(track) for index, track in tracks.items() if any(track.visible)}
    if not clocks or any(np.isnan(clock.times).any() for clock in clocks.values()):
        return {}
    every = list(clocks.values())
    for clock in every:
        _close_steps_back(clock)
    _keep_resets_in_sync(every)
    is_stream = is_stream or any(clock.repair.resets for clock in every)
    for time, seconds in itertools.islice(_shared_jumps(every, is_stream), MOST_FAULTS):
        for clock in every:
            clock.repair.jumps[time] = seconds
    for clock in every:
        if others := [other for other in every if other is not clock]:
            _close_lone_jumps(clock, others)
        behind = np.maximum.accumulate(clock.times) - clock.times
        clock.repair.reorder_seconds = float(behind.max())
    is_faulty = any(clock.repair.faults for clock in every)
    return {index: clock.repair for index, clock in clocks.items()} if is_faulty else {}


def _close_steps_back(clock: _Clock) -> None:
    """Repair each point at which a track's timestamps go backwards.

    If the timestamps keep counting up from the lower value, the recorder's clock was reset, and all
    later packets are shifted. Otherwise only a few packets have wrong timestamps, and only those
    are moved.
    """
    times, reach = clock.times, _REORDERED_NEIGHBOURS if clock.reorders else _NEIGHBOURS
    raw = times.copy()
    for place in map(int, np.flatnonzero(np.diff(times) < -_SMALLEST_STEP_BACK) + 1):
        first = max(0, place - reach)
        before, after = times[first:place], times[place : place + reach]
        if clock.repair.faults >= MOST_FAULTS or (clock.reorders and len(after) < reach):
            return
        if place <= 2 and before.min() > after.max():
            for stray in range(place):
                clock.move(stray, float(after.min()) - (place - stray) * clock.step)
        elif np.median(after) < np.median(before):
            clock.restarts[place] = float(raw[place])
            clock.shift(place, float(before.max() + clock.step - after.min()))
        else:
            is_late = (before > after.max()) & (len(after) > 1)
            is_early = (after < before.min()) & (place >= reach)
            strays = first + np.flatnonzero(np.concatenate([is_late, is_early]))
            _put_in_holes(clock, strays.tolist(), reach)


def _put_in_holes(clock: _Clock, strays: list[int], reach: int) -> None:
    """Move each packet that has a wrong timestamp into the widest gap in its neighbours' times.

    `strays` are those packets' indexes in `clock.times`, and `reach` is how many packets on each
    side count as neighbours. If there is no gap, the packet is timed just after the previous one.
    """
    for done, place in enumerate(strays):
        around = range(max(0, place - reach), min(place + reach + 1, len(clock.times)))
        shown = np.sort(clock.times[[n for n in around if n not in strays[done:]]])
        # With B-frames, the sorted times have false gaps near both ends, because the frames shown
        # at those times are stored just outside `around`. Ignore the ends.
        if clock.reorders and len(shown) > 20:
            shown = shown[5:-5]
        widths = np.diff(shown)
        if len(widths) and widths.max() > 1.5 * clock.step:
            clock.move(place, float(shown[widths.argmax()]) + clock.step)
        else:
            clock.move(place, float(clock.times[max(0, place - 1)]) + clock.step)


def _keep_resets_in_sync(clocks: list[_Clock]) -> None:
    """Keep tracks in sync where their timestamps restart at the same moment.

    All of those tracks are shifted by the same amount: the largest that any of them needs.
    """
    unmatched = {clock: list(clock.restarts) for clock in clocks}
    for clock, places in unmatched.items():
        while places:
            together = {clock: places.pop(0)}
            restart = clock.restarts[together[clock]]
            for other, theirs in unmatched.items():
                near = [n for n in theirs if abs(other.restarts[n] - restart) < 2 * _NEAR]
                if other is not clock and near:
                    together[other] = near[0]
                    theirs.remove(near[0])
            most = max(each.reset_at(place) for each, place in together.items())
            is_slight = len(together) == 1 < len(clocks) and most < _SMALLEST_LONE_RESET
            for each, place in together.items():
                each.shift(place, (0 if is_slight else most) - each.reset_at(place))
                if is_slight:
                    del each.repair.resets[int(each.numbers[place])]


def _shared_jumps(clocks: list[_Clock], is_stream: bool) -> Iterator[tuple[float, float]]:
    """Yield the midpoint and length of each timestamp gap that is to be cut from all tracks.

    A gap that two or more tracks all share is a fault in the timestamps, because audio continues
    when the video really pauses. A gap in a file's only track may be a real pause, and is kept. The
    exception is a long gap in a broadcast recording (`is_stream`), as broadcasts never pause.
    """
    lead, *others = clocks
    theirs = [(c.gaps(_SMALLEST_JUMP), c.times.min(), c.times.max()) for c in others]
    for gap in lead.gaps(_SMALLEST_JUMP):
        middle, alike = gap.start + gap.seconds / 2, [gap]
        for gaps, start, end in theirs:
            # Consider only the tracks that start before the gap ends and end after it starts.
            if end > gap.start + _NEAR and start < gap.end - _NEAR:
                alike.append(next((g for g in gaps if g.start < middle < g.end), _Gap(0, 0)))
        shortest = min(each.seconds for each in alike)
        is_long = gap.seconds > max(_SMALLEST_LONE_JUMP, 100 * lead.step)
        is_everywhere = len(alike) > 1 and all(each.seconds < shortest + _NEAR for each in alike)
        if shortest and (is_everywhere or (is_stream and is_long)):
            yield middle, shortest


def _close_lone_jumps(clock: _Clock, others: list[_Clock]) -> None:
    """Close the gaps in this track's timestamps that the other tracks do not have.

    Such a gap counts as a fault, not a pause, if closing it makes the track start or end together
    with the other tracks.
    """
    early = min(other.times.min() for other in others) - clock.times.min()
    late = clock.times.max() - max(other.times.max() for other in others)
    for gap in clock.gaps(_SMALLEST_LONE_JUMP):
        if any(gap.start < time < gap.end for time in clock.repair.jumps):
            continue
        is_at_start = abs(gap.seconds - early) < _NEAR
        if is_at_start and len(before := np.flatnonzero(clock.times < gap.start)) <= 2:
            for place in map(int, before):
                clock.move(place, float(clock.times[place]) + gap.seconds)
        elif abs(gap.seconds - late) < _NEAR:
            clock.repair.jumps[gap.start + gap.seconds / 2] = gap.seconds
            return
