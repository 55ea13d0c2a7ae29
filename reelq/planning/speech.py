"""Group stretches of speech into the windows that the speech model transcribes at once."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

SAMPLE_RATE = 16000
WINDOW_SECONDS = 30  # Whisper pads its input to this length, so less audio is no faster.
_SHORTEST_FULL_WINDOW = 22
_LONGEST_UNCOVERED = 2  # Seconds of voice without a word. A breath or a laugh is shorter.
_SHORTEST_SPEECH = 1.2  # Seconds, including a stretch's margins.
# A slow speaker's word lasts this many seconds, plus this many for each letter.
_WORD_SECONDS, _LETTER_SECONDS = 0.3, 0.07
_WORD_END_SECONDS = 0.2
_SILENT_END = 0.3  # Seconds of a stretch's margin, into which Whisper lets a last word run on.
LONGEST_BLIP = 1.6  # Seconds, with its margins. A shorter stretch is one word, or no voice at all.
_WINDOWS_IN_A_PART = 4  # Each part loads the model again, and holds a worker until it ends.


class Stretch(NamedTuple):
    """A span of speech, in seconds on the output's clock."""

    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


Window = Sequence[Stretch]  # The model hears these stretches joined, without the pauses.


def windows(stretches: Sequence[Stretch]) -> list[Window]:
    """Group stretches into windows of up to `WINDOW_SECONDS`.

    Each window ends at the longest pause near its limit, which is likeliest to end a sentence.
    """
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
    """Split the windows into parts of about equal size, so that all workers finish together."""
    rounds = math.ceil(len(every) / (workers * _WINDOWS_IN_A_PART))
    count = min(len(every), rounds * workers)
    return [every[len(every) * n // count : len(every) * (n + 1) // count] for n in range(count)]


def within(window: Window, stretch: Stretch) -> Stretch:
    """Convert a span within one stretch from the output's clock to the window's joined audio."""
    before = sum(max(0, min(each.end, stretch.start) - each.start) for each in window)
    return Stretch(before, before + stretch.seconds)


def placed(window: Window, start: float, end: float, letters: int) -> Stretch:
    """Convert a word's times from the window's audio to the output's clock, within one stretch.

    Whisper starts a word where the previous word ends, however long the music or pause between
    them. Only the word's end therefore says which stretch it belongs to.
    """
    start, passed = max(start, end - _WORD_SECONDS - letters * _LETTER_SECONDS), 0.0
    for stretch in window[:-1]:
        if max(start, end - _WORD_END_SECONDS) < passed + stretch.seconds:
            break
        passed += stretch.seconds
    else:
        stretch = window[-1]
    is_before_a_pause = all(other.start != stretch.end for other in window)
    latest = max(stretch.start, stretch.end - is_before_a_pause * _SILENT_END)
    times = (stretch.start + time - passed for time in (start, end))
    return Stretch(*(min(max(time, stretch.start), latest) for time in times))


def may_be_a_false_start(stretch: Stretch, following: Stretch, text: str) -> bool:
    """Whether the words that were placed in a stretch may belong to the next one.

    The onset of music can pass for a voice, and Whisper then times the next sentence's first word
    there. Few people begin a sentence, and go on with it only after a long pause.
    """
    is_lone = stretch.seconds < LONGEST_BLIP and following.start - stretch.end > LONGEST_BLIP
    return is_lone and text[-1:].isalnum()


def by_language(window: Window, languages: Sequence[str | None]) -> list[Window]:
    """Split a window where the language changes. A stretch of unknown language splits nothing."""
    runs: list[list[Stretch]] = [[]]
    latest = None
    for stretch, language in zip(window, languages, strict=True):
        if language and latest and language != latest:
            runs.append([])
        runs[-1].append(stretch)
        latest = language or latest
    return list(runs)


def uncovered(window: Window, words: Sequence[Stretch]) -> Iterator[Stretch]:
    """The parts of the window's stretches in which there is a voice, but no word."""
    for stretch in window:
        own = sorted(word for word in words if stretch.start <= word.start <= stretch.end)
        starts, ends = (
            [stretch.start, *(w.end for w in own)],
            [*(w.start for w in own), stretch.end],
        )
        gaps = itertools.starmap(Stretch, zip(starts, ends, strict=True))
        yield from (
            gap for gap in gaps if gap.seconds > (_LONGEST_UNCOVERED if own else _SHORTEST_SPEECH)
        )
