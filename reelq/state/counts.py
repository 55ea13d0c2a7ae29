"""Counts for a video or an owner, such as views by day, that storage does not have yet.

Storage has the totals (`durability/counts.py`). Redis gathers a batch of increments for each
subject. A batch carries its start time, so that it is never added to the totals twice.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from reelq.state import keys
from reelq.state.connection import redis

SAVE_AFTER = 45  # The seconds of counts that can be lost if Redis loses its data.
# A Lua function for other scripts: add increments to a subject's open batch, and schedule a save
# within `save_after` seconds. `fields` maps each count's name to its increment.
ADD = f"""
local function add_counts(subject, fields, save_after)
  local key, time = '{keys.counts("")}' .. subject, redis.call('TIME')
  redis.call('HSETNX', key, 'began', time[1] .. string.format('%06d', time[2]))
  for name, gain in pairs(fields) do redis.call('HINCRBYFLOAT', key, name, gain) end
  redis.call('ZADD', '{keys.UNSAVED_COUNTS}', 'LT', time[1] + save_after, subject)
  return 0
end
"""
# Close the open batch (KEYS[1]) by renaming it to KEYS[2], and return the closed batch. If a failed
# save has left an earlier closed batch, return that batch and leave the open batch alone.
_CLOSE = """
if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('RENAMENX', KEYS[1], KEYS[2]) end
return redis.call('HGETALL', KEYS[2])
"""
# Delete the closed batch if it is the saved one, and clear the save timer if no batch is left.
# KEYS: open batch, closed batch. ARGV: subject, the saved batch's start time.
_FINISH = f"""
if redis.call('HGET', KEYS[2], 'began') == ARGV[2] then redis.call('DEL', KEYS[2]) end
if redis.call('EXISTS', KEYS[1], KEYS[2]) == 0 then
  redis.call('ZREM', '{keys.UNSAVED_COUNTS}', ARGV[1])
end
"""


class Batch(NamedTuple):
    began: int  # In microseconds.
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
    """For each subject, its open and its closed batch. Either may be empty."""
    pipe = redis().pipeline()
    for key in (key for subject in subjects for key in _open_and_closed(subject)):
        pipe.hgetall(key)
    batches = list(map(Batch.of, pipe.execute()))
    return [batches[at : at + 2] for at in range(0, len(batches), 2)]


def close(subject: str) -> Batch:
    """Close the subject's batch and return it for saving. Later increments begin a new batch."""
    flat = redis().eval(_CLOSE, 2, *_open_and_closed(subject))
    return Batch.of(dict(zip(flat[::2], flat[1::2], strict=True)))


def finish(subject: str, batch: Batch) -> None:
    """Drop a closed batch, once storage has it."""
    redis().eval(_FINISH, 2, *_open_and_closed(subject), subject, batch.began)


def forget(subject: str) -> None:
    redis().pipeline().delete(*_open_and_closed(subject)).zrem(
        keys.UNSAVED_COUNTS, subject
    ).execute()
