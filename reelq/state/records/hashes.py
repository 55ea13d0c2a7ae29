"""Write or remove a video's whole hash, or repair its index entries."""

from collections.abc import Iterable, Sequence

from reelq.base.errors import NotFound
from reelq.settings import settings
from reelq.state import keys, usage
from reelq.state.connection import clock, redis
from reelq.state.records import commits, fields, indexes, outbox, videos
from reelq.state.records.fields import Fields
from reelq.state.records.indexes import Command
from reelq.workflow.video import TICKET_PREFIX, Video

# Delete the idempotency key ARGV[1] from KEYS[1] if the video ARGV[2] still holds it.
_RELEASE_KEY = """
if redis.call('HGET', KEYS[1], ARGV[1]) == ARGV[2] then redis.call('HDEL', KEYS[1], ARGV[1]) end
"""


def _held(video_id: str) -> tuple[Video | None, str | None]:
    try:
        return videos.load_with_commit(video_id)
    except NotFound:
        return None, None


def _counted_bytes(video_id: str, held: Video | None, stored: Video | None) -> int:
    """The bytes that the global total of stored bytes currently includes for this video.

    `held` is the video as Redis has it. If Redis has evicted the hash but still lists the video,
    the size is taken from `stored`, the video as saved in storage.
    """
    if held:
        return held.stored_bytes
    is_listed = redis().zscore(keys.ALL, video_id) is not None
    return stored.stored_bytes if stored and is_listed else 0


def put(
    content: Fields, *, copies: str, replacing: str | None, unsaved: Iterable[str] = ()
) -> bool:
    """Create or replace the video's Redis hash with `content`, and update its index entries.

    The hash's field `copies` lists the names of its snapshots in storage, and is set to the
    argument `copies`. `replacing` is the field's expected current value, or None if the hash is
    expected not to exist. Returns False, writing nothing, if the hash is not as expected or another
    video has this video's idempotency key.
    """
    video, now = fields.video_in(content), clock()
    held, commit = _held(video.id)
    if (held is None) != (replacing is None):
        return False
    gain = video.stored_bytes - _counted_bytes(video.id, held, video)
    commands = [
        ("DEL", keys.video(video.id)),
        *indexes.removals(video.id, held or video),
        *commits.writes(video.id, content | {"copies": copies}),
        *indexes.additions(video, now, 0),
        *outbox.additions(fields.read_messages(video, fields.reader(content))),
        ("ZREM", keys.UNCLAIMED, video.id),
        ("HINCRBYFLOAT", keys.TOTALS, "stored_bytes", gain),
    ]
    expected = {"commit": commit, "copies": replacing}
    once_key = video.once.key if video.once else ""
    return commits.commit(video.id, expected, commands, unsaved=unsaved, once_key=once_key)


def put_new(new: Sequence[Video], contents: Sequence[Fields], *, copies: str) -> list[bool]:
    """Create the hashes and index entries of many new videos in one round trip.

    The videos must have no files yet, as no bytes are added to the global total. Returns, for each
    video, whether it was created.
    """
    now, pipe = clock(), redis().pipeline(transaction=False)
    for video, content in zip(new, contents, strict=True):
        commands = [
            *commits.writes(video.id, content | {"copies": copies}),
            *indexes.additions(video, now, 0),
            ("ZREM", keys.UNCLAIMED, video.id),
        ]
        commits.queue(
            pipe, video.id, {"commit": None}, commands, video.once.key if video.once else ""
        )
    return [answer >= 0 for answer in pipe.execute()]


def remove(video_id: str, stored: Video | None = None) -> None:
    """Remove a video's hash and index entries.

    `stored` is the video as saved in storage. It is used to find the entries if the hash is gone.
    """
    while True:
        held, commit = _held(video_id)
        video = held or stored
        is_lost = not video and redis().zscore(keys.ALL, video_id) is not None
        # DEL comes first, because a Redis that is out of memory refuses a Lua script whose first
        # write could use more memory.
        commands: list[Command] = [
            ("DEL", keys.video(video_id)),
            *indexes.removals(video_id, video, usage.owner_of_lost(video_id) if is_lost else None),
            *(
                ("ZREM", key, video_id)
                for key in (keys.UNSAVED, keys.BACKLOG, keys.GARBAGE, keys.UNCLAIMED)
            ),
            ("HINCRBYFLOAT", keys.TOTALS, "stored_bytes", -_counted_bytes(video_id, held, stored)),
        ]
        if video:
            commands += outbox.removals(video)
            # Delete the resumable (tus) upload and the single-use upload permit (ticket) that
            # created this video, so that neither can be used to create it again.
            ticket = video.once.key.removeprefix(TICKET_PREFIX) if video.once else ""
            commands.append(("DEL", keys.upload(video.source.upload or ""), keys.ticket(ticket)))
        if commits.run_if(video_id, {"commit": commit}, commands) is not None:
            break
    if video and video.once:
        release_key(video.once.key, video_id)


def release_key(once_key: str, video_id: str) -> None:
    redis().eval(_RELEASE_KEY, 1, keys.ONCE, once_key, video_id)


def mend_indexes(video_id: str) -> bool:
    """Add any index entries that the video lacks.

    Returns True if one was missing. The periodic audit uses that to notice a lost index.
    """
    (video, commit), now = videos.load_with_commit(video_id), clock()
    commands = [
        *indexes.additions(video, now, settings().lease_seconds),
        *outbox.additions(videos.messages(video)),
    ]
    if redis().hexists(keys.video(video_id), "unsaved"):
        commands.append(("ZADD", keys.UNSAVED, "NX", now, video_id))
    return bool(commits.run_if(video_id, {"commit": commit}, commands))
