"""Find videos by any part of their name or external id, or by what is said in them.

`TEXTS` has each video's words, in order of id, and decides what matches. A scan from the newest
video soon finds a common word. A rare word would need a full scan, so `ENDINGS` indexes every
suffix of every word: any substring of a word is a prefix of one of its suffixes. `transcripts.py`
searches the spoken words.
"""

import heapq
import itertools
from collections.abc import Iterator

from reelq.base import file_names, words
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.search import transcripts
from reelq.workflow.video import Video

COMMON = 1000  # For a word in more videos than this, scanning TEXTS is faster than ENDINGS.
_ENDING_LENGTH = 12  # Longer suffixes would take memory, and narrow nothing down.
_READ_AT_ONCE = 1000  # Entries for each script call, so that a scan does not block Redis.
_MOST_WORDS = 20

# Scan a page of TEXTS, newest first. Return the last entry read, as a cursor, and then the matching
# ids. An entry is a 20-character id followed by the video's words.
# KEYS: TEXTS, an index that matches must be in. ARGV: start, page size, the substrings to find.
_READ = """
local texts = redis.call('ZREVRANGEBYLEX', KEYS[1], ARGV[1], '-', 'LIMIT', 0, ARGV[2])
local found = {texts[#texts]}
for _, text in ipairs(texts) do
  local fits = true
  for n = 3, #ARGV do
    if not string.find(text, ARGV[n], 21, true) then fits = false break end
  end
  if fits and redis.call('ZSCORE', KEYS[2], string.sub(text, 1, 20)) then
    found[#found + 1] = string.sub(text, 1, 20)
  end
end
return found
"""


def _words_of(video: Video) -> list[str]:
    text = f"{video.name} {video.external_id or ''}"
    joined = map("".join, words.compounds(text))
    # Leave out the extension, or a search for "4" would find every MP4.
    numbers = words.numbers_within(file_names.stem(video.name))
    return list(dict.fromkeys([*words.of(text), *joined, *numbers]))


def entries(video: Video) -> Iterator[tuple[str, str]]:
    """The video's entries in the search indexes, each as a sorted set's key and a member."""
    return entries_of(video.id, _words_of(video))


def entries_of(video_id: str, own: list[str]) -> Iterator[tuple[str, str]]:
    yield keys.TEXTS, " ".join([video_id, *own])
    for ending in {word[at : at + _ENDING_LENGTH] for word in own for at in range(len(word))}:
        if not words.is_short(ending):
            yield keys.ENDINGS, f"{ending} {video_id}"


class Search:
    def __init__(self, text: str) -> None:
        self.words = list(dict.fromkeys(words.of(text)))[:_MOST_WORDS]
        # The "fi" of "wi-fi" may be in the middle of "WiFi".
        later_parts = {part for parts in words.compounds(text) for part in parts[1:]}
        self._parts = [
            f" {word}" if words.is_short(word) and word not in later_parts else word
            for word in self.words
        ]

    def is_said_in(self, video: Video) -> bool:
        return bool(self.words) and transcripts.has_all(video, self.words)

    def fits(self, video: Video) -> bool:
        text = " ".join(["", *_words_of(video)])
        return all(part in text for part in self._parts)

    def ids(self, before: str, within: str) -> Iterator[str]:
        """Candidates from the index `within`, newest first: every match, and maybe some others."""
        if not self.words:
            return
        spoken = transcripts.ids_with_all(self.words, before, within)
        both = heapq.merge(self._named(before, within), spoken, reverse=True)
        yield from (video_id for video_id, _ in itertools.groupby(both))

    def _named(self, before: str, within: str) -> Iterator[str]:
        few = self._with_the_rare_words()
        if few is None and redis().zcard(within) <= COMMON:
            few = redis().zrevrange(within, 0, -1)
        if few is not None:
            yield from self._confirmed([each for each in few if each < before], within)
            return
        while reply := self._read(f"({before}", _READ_AT_ONCE, within):
            before, *found = reply
            yield from found

    def _with_the_rare_words(self) -> list[str] | None:
        """The ids that ENDINGS lists for every rare search word. None if no word is rare."""
        starts = [word[:_ENDING_LENGTH] for word in self.words if not words.is_short(word)]
        spans = [(keys.ENDINGS, f"[{start}", f"[{start}\U0010ffff") for start in starts]
        pipe = redis().pipeline(transaction=False)
        for span in spans:
            pipe.zlexcount(*span)
        for size, span in zip(pipe.execute(), spans, strict=True):
            if size <= COMMON:
                pipe.zrangebylex(*span)
        found = [{entry.split()[1] for entry in reply} for reply in pipe.execute()]
        return sorted(set.intersection(*found), reverse=True) if found else None

    def _confirmed(self, ids: list[str], within: str) -> Iterator[str]:
        """The `ids` whose entry in TEXTS matches, and that are in the index `within`."""
        for at in range(0, len(ids), 50):
            pipe = redis().pipeline(transaction=False)
            for video_id in ids[at : at + 50]:
                # "!" sorts just after the space, so the entry before "<id>!" is this video's.
                pipe.eval(_READ, 2, keys.TEXTS, within, f"({video_id}!", 1, *self._parts)
            replies = zip(ids[at : at + 50], pipe.execute(), strict=True)
            yield from (video_id for video_id, reply in replies if video_id in reply[1:])

    def _read(self, start: str, count: int, within: str) -> list[str]:
        return list(redis().eval(_READ, 2, keys.TEXTS, within, start, count, *self._parts))
