"""Track which snapshots a hash stems from, to detect a Redis rollback.

Version numbers cannot tell, because after a rollback Redis counts up through the same numbers
again. So each snapshot gets a unique name, which is added to the hash's field `copies` as the
snapshot is taken. If storage's latest snapshot is not in that list, the hash has missed changes.

The field `unsaved` lists the fields that have changed since the last snapshot.
"""

import secrets
from typing import NamedTuple

from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.records import fields, videos

FIRST_SNAPSHOT = "00000001-first"  # A fixed name, because two requests may complete one upload.

# Read the hash KEYS[1] for a snapshot, set `copies` and clear `unsaved`. Return the commit's name
# and the fields, or nil if `copies` has changed.
# ARGV: the expected `copies`, the new `copies`, and 'whole' or 'changes'.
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
    copies: str  # Snapshot names, oldest first. The later ones may never have reached storage.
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
    videos.load(video_id)  # Raises if there is no hash, and converts a hash of an older format.
    names = "copies", "commit", "unsaved"
    copies, commit, unsaved = videos.reader(video_id)(names)
    return Lineage(copies or "", commit or "", bool(unsaved))


def name_after(copy: str | None) -> str:
    number = int(copy.partition("-")[0]) if copy else 0
    return f"{number + 1:08}-{secrets.token_hex(4)}"


def take_snapshot(video_id: str, seen: Lineage, stored: str | None, *, whole: bool) -> Taken | None:
    """Read all fields, or only the unsaved ones, and record the new snapshot's name in the hash.

    Returns None if another snapshot was taken since `seen` was read. `stored` is storage's latest
    snapshot; the names before it are dropped.
    """
    names = seen.copies.split()
    names = [*names[names.index(stored) if stored else 0 :], name_after(max(names, default=None))]
    arguments = seen.copies, " ".join(names), "whole" if whole else "changes"
    if not (reply := redis().eval(_TAKE, 1, keys.video(video_id), *arguments)):
        return None
    commit, flat = reply
    content = zip(flat[::2], flat[1::2], strict=True)
    return Taken(names[-1], commit, {k: v for k, v in content if fields.is_lasting(k)})
