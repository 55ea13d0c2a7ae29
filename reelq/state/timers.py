"""Timers, kept in Redis sorted sets. A member's score is the Unix time at which it is due."""

from collections.abc import Collection, Iterable

from reelq.state import keys
from reelq.state.connection import clock, redis

# Return up to ARGV[2] due members of KEYS[1], and postpone each by ARGV[1] seconds.
_TAKE = """
local time = redis.call('TIME')
local now = time[1] + time[2] / 1e6
local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now, 'LIMIT', 0, ARGV[2])
for _, member in ipairs(due) do redis.call('ZADD', KEYS[1], now + ARGV[1], member) end
return due
"""
# Return the KEYS that have a member which is due.
_WITH_ANY_DUE = """
local time, found = redis.call('TIME'), {}
for _, key in ipairs(KEYS) do
  local first = redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
  if first and tonumber(first) <= time[1] + time[2] / 1e6 then table.insert(found, key) end
end
return found
"""
# Remove the member ARGV[1] from KEYS[1] if its score is still ARGV[2].
_CLEAR_AT = """
if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1])) == tonumber(ARGV[2]) then
  redis.call('ZREM', KEYS[1], ARGV[1])
end
"""


def start(key: str, member: str, seconds: float) -> None:
    start_all(key, [member], seconds)


def start_all(key: str, members: Iterable[str], seconds: float) -> None:
    redis().zadd(key, dict.fromkeys(members, clock() + seconds))


def start_unless_sooner(key: str, member: str, seconds: float) -> None:
    redis().zadd(key, {member: clock() + seconds}, lt=True)


def clear(key: str, member: str) -> None:
    redis().zrem(key, member)


def clear_unless_moved(key: str, member: str, time: float | None) -> None:
    """Clear a timer if it is still set to `time`. A timer that was set again meanwhile stays."""
    if time is not None:
        redis().eval(_CLEAR_AT, 1, key, member, repr(time))


def take(key: str, *, again_in: float, limit: int = 200) -> list[str]:
    """Return up to `limit` members of the sorted set `key` whose time has come, and postpone them.

    Each comes due again in `again_in` seconds, unless the caller clears its timer first.
    """
    return list(redis().eval(_TAKE, 1, key, again_in, limit))


def with_any_due(timers: Collection[str]) -> list[str]:
    return list(redis().eval(_WITH_ANY_DUE, len(timers), *timers))


def older_than(key: str, seconds: float) -> list[str]:
    return list(redis().zrangebyscore(key, "-inf", clock() - seconds, start=0, num=200))


def my_turn(chore: str, seconds: float) -> bool:
    """True for only one caller, across all processes, in each period of `seconds`."""
    return bool(redis().set(keys.turn(chore), 1, px=max(1, int(seconds * 1000)), nx=True))
