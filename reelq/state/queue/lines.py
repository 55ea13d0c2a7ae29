"""The videos that wait for admission, and the admitted videos, grouped by owner.

A member is its owner's tag followed by the video's id, so each owner's videos sort together, oldest
first. Videos without an owner have an empty tag, and count as one more owner in the round robin.
"""

from collections import Counter

from cachetools.func import ttl_cache

from reelq.state import keys
from reelq.state.connection import redis
from reelq.workflow.task import Priority

_ID_LENGTH = 20
_MOST_OWNERS_COUNTED = 1000
# Return the first member of KEYS[1] of the owner after the tag ARGV[1], wrapping round at the end.
# Ids are hexadecimal, so the tag plus "g" sorts after all of an owner's members.
_NEXT = """
local function after(start)
  return redis.call('ZRANGEBYLEX', KEYS[1], start, '+', 'LIMIT', 0, 1)[1]
end
return after('(' .. ARGV[1] .. 'g') or after('-')
"""
# Return each owner's tag and number of members in KEYS[1], for at most ARGV[1] owners.
_COUNT_BY_OWNER = f"""
local found, start = {{}}, '-'
while #found < 2 * ARGV[1] do
  local first = redis.call('ZRANGEBYLEX', KEYS[1], start, '+', 'LIMIT', 0, 1)[1]
  if not first then break end
  local tag = string.sub(first, 1, -{_ID_LENGTH + 1})
  start = '(' .. tag .. 'g'
  found[#found + 1] = tag
  found[#found + 1] = redis.call('ZLEXCOUNT', KEYS[1], '[' .. first, start)
end
return found
"""


def tag_of(owner: str | None) -> str:
    """The prefix of an owner's members.

    The tilde sorts after any id, and the tab before any letter of a longer name, so that no two
    owners' ranges overlap.
    """
    return f"~{owner}\t" if owner else ""


def member(owner: str | None, video_id: str) -> str:
    return tag_of(owner) + video_id


def video_in(member: str) -> str:
    return member[-_ID_LENGTH:]


def span(tag: str, before: str = "g") -> tuple[str, str]:
    """The lexical range of an owner's members, or only of those older than the video `before`."""
    return f"[{tag}0", f"({tag}{before}"


def next_in_turn(key: str, last_tag: str) -> tuple[str, str] | None:
    """The tag of the owner that follows `last_tag`, and the id of that owner's oldest video."""
    found = redis().eval(_NEXT, 1, key, last_tag)
    return (found[:-_ID_LENGTH], video_in(found)) if found else None


def count_by_owner(key: str) -> Counter[str]:
    flat = redis().eval(_COUNT_BY_OWNER, 1, key, _MOST_OWNERS_COUNTED)
    return Counter(dict(zip(flat[::2], flat[1::2], strict=True)))


@ttl_cache(ttl=1)
def recent_count_by_owner(key: str) -> Counter[str]:
    """Cached for a second, because a page of videos needs it for each video's position in line."""
    return count_by_owner(key)


def sharers(owner: str | None, priority: Priority) -> int:
    """The n for which a video's fair share of the workers is 1/n.

    The workers are split evenly among owners, and then among each owner's admitted videos.
    """
    busy = count_by_owner(keys.busy(priority))
    return len(busy.keys() | {tag_of(owner)}) * max(1, busy[tag_of(owner)])
