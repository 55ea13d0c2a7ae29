"""Turn timed words into captions that read well, and captions into a plain transcript."""

import html
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reelq.packaging.captions import Cue

LINE_WIDTH = 42
LONGEST_SECONDS = 7
# The longest silence, in seconds, between two words of one caption. After a longer one, the later
# words would be on screen well before they are spoken.
LONGEST_PAUSE = 1.2
LINGER_SECONDS = 0.2
# The gap in seconds to leave between consecutive captions. If one ends exactly where the next
# starts, Chromium may go on showing both after a seek to that time.
_GAP_SECONDS = 0.04
# A transcript starts a new paragraph after a pause of this many seconds, or at the end of a
# sentence once the paragraph has this many characters.
_PARAGRAPH_PAUSE, _PARAGRAPH_LENGTH = 2, 600
_ENDS_A_SENTENCE = re.compile(r"[.!?…\u3002\uff01\uff1f।؟][\"'”»)\]]*$")
_ENDS_A_CLAUSE = re.compile(r"[,;:—\u3001\uff0c،][\"'”»)\]]*$")
_TITLE = re.compile(r"\b(Mr|Mrs|Ms|Dr|St|Prof|Sr|Sra|Mme|[A-Z])\.$")
# English words that tend to begin a phrase, so a caption is better split just before them. Captions
# in other languages are split only by punctuation, pauses and length.
_OPENERS = frozenset({
    "and", "but", "or", "because", "so", "that", "which", "who", "when", "where", "while", "if",
    "unless", "than", "to", "for", "with", "in", "on", "at", "from", "how", "what",
})  # fmt: skip
_LEADS_ON = _OPENERS | {"the", "your", "their", "this", "his", "her", "our"}
_COST_OF_A_CUE = 3


class Word(NamedTuple):
    start: float
    end: float
    text: str  # The text includes the space before the word, in languages that use spaces.


def cues(*runs: Sequence[Word]) -> list[Cue]:
    """Group timed words into caption cues.

    Each argument is a sequence of words, in order of time. No cue mixes words of two sequences.
    """
    groups = [group for words in runs for group in _grouped(words)]
    followers = [*(group[0].start for group in groups[1:]), math.inf]
    found, free_from = [], 0.0
    for group, following in zip(groups, followers, strict=False):
        start = max(group[0].start, free_from)
        free_from = max(min(group[-1].end + LINGER_SECONDS, following - _GAP_SECONDS), start + 0.1)
        found.append(Cue(start, free_from, html.escape(_in_lines(group) or _text(group), False)))
    return found


def _grouped(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """Split the words into caption cues, choosing the cuts that read best.

    Awkward cuts and awkward cues each have a cost, and dynamic programming minimises the total.
    """
    # `best[n]` is the lowest cost of splitting the first n words, and the index at which the last
    # cue of that split starts.
    best: list[tuple[float, int]] = [(0, 0)]
    for end in range(1, len(words) + 1):
        cut = _break_cost(words[end - 1], words[end]) if end < len(words) else 0
        options = []
        for first in range(end - 1, -1, -1):
            group = words[first:end]
            if len(group) > 1 and not _fits(group):
                break
            options.append((best[first][0] + cut + _cost_within(group), first))
        best.append(min(options))
    cuts = [len(words)]
    while cuts[-1]:
        cuts.append(best[cuts[-1]][1])
    return (words[first:end] for first, end in itertools.pairwise(reversed(cuts)))


def _fits(group: Sequence[Word]) -> bool:
    """Whether the words fit in one caption cue.

    The caller has already checked the group without its first word, so the only pause that is
    checked here is the one after that word.
    """
    is_brief = group[-1].end - group[0].start <= LONGEST_SECONDS
    return is_brief and group[1].start - group[0].end <= LONGEST_PAUSE and bool(_in_lines(group))


def _cost_within(group: Sequence[Word]) -> float:
    """The penalty for making these words one caption cue, where lower reads better.

    The penalty is higher if the cue is very brief, or if it holds the end of one sentence and then
    only part of the next.
    """
    too_brief = 6 * max(0, 1.2 - (group[-1].end - group[0].start))
    runs_on = not _ends_sentence(group[-1]) and any(map(_ends_sentence, group))
    return _COST_OF_A_CUE + too_brief + 8 * runs_on


def _ends_sentence(word: Word) -> bool:
    return bool(_ENDS_A_SENTENCE.search(word.text)) and not _TITLE.search(word.text)


def _break_cost(before: Word, after: Word) -> float:
    if _ends_sentence(before):
        return -2
    if _ENDS_A_CLAUSE.search(before.text):
        return 0
    if after.start - before.end > 0.3:
        return 2
    last = before.text.strip().lower()
    # With no space between them, `before` and `after` are two pieces of one word, such as
    # "well-kept". A break would split that word.
    if before.text.startswith(" ") and not after.text.startswith(" "):
        return 30
    # Avoid a break after a short word. Most are articles or prepositions, which belong with the
    # word that follows.
    if last in _LEADS_ON or (len(last) <= 2 and last.isascii()) or _TITLE.search(before.text):
        return 10
    return 3 if after.text.strip().lower() in _OPENERS else 6


def _text(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words).strip()


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    signs = (sign for sign in text if unicodedata.category(sign) != "Mn")
    return sum(2 if unicodedata.east_asian_width(sign) in "WF" else 1 for sign in signs)


def _in_lines(group: Sequence[Word]) -> str | None:
    """Lay the words out as a caption of one or two lines, or return None if they need more.

    Two lines are split so as to be of similar width, preferably between phrases.
    """
    if (total := _width(text := _text(group))) <= LINE_WIDTH:
        return text
    options, upper = [], -group[0].text.startswith(" ")
    for at in range(1, len(group)):
        upper += _width(group[at - 1].text)
        lower = total - upper - group[at].text.startswith(" ")
        if max(upper, lower) <= LINE_WIDTH:
            options.append((_break_cost(group[at - 1], group[at]) + abs(upper - lower) / 6, at))
    if not options:
        return None
    _, at = min(options)
    return f"{_text(group[:at])}\n{_text(group[at:])}"


def plain(cue: Cue) -> str:
    """The cue's text on one line, without markup."""
    return _joined(html.unescape(re.sub(r"<[^<>]*>", "", cue.text)).splitlines())


def _joined(lines: Sequence[str]) -> str:
    """Join lines with spaces, except after a wide character, as in Chinese and Japanese.

    Hangul is wide too, but Korean uses spaces.
    """
    spaced = (
        line + " " * (_width(line[-1]) < 2 or "가" <= line[-1] <= "힣") for line in lines if line
    )
    return "".join(spaced).strip()


def transcript(captions: Sequence[Cue]) -> str:
    """The cues as plain text in paragraphs.

    A paragraph ends at a long pause, or at the first end of a sentence after it has grown long.
    """
    paragraphs: list[list[str]] = []
    length, ended = 0, -math.inf
    for cue in captions:
        is_long = length > _PARAGRAPH_LENGTH and _ENDS_A_SENTENCE.search(paragraphs[-1][-1])
        if is_long or cue.start - ended > _PARAGRAPH_PAUSE:
            paragraphs.append([])
            length = 0
        paragraphs[-1].append(plain(cue))
        length, ended = length + len(cue.text), cue.end
    return "\n\n".join(map(_joined, paragraphs)) + "\n"
