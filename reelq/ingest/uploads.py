"""Resumable uploads. Each is a hash in Redis, whose offset advances by compare-and-set.

Each block has a field of its own, so a request costs the same however many came before it.
"""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress

from reelq.base.errors import Conflict, NotFound
from reelq.base.record import Record
from reelq.durability import records, snapshots
from reelq.ingest import blocks, intake, replacing
from reelq.migrations import format_1
from reelq.planning.profile import Profile
from reelq.settings import settings
from reelq.state import keys, timers
from reelq.state.connection import clock, redis
from reelq.storage import layout, storage
from reelq.storage.scratch import scratch
from reelq.workflow.source import Block, Source
from reelq.workflow.video import Video

STORE_EVERY = 2  # Seconds of an upload that a killed web process may cost.

# A block that is already noted was committed by this very command, whose reply was lost.
_ADD_BLOCK = """
if redis.call('HGET', KEYS[1], ARGV[3]) == ARGV[4] then return 1 end
if redis.call('HGET', KEYS[1], 'offset') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'offset', ARGV[2], ARGV[3], ARGV[4], 'expires', ARGV[5])
redis.call('EXPIREAT', KEYS[1], ARGV[5])
return 1
"""


class Upload(Record):
    id: str
    video: Video
    profiles: tuple[Profile, ...]
    metadata: str
    ticket: str | None = None
    by_ticket: bool  # Its unguessable URL is then all that its browser has.
    replaces: bool = False  # `video` then has only the id of the one that gets this source.
    folder: str = "upload"
    offset: int = 0
    expires: int = 0
    video_id: str | None = None  # Of the video that it has become, which a repeated key may name.

    @property
    def size(self) -> int:
        return self.video.source.size

    @property
    def prefix(self) -> str:
        return f"{layout.home(self.video.id)}{self.folder}/"


def begin(
    video: Video, profiles: Sequence[Profile], *, metadata: str, ticket: str | None
) -> Upload:
    """Without profiles, it is a new source for a video that exists."""
    upload_id = secrets.token_hex(16)
    if ticket:  # A ticket has one upload at a time, so that it cannot fill the disk.
        earlier = redis().set(f"{keys.ticket(ticket)}:upload", upload_id, get=True, ex=86400)
        with suppress(NotFound):
            abandon(load(earlier or ""))
    intake.require_room(video.source.size, spooled=storage().block_bytes)
    upload = Upload(
        id=upload_id,
        video=video.but(source=video.source.but(upload=upload_id)),
        profiles=tuple(profiles),
        metadata=metadata,
        ticket=ticket,
        by_ticket=bool(ticket),
    )
    if not profiles:
        upload = upload.but(replaces=True, folder=replacing.new_folder())
    upload = upload.but(expires=_renewed_expiry(upload))
    _create(upload)
    return upload


def draft_of_replacement(video_id: str, size: int) -> Video:
    video = replacing.require_replaceable(video_id)
    return Video(id=video.id, play_key="", created_at=0, source=Source(size=size))


def _create(upload: Upload) -> None:
    changing = upload.model_dump(include={"offset", "expires", "video_id"}, exclude_none=True)
    pipe = redis().pipeline()
    pipe.hset(keys.upload(upload.id), mapping={"record": upload.model_dump_json(), **changing})
    pipe.expireat(keys.upload(upload.id), upload.expires).execute()


def _renewed_expiry(upload: Upload) -> int:
    """The files are kept a moment longer than the hash, so that no upload outlives its blocks."""
    seconds = settings().keep_uploads_hours * 3600
    timers.start(keys.UNCLAIMED, upload.video.id, seconds + 2)
    if upload.replaces:
        replacing.keep_folder(upload.video.id, upload.folder)
    return round(clock() + seconds)


def load(upload_id: str) -> Upload:
    names = "record", "offset", "expires", "video_id"
    record, offset, expires, video_id = redis().hmget(keys.upload(upload_id), names)
    if record:
        upload = Upload.model_validate_json(record)
        return upload.but(offset=int(offset), expires=int(expires), video_id=video_id)
    if _upgraded(upload_id):
        return load(upload_id)
    raise NotFound("not_found", "There is no such upload, or it has expired.")


def _upgraded(upload_id: str) -> bool:
    """Format 1 kept an upload as one JSON string, with its blocks in its video."""
    if not (text := redis().get(old_key := f"reelq:upload:{upload_id}")):
        return False
    old = json.loads(text)
    profiles = {each["name"]: Profile.model_validate(each) for each in old["profiles"]}
    video = format_1.draft_of(old["video"], profiles)
    offset, pipe = 0, redis().pipeline()
    for block in video.source.blocks:
        pipe.hset(keys.upload(upload_id), f"block:{offset}", block.model_dump_json())
        offset += block.size
    pipe.execute()
    video_id = video.id if old["accepted"] else None
    _create(Upload.model_validate(old | {"video": video, "offset": offset, "video_id": video_id}))
    redis().delete(old_key)
    return True


def append(upload: Upload, content: Iterator[bytes]) -> Upload:
    starts: dict[str, int] = {}

    def note(block: Block) -> None:
        nonlocal upload
        is_new = block.key not in starts
        start = starts.setdefault(block.key, upload.offset)
        after = upload.but(offset=start + block.size, expires=_renewed_expiry(upload))
        values = f"block:{start}", block.model_dump_json(), after.expires
        if not redis().eval(
            _ADD_BLOCK, 1, keys.upload(upload.id), upload.offset, after.offset, *values
        ):
            if is_new:
                storage().delete(block.key)
            raise Conflict("wrong_offset", "Another request has changed this upload.")
        upload = after

    with scratch() as folder:
        blocks.receive(content, upload.prefix, folder, note, every=STORE_EVERY)
    return upload


def settle(upload: Upload) -> Upload:
    """A whole upload becomes a video before its full offset is reported to anyone."""
    if upload.video_id or upload.offset < upload.size:
        return upload
    held = redis().hgetall(keys.upload(upload.id))
    starts = sorted(int(name[6:]) for name in held if name.startswith("block:"))
    parts = tuple(Block.model_validate_json(held[f"block:{start}"]) for start in starts)
    if sum(part.size for part in parts) != upload.size:
        raise NotFound("not_found", "There is no such upload, or it has expired.")
    video = upload.video.but(source=upload.video.source.but(blocks=parts), created_at=clock())
    if upload.replaces:
        replacing.with_source(video.id, video.source, upload.folder)
        redis().delete(keys.ticket(upload.ticket or ""))
    else:
        video = intake.accept(video, upload.profiles)
    pipe = redis().pipeline().hset(keys.upload(upload.id), "video_id", video.id)
    pipe.expireat(keys.upload(upload.id), upload.expires).execute()
    return upload.but(video_id=video.id)


def abandon(upload: Upload) -> None:
    """The video that a whole upload has made stays."""
    redis().delete(keys.upload(upload.id))
    if upload.offset == upload.size:  # It may be becoming a video at this moment.
        return
    if upload.replaces:
        storage().delete(upload.prefix)
    discard_unless_accepted(upload.video.id)


def discard_unless_accepted(video_id: str) -> None:
    """Remove an upload's files, if neither Redis nor storage knows a video that has them."""
    try:
        records.confirm(video_id)
    except NotFound:
        if snapshots.is_video_id(video_id):
            storage().delete(layout.home(video_id))
