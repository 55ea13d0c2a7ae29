"""The sorted sets of waiting videos and of videos being worked on, grouped by owner.

A member is a prefix made from the owner's name (a "tag") followed by the video's id, so each
owner's videos sort together, oldest first. Videos without an owner have an empty tag, and count as
one more owner in the round robin.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from cachetools.func import ttl_cache

from reelq.base import ids
from reelq.state.connection import redis

_MOST_OWNERS_COUNTED = 1000
# Lua: return the oldest video of the next owner, wrapping round after the last owner.
# Each member of the sorted set KEYS[1] is a prefix that names the owner, plus a video id. ARGV[1]
# is the prefix of the owner who had the last turn. Ids are hexadecimal, so that prefix plus "g"
# sorts after all of that owner's videos.
_NEXT = """
local function after(start)
  return redis.call('ZRANGEBYLEX', KEYS[1], start, '+', 'LIMIT', 0, 1)[1]
end
return after('(' .. ARGV[1] .. 'g') or after('-')
"""
# Lua: count each owner's videos in the sorted set KEYS[1], whose members are an owner's prefix plus
# a video id. Return prefixes and counts alternately, for at most ARGV[1] owners.
_COUNT_BY_OWNER = f"""
local found, start = {{}}, '-'
while #found < 2 * ARGV[1] do
  local first = redis.call('ZRANGEBYLEX', KEYS[1], start, '+', 'LIMIT', 0, 1)[1]
  if not first then break end
  local tag = string.sub(first, 1, -{ids.LENGTH + 1})
  start = '(' .. tag .. 'g'
  found[#found + 1] = tag
  found[#found + 1] = redis.call('ZLEXCOUNT', KEYS[1], '[' .. first, start)
end
return found
"""


def tag_of(owner: str | None) -> str:
    """The prefix put before an owner's video ids in a sorted set, so that they sort together.

    The tilde sorts after the bare ids of videos without an owner. The tab sorts before any letter,
    which keeps the videos of "ann" apart from those of "anna".
    """
    return f"~{owner}\t" if owner else ""


def member(owner: str | None, video_id: str) -> str:
    return tag_of(owner) + video_id


def video_in(member: str) -> str:
    return member[-ids.LENGTH :]


def span(tag: str, before: str = "g") -> tuple[str, str]:
    """ZRANGEBYLEX bounds for one owner's videos. `tag` is that owner's prefix, from `tag_of`.

    If `before` is a video id, only older videos are included. Ids are hexadecimal, so the default,
    "g", includes all videos.
    """
    return f"[{tag}0", f"({tag}{before}"


def next_in_turn(key: str, last_tag: str) -> tuple[str, str] | None:
    """The next owner in the round robin, as that owner's prefix and oldest video's id.

    `last_tag` is the prefix of the owner who had the last turn. None if the sorted set is empty.
    """
    found = redis().eval(_NEXT, 1, key, last_tag)
    return (found[: -ids.LENGTH], video_in(found)) if found else None


def send_count_by_owner(client: Any, key: str) -> Any:
    """Ask a Redis client or pipeline for each owner's number of videos in the sorted set `key`.

    `counts_in` parses the reply.
    """
    return client.eval(_COUNT_BY_OWNER, 1, key, _MOST_OWNERS_COUNTED)


def counts_in(reply: Sequence[Any]) -> Counter[str]:
    return Counter(dict(zip(reply[::2], reply[1::2], strict=True)))


def count_by_owner(key: str) -> Counter[str]:
    return counts_in(send_count_by_owner(redis(), key))


@ttl_cache(ttl=1)
def recent_count_by_owner(key: str) -> Counter[str]:
    """Each owner's number of videos in the sorted set `key`, cached for a second.

    An API response that lists many videos needs these counts for each one's position in line.
    """
    return count_by_owner(key)


def sharers(owner: str | None, busy: Counter[str]) -> int:
    """The divisor that turns the number of workers into one video's fair share of them.

    The workers are split evenly among owners, and then among each owner's active videos. `owner` is
    the video's owner. `busy` counts each owner's active videos, keyed by `tag_of(owner)`.
    """
    return len(busy.keys() | {tag_of(owner)}) * max(1, busy[tag_of(owner)])
