"""The words that are said in each video, as search reads them.

They are too many for an index, which would take ten times their memory. So each video's hash has
them once, and a search reads through the captioned videos, from the newest on. The words are dealt
out to several fields by their first letters, so that it reads only a small part of each video's.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.records import fields
from reelq.state.records.fields import Fields
from reelq.workflow import published
from reelq.workflow.video import Video

_UNSPACED = "\u0e00"  # From Thai on come the scripts that are written without spaces.
_LETTER_GROUPS = 16  # One more group has the words in those scripts.
_READ_AT_ONCE = 1000  # Redis serves others in between.

# Of a stretch of one list, gives the last id and then those that match and are in the other list.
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
    """What to look for: "art" must not find "start", but some scripts have no spaces to tell by."""
    return f" {word}" if word[0] < _UNSPACED else word


def _field(letter: str) -> str:
    return fields.spoken(ord(letter) % _LETTER_GROUPS if letter < _UNSPACED else _LETTER_GROUPS)


def as_fields(words: Iterable[str]) -> Fields:
    groups: dict[str, list[str]] = {fields.spoken(n): [""] for n in range(_LETTER_GROUPS + 1)}
    for word in words:
        starts = [word[0], *(letter for letter in word if letter >= _UNSPACED)]
        for name in set(map(_field, starts)):
            groups[name].append(word)
    return {name: " ".join(group) for name, group in groups.items()}


def digest(video: Video) -> str:
    """It changes whenever the words that viewers get may have."""
    seconds = video.main_output.seconds
    shown = [
        (track.path, track.offset, track.span, track.carried_over and seconds)
        for track in published.captions(video)
    ]
    return hashlib.sha256(repr((shown, video.window)).encode()).hexdigest()[:16] if shown else ""


def has_all(video: Video, words: Sequence[str]) -> bool:
    """An index that is out of date finds nothing, since it may hold words that were removed."""
    names = [fields.SPOKEN, *(_field(word[0]) for word in words)]
    indexed, *texts = redis().hmget(keys.video(video.id), names)
    found = (part(word) in (text or "") for word, text in zip(words, texts, strict=True))
    return indexed == digest(video) and all(found)


def ids_with_all(words: Sequence[str], before: str, within: str) -> Iterator[str]:
    """Newest first. `within` is the key of a list that they must be in."""
    wanted = [each for word in words for each in (_field(word[0]), part(word))]
    shorter_first = sorted((keys.CAPTIONED, within), key=redis().zcard)
    while True:
        stretch = f"({before}", _READ_AT_ONCE, keys.video("")
        if not (reply := redis().eval(_READ, 2, *shorter_first, *stretch, *wanted)):
            return
        before, *found = reply
        yield from found
