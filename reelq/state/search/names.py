"""Find videos by any part of their name or external id, or by what is said in them.

The sorted set `TEXTS` has one entry for each video: its id, then its words. Every match is checked
against that entry. A scan of `TEXTS` from the newest video soon finds a common word. A rare word
would need a full scan, so the sorted set `ENDINGS` indexes every suffix of every word: any
substring of a word is a prefix of one of its suffixes. `transcripts.py` searches the spoken words.
"""

import heapq
import itertools
from collections.abc import Iterator

from reelq.base import file_names, ids, words
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.search import transcripts
from reelq.workflow.video import Video

# A search word counts as common if it has more than this many entries in the index of word
# suffixes. For a common word, scanning all videos' names, newest first, finds matches sooner than
# the index does.
COMMON = 1000
# Each word suffix in the search index is cut to this many characters. Longer entries would take
# more memory, and would hardly narrow a search.
_ENDING_LENGTH = 12
# How many videos' names one Lua call scans, kept low so that a search does not block Redis.
_READ_AT_ONCE = 1000
_MOST_WORDS = 20

# Lua: scan a page of the sorted set KEYS[1], newest video first. Each entry is a video's id
# followed by the words of its name and external id. Return the last entry read, as a cursor, and
# then the ids that have every substring and are also in the sorted set KEYS[2].
# ARGV: where to start, the page size, the substrings to find.
_READ = f"""
local texts = redis.call('ZREVRANGEBYLEX', KEYS[1], ARGV[1], '-', 'LIMIT', 0, ARGV[2])
local found = {{texts[#texts]}}
for _, text in ipairs(texts) do
  local fits = true
  for n = 3, #ARGV do
    if not string.find(text, ARGV[n], {ids.LENGTH + 1}, true) then fits = false break end
  end
  local id = fits and string.sub(text, 1, {ids.LENGTH})
  if id and redis.call('ZSCORE', KEYS[2], id) then found[#found + 1] = id end
end
return found
"""


def _words_of(video: Video) -> list[str]:
    text = f"{video.name} {video.external_id or ''}"
    joined = map("".join, words.compounds(text))
    # Also index the numbers inside words, such as the 7 in "E07". Skip the file extension, or a
    # search for "4" would find every MP4.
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
        # A search term of one or two bytes matches only at the start of a word, hence the leading
        # space. A term after a hyphen or apostrophe may match anywhere, so that a search for
        # "wi-fi" finds "WiFi".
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
        """The ids of videos whose name or transcript may match, newest first.

        Only ids below `before` and in the sorted set `within` are given. Every match is included,
        but the caller must check each video, because some may not match.
        """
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
        """The ids of the videos whose names or external ids may contain every rare search word.

        They come from the index of word suffixes. A word is rare if it has at most `COMMON` entries
        in that index. Returns None if no search word is rare.
        """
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

    def _confirmed(self, video_ids: list[str], within: str) -> Iterator[str]:
        """The `video_ids` that are in the sorted set `within` and whose words match the search."""
        for at in range(0, len(video_ids), 50):
            pipe = redis().pipeline(transaction=False)
            for video_id in video_ids[at : at + 50]:
                # A video's entry is "<id> <words>". "!" sorts just after the space, so the last
                # entry below "<id>!" is this video's.
                pipe.eval(_READ, 2, keys.TEXTS, within, f"({video_id}!", 1, *self._parts)
            replies = zip(video_ids[at : at + 50], pipe.execute(), strict=True)
            yield from (video_id for video_id, reply in replies if video_id in reply[1:])

    def _read(self, start: str, count: int, within: str) -> list[str]:
        return list(redis().eval(_READ, 2, keys.TEXTS, within, start, count, *self._parts))
