"""Bring a hash of format 1 up to date, in one commit, the first time that anything reads it."""

import json

from reelq.state import commits, fields, format_1, indexes, keys, outbox
from reelq.state.connection import clock, redis
from reelq.state.indexes import Command

_OUTBOX = "reelq:outbox"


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
        *_without_its_jobs(json.loads(old["record"])),
        *indexes.removals(video_id, None),
        *commits.writes(video_id, new | {"copies": ""}),
        *indexes.additions(video, clock(), 0),
        *outbox.additions(fields.read_messages(video, fields.reader(new))),
    ]
    commits.commit(video_id, {"format": "1", "lock_version": old["lock_version"]}, commands)


def _without_its_jobs(record: format_1.Json) -> list[Command]:
    """Format 1 used RQ's shared lists, and queues that the site's own workers may read."""
    commands: list[Command] = []
    for name, slot in record["slots"].items():
        job_id = f"{record['id']}-{name}-{slot['ticket']}"
        queue = f"{record['priority']}-urgent" if slot["step"]["urgent"] else record["priority"]
        commands += [
            ("LREM", f"rq:queue:{queue}", 0, job_id),
            ("ZREM", "rq:scheduler:scheduled_jobs", job_id),
            ("DEL", f"rq:job:{job_id}"),
            ("ZREM", keys.LEASES, f"{record['id']} {name} {slot['token']}"),
        ]
    return commands


def urgent_videos() -> None:
    """Upgrade the videos that have steps out or webhooks to send. The rest can wait to be read."""
    ids = {member.split()[0] for key in (_OUTBOX, keys.LEASES) for member in _members(key)}
    for video_id in ids.union(_members(keys.DUE)):
        in_redis(video_id)
    redis().delete(_OUTBOX)


def _members(key: str) -> list[str]:
    return list(redis().zrange(key, 0, -1))
