"""Which of storage's copies a hash stems from.

Version numbers cannot tell: a Redis that came back with older data counts up again from there. So
each copy gets a name of its own, which is added to the hash's field `copies` at the moment that
the copy is taken. If storage's latest copy is not in that list, the hash has missed changes.

The field `unsaved` lists the fields that have changed since the last copy was taken.
"""

import secrets
from typing import NamedTuple

from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.records import fields, videos

FIRST_SNAPSHOT = "00000001-first"  # A fixed name, because two requests may complete one upload.

_TAKE = """
local held = redis.call('HMGET', KEYS[1], 'copies', 'commit', 'unsaved')
if held[1] ~= ARGV[1] then return false end
local content = {}
if ARGV[3] == 'whole' then
  content = redis.call('HGETALL', KEYS[1])
else
  for name in string.gmatch(held[3] or '', '%S+') do
    content[#content + 1] = name
    content[#content + 1] = redis.call('HGET', KEYS[1], name)
  end
end
redis.call('HSET', KEYS[1], 'copies', ARGV[2])
redis.call('HDEL', KEYS[1], 'unsaved')
return {held[2], content}
"""


class Lineage(NamedTuple):
    copies: str  # Names, oldest first. The later ones may never have reached storage.
    commit: str
    has_unsaved: bool

    def includes(self, copy: str) -> bool:
        return copy in self.copies.split()

    def ends_with(self, copy: str | None) -> bool:
        return self.copies.split()[-1:] == [copy]


class Taken(NamedTuple):
    name: str
    commit: str
    content: dict[str, str | None]  # None stands for a field that was removed.


def of(video_id: str) -> Lineage:
    videos.load(video_id)  # This raises if there is no hash, and brings an older one up to date.
    names = "copies", "commit", "unsaved"
    copies, commit, unsaved = videos.reader(video_id)(names)
    return Lineage(copies or "", commit or "", bool(unsaved))


def name_after(copy: str | None) -> str:
    number = int(copy.partition("-")[0]) if copy else 0
    return f"{number + 1:08}-{secrets.token_hex(4)}"


def take_snapshot(video_id: str, seen: Lineage, stored: str | None, *, whole: bool) -> Taken | None:
    """All fields, or the unsaved ones. None if another copy has been taken since `seen` was read.

    `stored` is storage's latest copy. The names before it are no longer needed.
    """
    names = seen.copies.split()
    names = [*names[names.index(stored) if stored else 0 :], name_after(max(names, default=None))]
    arguments = seen.copies, " ".join(names), "whole" if whole else "changes"
    if not (reply := redis().eval(_TAKE, 1, keys.video(video_id), *arguments)):
        return None
    commit, flat = reply
    content = zip(flat[::2], flat[1::2], strict=True)
    return Taken(names[-1], commit, {k: v for k, v in content if fields.is_lasting(k)})
