"""Group spans of speech into windows: batches of up to 30 s that Whisper transcribes at once."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

SAMPLE_RATE = 16000
# The most seconds of audio in one call to Whisper. Whisper pads its input to this length, so less
# audio is no faster.
WINDOW_SECONDS = 30
_SHORTEST_FULL_WINDOW = 22
# Detected voice that lasts longer than this many seconds without a transcribed word counts as
# missed speech. A breath or a laugh is shorter.
_LONGEST_UNCOVERED = 2
# A span of detected voice with no transcribed word at all counts as missed speech if it lasts
# longer than this many seconds, including the padding at its ends.
_SHORTEST_SPEECH = 1.2
# The longest that a spoken word is assumed to last: `_WORD_SECONDS`, plus `_LETTER_SECONDS` for
# each of its letters.
_WORD_SECONDS, _LETTER_SECONDS = 0.3, 0.07
_WORD_END_SECONDS = 0.2
# The seconds of silent padding at the end of a span of detected voice. Whisper may time the end of
# the span's last word inside that padding, so such a time is moved back to where the padding
# begins.
_SILENT_END = 0.3
# A span of detected voice that is shorter than this many seconds, including the padding at its
# ends, holds at most one word, and may be a false detection.
LONGEST_BLIP = 1.6
# The most 30-second windows of speech that one job transcribes. Shorter jobs would waste time, as
# each job loads the model again. Longer jobs would keep other work waiting for a worker.
_WINDOWS_IN_A_PART = 4


class Stretch(NamedTuple):
    """A span of speech, in seconds from the start of the output."""

    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


# Spans of speech that Whisper transcribes in one call, joined together without the pauses between
# them.
Window = Sequence[Stretch]


def windows(stretches: Sequence[Stretch]) -> list[Window]:
    """Group spans of speech into windows: batches of up to `WINDOW_SECONDS` for one Whisper call.

    Once a window is nearly full, it is cut at the longest pause, as that pause is the likeliest to
    be the end of a sentence.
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
    """Split windows (the speech for one Whisper call each) into groups, one for each job.

    The groups are of about equal size, so that all workers finish together.
    """
    rounds = math.ceil(len(every) / (workers * _WINDOWS_IN_A_PART))
    count = min(len(every), rounds * workers)
    return [every[len(every) * n // count : len(every) * (n + 1) // count] for n in range(count)]


def within(window: Window, stretch: Stretch) -> Stretch:
    """Convert a span's times from the output's timeline to the audio that Whisper is given.

    That audio is the spans of speech in `window`, joined without their pauses. `stretch` must lie
    within one of them.
    """
    before = sum(max(0, min(each.end, stretch.start) - each.start) for each in window)
    return Stretch(before, before + stretch.seconds)


def placed(window: Window, start: float, end: float, letters: int) -> Stretch:
    """Convert a word's times from the audio that Whisper was given to the output's timeline.

    That audio is the spans of speech in `window`, joined without their pauses. The returned times
    both lie within one span. Whisper's start times are unreliable: it starts each word where the
    previous word ended, even if there is music or a long pause between them. So the word's end
    decides which span it belongs to, and its duration is capped according to `letters`, its number
    of characters.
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
    """Whether `text`, which Whisper timed within `stretch`, may really belong to `following`.

    The onset of music can be mistaken for a short span of voice. Whisper then places the next
    sentence's first word in that span. This is suspected if the span is short, its text ends
    without punctuation, and a long pause follows, which is rare in real speech.
    """
    is_lone = stretch.seconds < LONGEST_BLIP and following.start - stretch.end > LONGEST_BLIP
    return is_lone and text[-1:].isalnum()


def by_language(window: Window, languages: Sequence[str | None]) -> list[Window]:
    """Split a batch of speech spans wherever the language changes.

    `languages` has an entry for each span. A span of unknown language (None) causes no split.
    """
    runs: list[list[Stretch]] = [[]]
    latest = None
    for stretch, language in zip(window, languages, strict=True):
        if language and latest and language != latest:
            runs.append([])
        runs[-1].append(stretch)
        latest = language or latest
    return list(runs)


def uncovered(window: Window, words: Sequence[Stretch]) -> Iterator[Stretch]:
    """Yield the time ranges in which a voice was detected, but Whisper transcribed no word."""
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
