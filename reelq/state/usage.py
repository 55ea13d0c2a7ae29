"""What each owner stores, and what is reserved for uploads that have not arrived yet.

Each owner has a Redis hash that maps video ids to their bytes in storage, cached files included,
and also holds the total. A change to a video's record sets the video's size instead of incrementing
it, so the next write repairs a lost update.
"""

from collections.abc import Sequence
from typing import NamedTuple

from reelq.state import keys
from reelq.state.connection import redis

# A Lua function for the compare-and-set script in `records/commits.py`. In the owner's hash of
# video sizes (`key`), set the video's size to `bytes` plus the size of its cached files, and update
# the owner's total. Without `bytes`, remove the video from that hash. Return 1 if the hash had no
# size for the video, so that a repair of the indexes can tell that an entry was missing.
SET_SIZE = f"""
local function set_size(key, id, bytes, cache)
  local old = redis.call('HGET', key, id)
  local new = bytes and bytes + (redis.call('HGET', cache, '{keys.CACHE_TOTAL}') or 0)
  if new then redis.call('HSET', key, id, new) else redis.call('HDEL', key, id) end
  redis.call('HINCRBY', key, 'total', (new or 0) - (old or 0))
  if redis.call('HLEN', key) == 1 then redis.call('DEL', key) end
  return old and 0 or 1
end
"""
# A Lua function for the cache's scripts: add `bytes` to a video's size and its owner's total.
ADD_TO_SIZE = f"""
local function add_to_size(id, bytes)
  local key = '{keys.sizes("")}' .. (redis.call('HGET', '{keys.video("")}' .. id, 'owner') or '')
  if redis.call('HEXISTS', key, id) == 0 then return end
  redis.call('HINCRBY', key, id, bytes)
  redis.call('HINCRBY', key, 'total', bytes)
end
"""
# Lua: reserve quota for an upload, or return the limit it would exceed and how much is in use.
# KEYS: the hash of the owner's video sizes, the hash of the owner's reservations.
# ARGV is unpacked on the first line; `before` names an earlier reservation that this one replaces.
# A reservation named after a video's id stops counting once that video exists, because the video's
# own size is then counted.
# An upload that fits its earlier reservation is accepted even if the owner has gone over quota
# since. The upload may exceed that reservation by 0.1%, because the size of a file in a multipart
# form can only be estimated from the request's Content-Length.
# A refused upload's reservation is deleted at once, so that it does not block other uploads.
_RESERVE = """
local name, before, videos, bytes, most_videos, most_bytes, seconds = unpack(ARGV)
local now, has_room = tonumber(redis.call('TIME')[1]), false
local used_videos = math.max(0, redis.call('HLEN', KEYS[1]) - 1)
local used_bytes = tonumber(redis.call('HGET', KEYS[1], 'total') or 0)
local others = redis.call('HGETALL', KEYS[2])
for n = 1, #others, 2 do
  local other, its_videos, its_bytes, ends = others[n], unpack(cjson.decode(others[n + 1]))
  if ends < now or redis.call('HEXISTS', KEYS[1], other) == 1 then
    redis.call('HDEL', KEYS[2], other)
  elseif other == name or other == before then
    has_room = has_room or bytes + 0 <= 1.001 * its_bytes
  else
    used_videos, used_bytes = used_videos + its_videos, used_bytes + its_bytes
  end
end
redis.call('HDEL', KEYS[2], name, before)
if not has_room and most_videos ~= '' and used_videos + videos > most_videos + 0 then
  return {'videos', used_videos}
end
if not has_room and most_bytes ~= '' and used_bytes + math.max(1, bytes) > most_bytes + 0 then
  return {'bytes', used_bytes}
end
redis.call('HSET', KEYS[2], name, '[' .. videos .. ',' .. bytes .. ',' .. now + seconds .. ']')
redis.call('EXPIRE', KEYS[2], seconds)
"""


class Stored(NamedTuple):
    videos: int
    bytes: int


def stored_by(owners: Sequence[str]) -> list[Stored]:
    pipe = redis().pipeline(transaction=False)
    for owner in owners:
        pipe.hlen(keys.sizes(owner)).hget(keys.sizes(owner), "total")
    replies = pipe.execute()
    pairs = zip(replies[::2], replies[1::2], strict=True)
    return [Stored(max(0, fields - 1), int(total or 0)) for fields, total in pairs]


def reserve(
    owner: str,
    name: str,
    wanted: Stored,
    limits: tuple[int | None, int | None],
    *,
    seconds: int,
    instead_of: str,
) -> tuple[str, int] | None:
    """Reserve quota under `name` for `seconds`, replacing the reservation `instead_of`.

    Returns None if there is room. Otherwise releases both reservations, and returns the limit that
    was hit, `videos` or `bytes`, and how much of it is in use.
    """
    values = name, instead_of, *wanted, *("" if n is None else n for n in limits), seconds
    refusal = redis().eval(_RESERVE, 2, keys.sizes(owner), keys.reservations(owner), *values)
    return (refusal[0], int(refusal[1])) if refusal else None


def release(owner: str, name: str) -> None:
    redis().hdel(keys.reservations(owner), name)


def owners(after: str | None, count: int) -> list[str]:
    return list(redis().zrangebylex(keys.OWNERS, f"({after}" if after else "-", "+", 0, count))


def note_owners(names: Sequence[str]) -> None:
    redis().zadd(keys.OWNERS, dict.fromkeys(names, 0))


def owner_of_lost(video_id: str) -> str | None:
    """The owner of a video whose record is gone from both Redis and storage.

    It is found by looking for the video's id in each owner's sorted set of videos.
    """
    names, pipe = redis().zrange(keys.OWNERS, 0, -1), redis().pipeline(transaction=False)
    for name in names:
        pipe.zscore(keys.listed(name), video_id)
    found = zip(names, pipe.execute(), strict=True)
    return next((name for name, score in found if score is not None), None)
