"""Count an upload's tracks before any repair or planning, to check that outputs lose nothing."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np

from reelq.base.record import Record
from reelq.base.words import counted

_BLOCK = 2**16  # How many packets' timestamps are processed in one batch.
# How many packets at each end of a track are searched for its earliest and latest timestamp. A
# frame is never stored more than this many packets away from its place in display order.
_ENDS = 17


def _least_seconds(times: np.ndarray) -> float:
    """A lower bound on the seconds that packets with these timestamps take to play.

    It sums the gaps between consecutive timestamps, counting none as longer than the median gap.
    """
    # Split the packets into stretches, to be sorted separately, wherever the timestamps go back by
    # more than frame reordering can explain.
    is_behind = np.zeros(len(times), int)
    is_behind[2 * _ENDS :] = times[2 * _ENDS :] < times[: -2 * _ENDS]
    stretches = np.cumsum(np.diff(is_behind, prepend=0) > 0)
    steps = np.diff(times[np.lexsort((times, stretches))])
    steps = steps[steps > 0]
    return float(np.minimum(steps, np.median(steps)).sum()) if len(steps) else 0


class Count(Record):
    """A video or audio track's packet count and length, measured so as to resist bad timestamps."""

    packets: int
    # The number of packets, not counted in `packets`, that are never shown: an edit list hides
    # them, or they precede the first keyframe.
    hidden: int
    seconds: float  # A lower bound on the track's playing time, without gaps in its timestamps.
    # The track's start and end in seconds, or None if it is empty or its timestamps go backwards.
    span: tuple[float, float] | None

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
    # The track's index in the file that the encoder reads, or None if that file lacks the track.
    # That file may be a repaired copy of the upload. If the repair joined tracks that play one
    # after another into a single track, their entries have the same index here.
    read_as: int | None
    left_out: str | None = None  # Why the track is left out on purpose.


class Inventory(Record):
    entries: tuple[Entry, ...]
    # Maps the index of each track in the file that the encoder reads (the upload, or a repaired
    # copy) to a lower bound on that track's playing time, in seconds.
    read_seconds: dict[int, float]
    damaged: bool = False

    def shortfall(
        self, used: Collection[int], unwanted: Mapping[int, str], seconds: float, *, is_clip: bool
    ) -> str | None:
        """Describe what an output has lost of the upload, or return None if it has lost nothing.

        The output lasts `seconds`, and holds the tracks whose indexes are in `used`. `unwanted`
        gives the reason for each track that was left out on purpose.
        """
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
        """Describe the problem if an output of `seconds` is far longer than these source tracks.

        Returns None if it is not, or if the tracks' length cannot be known.
        """
        spans = [entry.count.span for entry in self.entries if entry.read_as in tracks]
        known = [span for span in spans if span]
        # The length is known only if no track's timestamps go back, and no tracks were joined.
        if len(known) == len(spans) == len(tracks) > 0:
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
