"""Counts for a video or an owner, such as views by day, that storage does not have yet.

Storage has the totals (`durability/counts.py`). Redis gathers a batch of increments for each
"subject", which is one video or one owner. A batch carries its start time, so that it is never
added to the totals twice.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from reelq.state import keys
from reelq.state.connection import redis

# Seconds for which increments (of views, for example) gather in Redis before they are saved to
# storage. If Redis loses its data, up to this many seconds of increments are lost.
SAVE_AFTER = 45
# A Lua function for other scripts: increment counters of a video or an owner (`subject`) in Redis,
# and schedule a save of the increments to storage within `save_after` seconds. `fields` maps each
# counter's name to its increment.
ADD = f"""
local function add_counts(subject, fields, save_after)
  local key, time = '{keys.counts("")}' .. subject, redis.call('TIME')
  redis.call('HSETNX', key, 'began', time[1] .. string.format('%06d', time[2]))
  for name, gain in pairs(fields) do redis.call('HINCRBYFLOAT', key, name, gain) end
  redis.call('ZADD', '{keys.UNSAVED_COUNTS}', 'LT', time[1] + save_after, subject)
  return 0
end
"""
# Lua: set aside the counter increments gathered in KEYS[1] for saving to storage, by renaming that
# hash to KEYS[2], and return them. If a failed save has left KEYS[2] behind, return that instead,
# and leave KEYS[1] to go on gathering.
_CLOSE = """
if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('RENAMENX', KEYS[1], KEYS[2]) end
return redis.call('HGETALL', KEYS[2])
"""
# Lua, run once a batch of counter increments is in storage: delete that batch from Redis, and
# cancel the scheduled save if no other increments are waiting.
# KEYS: the batch still gathering increments, the batch set aside for saving.
# ARGV: the video or owner being counted, the saved batch's start time.
_FINISH = f"""
if redis.call('HGET', KEYS[2], 'began') == ARGV[2] then redis.call('DEL', KEYS[2]) end
if redis.call('EXISTS', KEYS[1], KEYS[2]) == 0 then
  redis.call('ZREM', '{keys.UNSAVED_COUNTS}', ARGV[1])
end
"""


class Batch(NamedTuple):
    began: int  # The time of the batch's first increment, in Unix microseconds.
    counts: dict[str, float]

    @classmethod
    def of(cls, fields: dict[str, str]) -> "Batch":
        began = int(fields.pop("began", 0))
        return cls(began, {name: float(count) for name, count in fields.items()})


def of_video(video_id: str) -> str:
    return f"video {video_id}"


def of_owner(owner: str) -> str:
    return f"owner {owner}"


def monthly(name: str, now: float) -> str:
    return f"{name} {time.strftime('%Y-%m', time.gmtime(now))}"


def _open_and_closed(subject: str) -> tuple[str, str]:
    return keys.counts(subject), keys.counts(f"closed {subject}")


def add(subject: str, name: str, gain: float) -> None:
    script = ADD + "add_counts(ARGV[1], {[ARGV[2]] = ARGV[3]}, ARGV[4])"
    redis().eval(script, 0, subject, name, gain, SAVE_AFTER)


def unsaved(subjects: Sequence[str]) -> list[list[Batch]]:
    """For each video or owner, the counter increments that may not be in storage yet.

    They come as two batches, either of which may be empty: the one still gathering increments, and
    the one set aside for saving.
    """
    pipe = redis().pipeline()
    for key in (key for subject in subjects for key in _open_and_closed(subject)):
        pipe.hgetall(key)
    batches = list(map(Batch.of, pipe.execute()))
    return [batches[at : at + 2] for at in range(0, len(batches), 2)]


def close(subject: str) -> Batch:
    """Set aside the counter increments gathered for a video or owner, and return them for saving.

    Later increments go into a new batch.
    """
    flat = redis().eval(_CLOSE, 2, *_open_and_closed(subject))
    return Batch.of(dict(zip(flat[::2], flat[1::2], strict=True)))


def finish(subject: str, batch: Batch) -> None:
    """Delete a batch of counter increments from Redis, once it is added to storage's totals."""
    redis().eval(_FINISH, 2, *_open_and_closed(subject), subject, batch.began)


def forget(subject: str) -> None:
    redis().pipeline().delete(*_open_and_closed(subject)).zrem(
        keys.UNSAVED_COUNTS, subject
    ).execute()
