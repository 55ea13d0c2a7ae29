"""Transcript search: find videos by the words that are said in them.

An inverted index would take ten times as much memory as the words themselves. So each video's Redis
hash holds its words, and a search scans the captioned videos, newest first. The words are sharded
over several fields by their first letter, so a search reads only a small part of each transcript.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.records import fields
from reelq.state.records.fields import Fields
from reelq.workflow import published
from reelq.workflow.video import Video

# Writing systems from this code point (Thai) upwards are assumed not to put spaces between words.
_UNSPACED = "\u0e00"
# How many hash fields a transcript's words are spread over, by first letter. One more field holds
# the words of writing systems without spaces, such as Chinese.
_LETTER_GROUPS = 16
# How many videos' transcripts one Lua call scans, kept low so that a search does not block Redis.
_READ_AT_ONCE = 1000

# Lua: scan a page of the video ids in the sorted set KEYS[1], newest first. Return the last id
# read, as a cursor, and then the ids of the videos whose transcripts contain every substring and
# that are also in the sorted set KEYS[2].
# ARGV: where to start, the page size, the key prefix of the videos' hashes, and then for each
# search word a hash field and the substring to find in that field.
_READ = """
local ids = redis.call('ZREVRANGEBYLEX', KEYS[1], ARGV[1], '-', 'LIMIT', 0, ARGV[2])
local found = {ids[#ids]}
for _, id in ipairs(ids) do
  local fits = true
  for n = 4, #ARGV, 2 do
    local text = redis.call('HGET', ARGV[3] .. id, ARGV[n]) or ''
    if not string.find(text, ARGV[n + 1], 1, true) then fits = false break end
  end
  if fits and redis.call('ZSCORE', KEYS[2], id) then found[#found + 1] = id end
end
return found
"""


def part(word: str) -> str:
    """The substring to look for in a transcript's space-separated words.

    A leading space keeps "art" from finding "start". It is left off for writing systems without
    spaces, such as Chinese, where a word may begin anywhere.
    """
    return f" {word}" if word[0] < _UNSPACED else word


def _field(letter: str) -> str:
    return fields.spoken(ord(letter) % _LETTER_GROUPS if letter < _UNSPACED else _LETTER_GROUPS)


def as_fields(words: Iterable[str]) -> Fields:
    """Shard a transcript's words into fields for the video's hash."""
    groups: dict[str, list[str]] = {fields.spoken(n): [""] for n in range(_LETTER_GROUPS + 1)}
    for word in words:
        starts = [word[0], *(letter for letter in word if letter >= _UNSPACED)]
        for name in set(map(_field, starts)):
            groups[name].append(word)
    return {name: " ".join(group) for name, group in groups.items()}


def digest(video: Video) -> str:
    """A digest of the published captions. It changes whenever their words may have changed."""
    seconds = video.main_output.seconds
    shown = [
        (track.path, track.offset, track.span, track.carried_over and seconds)
        for track in published.captions(video)
    ]
    return hashlib.sha256(repr((shown, video.window)).encode()).hexdigest()[:16] if shown else ""


def has_all(video: Video, words: Sequence[str]) -> bool:
    """Whether the video's transcript has every one of the words.

    The search uses a list of the captions' words that is kept in the video's hash. Returns False if
    the captions have changed since that list was made, because it may hold deleted words.
    """
    names = [fields.SPOKEN, *(_field(word[0]) for word in words)]
    indexed, *texts = redis().hmget(keys.video(video.id), names)
    found = (part(word) in (text or "") for word, text in zip(words, texts, strict=True))
    return indexed == digest(video) and all(found)


def ids_with_all(words: Sequence[str], before: str, within: str) -> Iterator[str]:
    """The ids of the videos whose transcripts have every one of the words, newest first.

    Only ids that sort below the id `before` and are in the sorted set `within` are given.
    """
    wanted = [each for word in words for each in (_field(word[0]), part(word))]
    shorter_first = sorted((keys.CAPTIONED, within), key=redis().zcard)
    while True:
        stretch = f"({before}", _READ_AT_ONCE, keys.video("")
        if not (reply := redis().eval(_READ, 2, *shorter_first, *stretch, *wanted)):
            return
        before, *found = reply
        yield from found
