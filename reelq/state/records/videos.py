"""Read and change a video's record in Redis.

Each change is one atomic write, which also updates the indexes and queues any webhook messages.
"""

import random
import time
from collections.abc import Callable, Iterable, Sequence

from reelq.base.errors import no_such_video
from reelq.log import log
from reelq.migrations import upgrade
from reelq.settings import settings
from reelq.state import keys
from reelq.state.connection import clock, redis
from reelq.state.queue import dispatch, lines, stats
from reelq.state.records import commits, fields, indexes, outbox
from reelq.state.records.fields import Fields
from reelq.workflow import events
from reelq.workflow.events import Event, Message
from reelq.workflow.scheduling import advance, step_limit
from reelq.workflow.task import PRIORITIES
from reelq.workflow.video import FORMAT_VERSION, Video

# While a video is being processed, each change to it is saved to storage within this many seconds.
# If Redis loses its data, up to this many seconds of finished work must be redone.
SAVE_EVERY = 3
_RECORD = ("format", "record", "commit")


def _parse(video_id: str, reply: Sequence[str | None]) -> tuple[Video, str]:
    """Parse the reply to an HMGET of `_RECORD` into the video and the id of its last change."""
    format, record, commit = reply
    if record is None:
        raise no_such_video()
    if format != str(FORMAT_VERSION):
        upgrade.video_hash(video_id)
        return load_with_commit(video_id)
    return Video.model_validate_json(record), commit or ""


def load_with_commit(video_id: str) -> tuple[Video, str]:
    return _parse(video_id, redis().hmget(keys.video(video_id), _RECORD))


def load(video_id: str) -> Video:
    return load_with_commit(video_id)[0]


def load_many(video_ids: Sequence[str]) -> list[Video]:
    """Load the videos that Redis has, and skip the other ids."""
    pipe = redis().pipeline(transaction=False)
    for video_id in video_ids:
        pipe.hmget(keys.video(video_id), _RECORD)
    replies = zip(video_ids, pipe.execute(), strict=True)
    return [_parse(video_id, reply)[0] for video_id, reply in replies if reply[1]]


def reader(video_id: str) -> fields.Reader:
    return lambda names: redis().hmget(keys.video(video_id), names) if names else []


def whole_hash(video_id: str) -> Fields:
    """Every field of the video's hash, read atomically.

    A long video's hash is large. Code that runs often, such as an encoding job, should read only
    the fields that it needs, with `reader`.
    """
    load(video_id)  # This brings a hash of an older format up to date.
    if found := redis().hgetall(keys.video(video_id)):
        return dict(found)
    raise no_such_video()


def timeline(video: Video) -> list[Event]:
    return fields.read_events(video, reader(video.id))


def messages(video: Video) -> list[Message]:
    return fields.read_messages(video, reader(video.id))


def change(
    video_id: str,
    decide: Callable[[Video, float], Video],
    *,
    more: Callable[[Video], Fields] = lambda video: {},
    event: Event | None = None,
) -> Video:
    """Replace the video in Redis with `decide(video, now)`, retrying if another writer is first.

    `more` returns other hash fields to write in the same atomic change. Steps that the change has
    made ready to run are then enqueued in RQ.
    """
    while True:
        # Fetch the video, the time and the counts of active videos and workers in one round trip. A
        # second round trip between reading the video and writing it would make conflicts so likely
        # that hundreds of concurrent writers would make no progress.
        pipe = redis().pipeline(transaction=False).hmget(keys.video(video_id), _RECORD).time()
        for priority in PRIORITIES:
            lines.send_count_by_owner(pipe, keys.busy(priority))
        reply, redis_time, *by_priority, workers = pipe.scard(keys.WORKERS).execute()
        (before, commit), now = _parse(video_id, reply), clock(redis_time)
        busy = lines.counts_in(by_priority[PRIORITIES.index(before.working_priority)])
        limit = step_limit(workers, lines.sharers(before.owner, busy))
        decided = decide(before.but(lock_version=before.lock_version + 1, changed_at=now), now)
        after = advance(decided, limit, now)
        if committed := _commit(before, commit, after, more(after), event, now):
            break
        # Random backoff, or the writers that lost would collide again. Each step that is queued or
        # running (a slot) is another writer, so the backoff grows with their number.
        time.sleep(random.uniform(0, 0.002 * (1 + len(before.slots))))
    if after.state is not before.state:
        log.info(after.state.value, video=video_id, **(dict(after.error) if after.error else {}))
    dispatch.send_new(committed, now)
    return committed


def _commit(
    before: Video, commit: str, after: Video, more: Fields, event: Event | None, now: float
) -> Video | None:
    """Atomically write `after`, with its timeline events, webhook messages and index entries.

    Returns the video as written, or None if its Redis hash has changed since `before` was read.
    """
    told = [event] if event else []
    if after.state is not before.state:
        told.append(Event(type="state", state=after.state, error=after.error))
    messages = events.messages(before, after, now, settings().webhook_url)
    tally = before.tally
    after = after.but(
        tally=after.tally.but(
            events=tally.events + len(told), messages=tally.messages + len(messages)
        )
    )
    written = more | fields.of_video(after)
    for number, each in enumerate(told, tally.events):
        written[fields.event(number)] = each.but(time=now).model_dump_json()
    for message in messages:
        written[fields.message(message.number)] = message.model_dump_json()
    unused = fields.outputs_and_profiles(before) - fields.outputs_and_profiles(after)
    dropped = list(_fields_of(before.id, unused))
    too_old = (message.number - fields.MAX_MESSAGES for message in messages)
    dropped += [fields.message(number) for number in too_old if number >= 0]
    commands = [
        *commits.writes(after.id, written),
        *(("HDEL", keys.video(after.id), name) for name in dropped),
        *indexes.updates(before, after, now, settings().lease_seconds),
        *outbox.additions(messages),
        *stats.updates(before, after, now),
        ("ZADD", keys.UNSAVED, "LT", now if after.is_at_rest else now + SAVE_EVERY, after.id),
        ("PUBLISH", keys.CHANGES, after.id),
    ]
    expected = {"state": before.state, "lock_version": str(before.lock_version), "commit": commit}
    is_done = commits.commit(after.id, expected, commands, unsaved=[*written, *dropped])
    return after if is_done else None


def _fields_of(video_id: str, unused: set[str]) -> Iterable[str]:
    names = redis().hkeys(keys.video(video_id)) if unused else []
    return (name for name in names if fields.output_or_profile(name) in unused)
