"""Bring a hash of format 1 up to date, in one commit, the first time that anything reads it."""

import json
import re

from reelq.migrations import format_1
from reelq.state import keys
from reelq.state.connection import clock, redis
from reelq.state.records import commits, fields, indexes, outbox
from reelq.state.records.indexes import Command
from reelq.workflow.steps import Kind
from reelq.workflow.video import PRIORITIES

_OUTBOX = "reelq:outbox"
_WORDS = "reelq:words"
_SCHEDULED_JOBS = "rq:scheduler:scheduled_jobs"
# A video's id, a step's name and a number. None of the site's own jobs is named like this.
_JOB_ID = re.compile(rf"[0-9a-f]{{20}}-([\w-]+-)?({'|'.join(Kind)})(-\d+)+")


def in_redis(video_id: str) -> None:
    hash_key = keys.video(video_id)
    events_key, messages_key = f"reelq:events:{video_id}", f"reelq:deliveries:{video_id}"
    pipe = redis().pipeline().hgetall(hash_key).lrange(events_key, 0, -1).hgetall(messages_key)
    old, events, messages = pipe.execute()
    if old.get("format") != "1":
        return
    new = format_1.convert(old, events, messages.values())
    video = fields.video_in(new)
    commands: list[Command] = [
        ("DEL", hash_key, events_key, messages_key),
        *(("ZREM", _OUTBOX, f"{video_id} {message_id}") for message_id in messages),
        *_without_its_leases(json.loads(old["record"])),
        *indexes.removals(video_id, None),
        *commits.writes(video_id, new | {"copies": ""}),
        *indexes.additions(video, clock(), 0),
        *outbox.additions(fields.read_messages(video, fields.reader(new))),
    ]
    commits.commit(video_id, {"format": "1", "lock_version": old["lock_version"]}, commands)


def _without_its_leases(record: format_1.Json) -> list[Command]:
    slots = record["slots"].items()
    return [("ZREM", keys.LEASES, f"{record['id']} {name} {slot['token']}") for name, slot in slots]


def _remove_jobs() -> None:
    """Format 1 used RQ's shared lists, and queues that the site's own workers may read."""
    queues = [f"rq:queue:{name}{ending}" for name in PRIORITIES for ending in ("", "-urgent")]
    listed = [job_id for queue in queues for job_id in redis().lrange(queue, 0, -1)]
    for job_id in filter(_JOB_ID.fullmatch, listed + _members(_SCHEDULED_JOBS)):
        pipe = redis().pipeline().zrem(_SCHEDULED_JOBS, job_id).delete(f"rq:job:{job_id}")
        for queue in queues:
            pipe.lrem(queue, 0, job_id)
        pipe.execute()


def urgent_videos() -> None:
    """Upgrade the videos that have steps out or webhooks to send. The rest can wait to be read."""
    _remove_jobs()
    ids = {member.split()[0] for key in (_OUTBOX, keys.LEASES) for member in _members(key)}
    for video_id in ids.union(_members(keys.DUE)):
        in_redis(video_id)
    redis().unlink(_OUTBOX, _WORDS)


def _members(key: str) -> list[str]:
    return list(redis().zrange(key, 0, -1))
