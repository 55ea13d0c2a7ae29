"""Webhook messages still to be sent.

Each message is written to Redis atomically with the change to the video that it announces.
"""

from collections.abc import Iterable, Iterator

from reelq.state import keys, timers
from reelq.state.connection import clock, redis
from reelq.state.records import commits, fields
from reelq.state.records.indexes import Command
from reelq.workflow.events import Message
from reelq.workflow.video import Video


def _member(video_id: str, number: int) -> str:
    return f"{video_id} {number}"


def additions(messages: Iterable[Message]) -> Iterator[Command]:
    """The Redis commands that schedule the pending webhook messages for sending.

    Their due times are set 10 microseconds apart, so that they come due in order.
    """
    for order, message in enumerate(messages):
        if message.state == "pending":
            member = _member(message.video.id, message.number)
            yield "ZADD", keys.OUTBOX, "NX", message.time + order / 1e5, member


def removals(video: Video) -> Iterator[Command]:
    for number in range(video.tally.messages)[-fields.MAX_MESSAGES :]:
        yield "ZREM", keys.OUTBOX, _member(video.id, number)


def take(limit: int, again_in: float) -> Iterator[tuple[str, int]]:
    """The video id and message number of each webhook message that is due to be sent.

    Each is postponed by `again_in` seconds, so that it is tried again if the sender dies.
    """
    for member in timers.take(keys.OUTBOX, again_in=again_in, limit=limit):
        video_id, number = member.split()
        yield video_id, int(number)


def drop(video_id: str, number: int) -> None:
    timers.clear(keys.OUTBOX, _member(video_id, number))


def pending(video_id: str, number: int) -> Message | None:
    text = redis().hget(keys.video(video_id), fields.message(number))
    message = Message.model_validate_json(text) if text else None
    return message if message and message.state == "pending" else None


def postpone(message: Message, seconds: float) -> None:
    timers.start(keys.OUTBOX, _member(message.video.id, message.number), seconds)


def save(message: Message, next_try: float | None) -> None:
    """Record the result of trying to send a webhook message, and schedule a retry at `next_try`.

    Does nothing if the video no longer has this message: it was deleted, or restored from an older
    copy in storage.
    """
    video_id, field = message.video.id, fields.message(message.number)
    member = _member(video_id, message.number)
    commands: list[Command] = [
        *commits.writes(video_id, {field: message.model_dump_json()}),
        ("ZADD", keys.OUTBOX, next_try, member) if next_try else ("ZREM", keys.OUTBOX, member),
        ("ZADD", keys.UNSAVED, "LT", clock() + 1, video_id),
    ]
    while held := redis().hget(keys.video(video_id), field):
        is_ours = Message.model_validate_json(held).id == message.id
        if not is_ours or commits.commit(video_id, {field: held}, commands, unsaved=[field]):
            return
