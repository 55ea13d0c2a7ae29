"""Sorted sets whose scores say when each member needs attention."""

from collections.abc import Iterable

from reelq.state import keys
from reelq.state.connection import clock, redis

_TAKE = """
local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, ARGV[3])
for _, member in ipairs(due) do redis.call('ZADD', KEYS[1], ARGV[2], member) end
return due
"""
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
    """A timer that was set again meanwhile stays."""
    if time is not None:
        redis().eval(_CLEAR_AT, 1, key, member, repr(time))


def take(key: str, *, again_in: float, limit: int = 200) -> list[str]:
    """What is due. It comes due again, for any scheduler, unless it is dealt with."""
    now = clock()
    return list(redis().eval(_TAKE, 1, key, now, now + again_in, limit))


def older_than(key: str, seconds: float) -> list[str]:
    return list(redis().zrangebyscore(key, "-inf", clock() - seconds, start=0, num=200))


def my_turn(chore: str, seconds: float) -> bool:
    """True for one caller in each period."""
    return bool(redis().set(keys.turn(chore), 1, px=max(1, int(seconds * 1000)), nx=True))
