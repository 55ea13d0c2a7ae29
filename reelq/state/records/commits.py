"""Commit a change to a video's hash and its indexes, with one Lua compare-and-set."""

import json
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from reelq.state import counts, keys, usage
from reelq.state.connection import redis
from reelq.state.records.indexes import Command

# Lua: run a list of commands if fields of the video's hash have the expected values. Return -1 if
# they do not, or else the absolute value of the sum of the commands' replies. Besides Redis
# commands, the list may hold SIZE (set a video's size in its owner's usage) and COUNT (increment a
# counter).
# KEYS: the video's hash, the hash that maps idempotency keys to video ids.
# ARGV[1]: a random id for this change, or '' if the hash is not to be marked as changed.
# ARGV[2], ARGV[3]: the expected values and the commands, both as JSON.
# ARGV[4]: the names of the fields to mark as not yet saved to storage.
# ARGV[5], ARGV[6]: an idempotency key that no other video may hold (or ''), and the video's id.
# The Redis client sends the script again if the reply is lost. So if the hash already has this
# change's id, the script does nothing and returns 0.
_COMPARE_AND_SET = f"""
{usage.SET_SIZE}
{counts.ADD}
local function run(name, ...)
  if name == 'SIZE' then return set_size(...) end
  if name ~= 'COUNT' then return redis.call(name, ...) end
  local subject, field, gain, save_after = ...
  return add_counts(subject, {{[field] = gain}}, save_after)
end
if ARGV[1] ~= '' and redis.call('HGET', KEYS[1], 'commit') == ARGV[1] then return 0 end
for field, value in pairs(cjson.decode(ARGV[2])) do
  if (redis.call('HGET', KEYS[1], field) or '') ~= value then return -1 end
end
if ARGV[5] ~= '' then
  local holder = redis.call('HGET', KEYS[2], ARGV[5])
  if holder and holder ~= ARGV[6] then return -1 end
end
local sum = 0
for _, command in ipairs(cjson.decode(ARGV[3])) do
  sum = sum + (tonumber(run(unpack(command))) or 0)
end
if ARGV[4] ~= '' then
  local unsaved = redis.call('HGET', KEYS[1], 'unsaved') or ' '
  for name in string.gmatch(ARGV[4], '%S+') do
    if not string.find(unsaved, ' ' .. name .. ' ', 1, true) then
      unsaved = unsaved .. name .. ' '
    end
  end
  redis.call('HSET', KEYS[1], 'unsaved', unsaved)
end
if ARGV[1] ~= '' then redis.call('HSET', KEYS[1], 'commit', ARGV[1]) end
return math.abs(sum)
"""


def _run(
    client: Any,
    video_id: str,
    name: str,
    expected: Mapping[str, str | None],
    commands: Iterable[Command],
    unsaved: Iterable[str] = (),
    once_key: str = "",
) -> Any:
    arguments = (
        name,
        json.dumps({field: value or "" for field, value in expected.items()}),
        json.dumps([[str(part) for part in command] for command in commands]),
        " ".join(unsaved),
        once_key,
        video_id,
    )
    return client.eval(_COMPARE_AND_SET, 2, keys.video(video_id), keys.ONCE, *arguments)


def commit(
    video_id: str,
    expected: Mapping[str, str | None],
    commands: Iterable[Command],
    *,
    unsaved: Iterable[str] = (),
    once_key: str = "",
) -> bool:
    """Run the commands atomically if the video's hash has the expected values.

    Returns False, running nothing, if the values differ or another video has the idempotency key
    `once_key`. `unsaved` names the changed fields, which the next save of the hash to storage must
    include.
    """
    name = secrets.token_hex(6)
    return int(_run(redis(), video_id, name, expected, commands, unsaved, once_key)) >= 0


def queue(
    pipe: Any,
    video_id: str,
    expected: Mapping[str, str | None],
    commands: Iterable[Command],
    once_key: str,
) -> None:
    """Add a compare-and-set of a video's hash to a Redis pipeline.

    The pipeline's reply for this command is negative if the hash lacks the expected values, or if
    another video has the idempotency key `once_key`.
    """
    _run(pipe, video_id, secrets.token_hex(6), expected, commands, once_key=once_key)


def run_if(
    video_id: str, expected: Mapping[str, str | None], commands: Iterable[Command]
) -> int | None:
    """Run the commands if the video's hash has the expected values, without marking it as changed.

    This is for commands that leave the hash as it is, or remove it. Returns the sum of their
    replies, or None if the values differ.
    """
    answer = int(_run(redis(), video_id, "", expected, commands))
    return None if answer < 0 else answer


def writes(video_id: str, fields: Mapping[str, str]) -> list[Command]:
    return [("HSET", keys.video(video_id), name, value) for name, value in fields.items()]
