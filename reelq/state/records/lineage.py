"""Detect a Redis rollback, by tracking the snapshots (copies in storage) of a video's Redis hash.

A version number cannot reveal a rollback, because Redis then counts up through the same numbers
again. So each snapshot gets a unique name, which is added to the hash's field `copies` as the
snapshot is taken. If storage's latest snapshot is not in that list, the hash has missed changes.

The field `unsaved` lists the fields that have changed since the last snapshot.
"""

import secrets
from typing import NamedTuple

from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.records import fields, videos

# The name of a video's first snapshot in storage. Later names have a random part. This one is
# fixed, so that if two requests complete the same upload, both write the same file.
FIRST_SNAPSHOT = "00000001-first"

# Lua: read a video's hash (KEYS[1]) in order to save it to storage as a snapshot. Also update the
# field `copies` (the names of the hash's snapshots), and clear the field `unsaved` (the names of
# the fields changed since the last snapshot). Return the id of the hash's last change and the
# fields to save, or nil if `copies` is not as expected.
# ARGV: the expected `copies`, the new `copies`, and 'whole' (all fields) or 'changes'.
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
    # The names of the snapshots taken of this hash, oldest first and separated by spaces. A name is
    # added before its file is written, so the last few may be missing from storage.
    copies: str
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
    """Read a video's hash for saving to storage as a snapshot.

    With `whole`, all fields are read; otherwise only those changed since the last snapshot. The
    hash's field `copies` lists its snapshots. The new snapshot's name is appended to the list, and
    names older than `stored`, the latest snapshot in storage, are dropped. Returns None if the list
    no longer equals `seen.copies`, as when another process has taken a snapshot.
    """
    names = seen.copies.split()
    names = [*names[names.index(stored) if stored else 0 :], name_after(max(names, default=None))]
    arguments = seen.copies, " ".join(names), "whole" if whole else "changes"
    if not (reply := redis().eval(_TAKE, 1, keys.video(video_id), *arguments)):
        return None
    commit, flat = reply
    content = zip(flat[::2], flat[1::2], strict=True)
    return Taken(names[-1], commit, {k: v for k, v in content if fields.is_lasting(k)})
