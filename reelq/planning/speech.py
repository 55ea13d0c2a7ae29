"""Group the stretches in which somebody speaks into the windows that a speech model hears."""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

SAMPLE_RATE = 16000
WINDOW_SECONDS = 30  # Whisper always hears this much, and takes as long for less.
_SHORTEST_FULL_WINDOW = 22
_WINDOWS_IN_A_PART = 4  # Each part loads the model again, and holds a worker until it ends.


class Stretch(NamedTuple):
    """In seconds, on the output's clock."""

    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


Window = Sequence[Stretch]  # They are heard one after another, without what lies between.


def windows(stretches: Sequence[Stretch]) -> list[Window]:
    """Each ends at the longest pause near its limit, which is likeliest to end a sentence."""
    ends = [0, *itertools.accumulate(stretch.seconds for stretch in stretches)]
    found: list[Window] = []
    first = 0
    while first < len(stretches):
        end = max(first + 1, bisect.bisect_right(ends, ends[first] + WINDOW_SECONDS) - 1)
        if end < len(stretches):
            earliest = min(end, bisect.bisect_left(ends, ends[first] + _SHORTEST_FULL_WINDOW))
            cuts = range(end, earliest - 1, -1)
            end = max(cuts, key=lambda cut: stretches[cut].start - stretches[cut - 1].end)
        found.append(stretches[first:end])
        first = end
    return found


def parts(every: Sequence[Window], workers: int) -> list[Sequence[Window]]:
    """They are about equal, and as many as lets all workers finish together."""
    rounds = math.ceil(len(every) / (workers * _WINDOWS_IN_A_PART))
    count = min(len(every), rounds * workers)
    return [every[len(every) * n // count : len(every) * (n + 1) // count] for n in range(count)]


def placed(window: Window, start: float, end: float) -> Stretch:
    """Put a word that is timed within a window on the output's clock. It spans no pause."""
    passed = 0.0
    for stretch in window[:-1]:
        if (start + end) / 2 < passed + stretch.seconds:
            break
        passed += stretch.seconds
    else:
        stretch = window[-1]
    times = (stretch.start + time - passed for time in (start, end))
    return Stretch(*(min(max(time, stretch.start), stretch.end) for time in times))
