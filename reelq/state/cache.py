"""The index of the segments and images that are cached for viewers. Storage has the files.

The index is kept apart from a video's record, so caching or serving a file does not change that
record.
"""

import itertools
from collections.abc import Collection, Sequence

from reelq.state import keys, usage
from reelq.state.connection import clock, redis
from reelq.state.keys import CACHE_TOTAL

# Lua: record a cached file and its time of use, add its size to the byte totals if it is new, and
# publish the video's id to wake the requests that wait for the file.
# KEYS: the video's hash of cached file sizes, the sorted set of last uses, the global totals.
# ARGV: storage key, size, the field of the folder's total, video id, time, pub/sub channel.
_ADD = f"""
{usage.ADD_TO_SIZE}
if redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2]) == 1 then
  redis.call('HINCRBY', KEYS[1], ARGV[3], ARGV[2])
  redis.call('HINCRBY', KEYS[1], '{CACHE_TOTAL}', ARGV[2])
  add_to_size(ARGV[4], ARGV[2])
  redis.call('HINCRBYFLOAT', KEYS[3], 'stored_bytes', ARGV[2])
end
redis.call('ZADD', KEYS[2], ARGV[5], ARGV[4] .. ' ' .. ARGV[1])
redis.call('PUBLISH', ARGV[6], ARGV[4])
"""
# Lua: remove a file from the cache's index, and subtract its size from the byte totals.
# KEYS: the video's hash of cached file sizes, the sorted set of last uses, the global totals.
# ARGV: storage key, the field of the folder's total, video id.
_REMOVE = f"""
{usage.ADD_TO_SIZE}
local size = redis.call('HGET', KEYS[1], ARGV[1])
redis.call('ZREM', KEYS[2], ARGV[3] .. ' ' .. ARGV[1])
if not size then return end
redis.call('HDEL', KEYS[1], ARGV[1])
redis.call('HINCRBYFLOAT', KEYS[3], 'stored_bytes', 0 - size)
add_to_size(ARGV[3], 0 - size)
for _, total in ipairs({{ARGV[2], '{CACHE_TOTAL}'}}) do
  if redis.call('HINCRBY', KEYS[1], total, 0 - size) <= 0 then
    redis.call('HDEL', KEYS[1], total)
  end
end
"""


def _total_of(key: str) -> str:
    return CACHE_TOTAL + key.rpartition("/")[0] + "/"


def add(video_id: str, key: str, size: int) -> None:
    """Record a newly cached file in Redis, and wake the requests waiting for the video's files."""
    values = key, size, _total_of(key), video_id, clock(), keys.CHANGES
    redis().eval(_ADD, 3, keys.cache(video_id), keys.CACHED, keys.TOTALS, *values)


def remove(video_id: str, stored: Collection[str]) -> None:
    pipe = redis().pipeline(transaction=False)
    for key in stored:
        own = keys.cache(video_id), keys.CACHED, keys.TOTALS
        pipe.eval(_REMOVE, 3, *own, key, _total_of(key), video_id)
    pipe.execute()


def forget(video_id: str) -> None:
    remove(video_id, keys_of(video_id))


def keys_of(video_id: str) -> set[str]:
    return {key for key in redis().hkeys(keys.cache(video_id)) if not key.startswith(CACHE_TOTAL)}


def sample(video_id: str) -> list[str]:
    """Up to a hundred storage keys from the video's cache, at random."""
    fields = redis().hrandfield(keys.cache(video_id), 100)
    return [key for key in fields if not key.startswith(CACHE_TOTAL)]


def has(video_id: str, stored: Sequence[str]) -> list[bool]:
    return [size is not None for size in redis().hmget(keys.cache(video_id), stored)]


def touch(video_id: str, key: str) -> bool:
    """Note that a viewer has asked for a file, to delay its eviction. False if it is not cached."""
    pipe = redis().pipeline(transaction=False).hexists(keys.cache(video_id), key).time()
    is_cached, now = pipe.execute()
    if is_cached:
        redis().zadd(keys.CACHED, {f"{video_id} {key}": clock(now)})
    return bool(is_cached)


def bytes_in(video_id: str, folders: Sequence[str]) -> list[int]:
    names = [CACHE_TOTAL + folder for folder in folders]
    return [
        int(size or 0) for size in (redis().hmget(keys.cache(video_id), names) if names else ())
    ]


def least_used(video_id: str, folder: str, most_files: int, most_bytes: int) -> list[str]:
    """The storage keys of the least recently used files in one of the video's cache folders.

    Evicting these files leaves the folder with at most `most_files` files and `most_bytes` bytes.
    """
    sizes = {
        k: int(n) for k, n in redis().hgetall(keys.cache(video_id)).items() if k.startswith(folder)
    }
    if len(sizes) <= most_files and sum(sizes.values()) <= most_bytes:
        return []
    times = redis().zmscore(keys.CACHED, [f"{video_id} {key}" for key in sizes])
    latest_first = [
        key for _, key in sorted(zip((t or 0 for t in times), sizes, strict=True), reverse=True)
    ]
    totals = itertools.accumulate(sizes[key] for key in latest_first)
    return latest_first[min(most_files, sum(total <= most_bytes for total in totals)) :]
