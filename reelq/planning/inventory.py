"""Count an upload's tracks before any repair or planning, to check that outputs lose nothing."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np

from reelq.base.record import Record
from reelq.base.words import counted

_BLOCK = 2**16  # Packets that are measured at once.
# Packets. Despite reordering, a track's first and last times are within this many of its ends.
_ENDS = 17


def _least_seconds(times: np.ndarray) -> float:
    """Sum the gaps between consecutive timestamps, counting a pause as one usual gap."""
    # A new stretch begins at each reset, where the clock falls behind by more than any reordering.
    is_behind = np.zeros(len(times), int)
    is_behind[2 * _ENDS :] = times[2 * _ENDS :] < times[: -2 * _ENDS]
    stretches = np.cumsum(np.diff(is_behind, prepend=0) > 0)
    steps = np.diff(times[np.lexsort((times, stretches))])
    steps = steps[steps > 0]
    return float(np.minimum(steps, np.median(steps)).sum()) if len(steps) else 0


class Count(Record):
    """One video or audio track, measured in ways that faulty timestamps cannot distort."""

    packets: int
    hidden: int  # Further packets, which an edit list hides or which precede the first keyframe.
    seconds: float  # The least time that its packets take to play.
    span: tuple[float, float] | None  # Its first and last time, unless its clock goes back.

    @classmethod
    def of(cls, shown: Sequence[float], hidden: int, last_duration: float) -> "Count":
        times = np.asarray(shown, np.float64)
        seconds = sum(_least_seconds(times[at:][:_BLOCK]) for at in range(0, len(times), _BLOCK))
        goes_back = (times[:-_ENDS] > times[_ENDS:]).sum() > 4
        span = None
        if len(times) and not goes_back:
            span = float(times[:_ENDS].min()), float(times[-_ENDS:].max()) + last_duration
        return cls(packets=len(times), hidden=hidden, seconds=float(seconds), span=span)


class Entry(Record):
    index: int  # The track's index in the upload.
    kind: Literal["picture", "sound"]
    count: Count
    read_as: int | None  # Its index in the file that steps read. Tracks that were joined share one.
    left_out: str | None = None  # Why the track is left out on purpose.


class Inventory(Record):
    entries: tuple[Entry, ...]
    read_seconds: dict[int, float]  # `Count.seconds` of each track of the file that steps read.
    damaged: bool = False

    def shortfall(
        self, used: Collection[int], unwanted: Mapping[int, str], seconds: float, *, is_clip: bool
    ) -> str | None:
        """Say what an output of these tracks and this length lacks, or None if nothing."""
        held: dict[int, float] = {}
        for entry in self.entries:
            if entry.read_as is not None and entry.read_as in used:
                held[entry.read_as] = held.get(entry.read_as, 0) + entry.count.seconds
            elif not self._reason(entry, unwanted):
                return f"track {entry.index}, a {entry.kind}, is missing from the output"
        for index, needed in held.items():
            kept = min(self.read_seconds.get(index, 0), needed if is_clip else seconds)
            if needed > 1.02 * kept + 0.6:
                return f"the source holds {needed:.1f} s, and it has only {kept:.1f} s of that"
        return None

    def excess(self, tracks: Collection[int], seconds: float) -> str | None:
        """Say how an output of this length far outlasts these tracks, or None if it does not."""
        spans = [entry.count.span for entry in self.entries if entry.read_as in tracks]
        known = [span for span in spans if span]
        if len(known) == len(spans) == len(tracks) > 0:  # No clock goes back, and none were joined.
            most = max(end for _, end in known) - min(start for start, _ in known)
            if seconds > 1.1 * most + 5:
                return f"it lasts {seconds:.1f} s, and the source only {most:.1f} s"
        return None

    def summary(self, used: Collection[int], unwanted: Mapping[int, str]) -> list[str]:
        counts = [entry.count for entry in self.entries if entry.read_as in used]
        lines = [f"{sum(c.packets for c in counts)} packets of {counted(len(counts), 'track')}"]
        if hidden := sum(count.hidden for count in counts):
            lines.append(f"{hidden} more are hidden by an edit list, or precede the first keyframe")
        left_out = (entry for entry in self.entries if entry.read_as not in used)
        return lines + [f"track {e.index} {self._reason(e, unwanted)}" for e in left_out]

    @staticmethod
    def _reason(entry: Entry, unwanted: Mapping[int, str]) -> str | None:
        return entry.left_out or (None if entry.read_as is None else unwanted.get(entry.read_as))
