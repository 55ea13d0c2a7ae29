"""Resumable uploads. Each is a hash in Redis, whose byte offset advances by compare-and-set.

The bytes are in storage, as a series of files (blocks). Each block is recorded in a separate field
of the hash, so recording a block costs the same however many came before it.
"""

import secrets
from collections.abc import Iterator
from contextlib import suppress

from pydantic import Field

from reelq.base.errors import Conflict, NotFound
from reelq.base.record import Record
from reelq.durability import records, snapshots
from reelq.ingest import blocks, intake, replacing
from reelq.ingest.intake import Draft
from reelq.ingest.quotas import Reservation
from reelq.migrations import upgrade
from reelq.planning.profile import Profile
from reelq.planning.trim import WHOLE, Trim
from reelq.settings import settings
from reelq.state import keys, timers
from reelq.state.connection import clock, redis
from reelq.state.search import listing
from reelq.storage import layout, storage
from reelq.storage.scratch import scratch
from reelq.workflow.version import Block, Source
from reelq.workflow.video import FORMAT_VERSION, Video

# Seconds between flushes of an upload's received bytes to storage. If the web process dies, the
# client must resend only what arrived since the last flush.
STORE_EVERY = 2

# A Lua script that records a block (a stored file with the next range of an upload's bytes) and
# advances the upload's offset, but only if the offset is still ARGV[1]. It returns 1 on success. It
# also returns 1 if the same block is already recorded, as when a call is retried after its reply
# was lost.
# KEYS: the upload's hash.
# ARGV: the expected offset, the new offset, the block's field name, its JSON, the new expiry time.
_ADD_BLOCK = """
if redis.call('HGET', KEYS[1], ARGV[3]) == ARGV[4] then return 1 end
if redis.call('HGET', KEYS[1], 'offset') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'offset', ARGV[2], ARGV[3], ARGV[4], 'expires', ARGV[5])
redis.call('EXPIREAT', KEYS[1], ARGV[5])
return 1
"""


class Upload(Record):
    id: str = Field(default_factory=lambda: secrets.token_hex(16))
    target: str  # The id of the video that the upload creates or replaces.
    owner: str | None = None  # The user or customer who owns the video that is created or replaced.
    source: Source
    # An upload that creates a video has `video` (its unsaved record) and `profiles`. An upload that
    # replaces a video's source has `trim`, the part of the new source to play.
    video: Video | None = None
    profiles: tuple[Profile, ...] = ()
    trim: Trim = WHOLE
    metadata: str = ""
    # The single-use token with which a browser began the upload, if any. Such an upload needs no
    # API token: its unguessable URL is its only credential.
    ticket: str | None = None
    folder: str = "upload"
    offset: int = 0
    expires: int = 0
    # The id of the resulting video, set once the upload is complete. It equals `target`, unless an
    # earlier request with the same idempotency key has already created a video.
    video_id: str | None = None

    @classmethod
    def of_new_video(cls, draft: Draft) -> "Upload":
        video, profiles = draft
        return cls(
            target=video.id,
            owner=video.owner,
            source=video.source,
            video=video,
            profiles=tuple(profiles),
        )

    @classmethod
    def of_replacement(cls, video_id: str, source: Source, trim: Trim) -> "Upload":
        video, folder = replacing.require_replaceable(video_id), replacing.new_folder()
        return cls(target=video.id, owner=video.owner, source=source, trim=trim, folder=folder)

    @property
    def size(self) -> int:
        return self.source.size

    @property
    def prefix(self) -> str:
        return f"{layout.home(self.target)}{self.folder}/"


def _reservation(upload: Upload) -> Reservation:
    """The upload's reservation in its owner's quota.

    Nothing is reserved if an existing video has the upload's idempotency key, because the upload is
    then a retry and will add no video.
    """
    if not upload.owner:
        return Reservation(None)
    if not upload.video:
        return replacing.reservation(records.find(upload.target))
    is_repeat = upload.video.once and listing.id_for_once(upload.video.once.key)
    return Reservation(None if is_repeat else upload.owner, upload.target)


def begin(upload: Upload) -> Upload:
    # Abandon any earlier upload begun with the same ticket (a browser's upload token), so that one
    # ticket cannot fill the disk with unfinished uploads.
    if upload.ticket:
        earlier = redis().set(f"{keys.ticket(upload.ticket)}:upload", upload.id, get=True, ex=86400)
        with suppress(NotFound):
            abandon(load(earlier or ""))
    intake.require_room(upload.size, spooled=storage().block_bytes)
    _reservation(upload).hold(upload.size)
    upload = upload.but(expires=_renewed_expiry(upload))
    held = {"format": FORMAT_VERSION, "offset": 0, "expires": upload.expires}
    pipe = redis().pipeline()
    pipe.hset(keys.upload(upload.id), mapping={"record": upload.model_dump_json(), **held})
    pipe.expireat(keys.upload(upload.id), upload.expires).execute()
    return upload


def _renewed_expiry(upload: Upload) -> int:
    """Postpone deleting an unfinished upload's files, and return its Redis hash's new expiry.

    An upload can be resumed for as long as its hash exists, so its files are kept slightly longer
    than the hash.
    """
    seconds = settings().keep_uploads_hours * 3600
    timers.start(keys.UNCLAIMED, upload.target, seconds + 2)
    if not upload.video:
        replacing.keep_folder(upload.target, upload.folder)
    return round(clock() + seconds)


def load(upload_id: str) -> Upload:
    names = "format", "record", "offset", "expires", "video_id"
    stamp, record, offset, expires, video_id = redis().hmget(keys.upload(upload_id), names)
    if stamp == str(FORMAT_VERSION):
        upload = Upload.model_validate_json(record)
        return upload.but(offset=int(offset), expires=int(expires), video_id=video_id)
    if upgrade.upload(upload_id):
        return load(upload_id)
    raise no_such_upload()


def no_such_upload() -> NotFound:
    return NotFound("not_found", "There is no such upload, or it has expired.")


def append(upload: Upload, content: Iterator[bytes]) -> Upload:
    starts: dict[str, int] = {}
    room = _reservation(upload).hold(upload.size)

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
            raise Conflict(
                "wrong_offset",
                "Another request has changed this upload. Get its offset with HEAD, and resume.",
            )
        upload = after
        room.hold(upload.size)

    with scratch() as folder:
        blocks.receive(content, upload.prefix, folder, note, every=STORE_EVERY)
    return upload


def settle(upload: Upload) -> Upload:
    """Once all of an upload's bytes have arrived, make them a new video or a video's new source.

    An upload that is incomplete, or already has a `video_id`, is returned unchanged. Call this
    before telling the client the offset, because a client assumes that its upload was accepted once
    the offset equals the file's size.
    """
    if upload.video_id or upload.offset < upload.size:
        return upload
    held = redis().hgetall(keys.upload(upload.id))
    starts = sorted(int(name[6:]) for name in held if name.startswith("block:"))
    parts = tuple(Block.model_validate_json(held[f"block:{start}"]) for start in starts)
    if sum(part.size for part in parts) != upload.size:
        raise no_such_upload()
    source = upload.source.but(blocks=parts, upload=upload.id)
    if upload.video:
        now = max(clock(), upload.video.created_at)
        video = upload.video.with_workflow(source).but(created_at=now, changed_at=now)
        video = intake.accept(Draft(video, list(upload.profiles)))
    else:
        with _reservation(upload):
            video = replacing.with_source(upload.target, source, upload.trim, upload.folder)
        if upload.ticket:
            redis().delete(keys.ticket(upload.ticket))
    pipe = redis().pipeline().hset(keys.upload(upload.id), "video_id", video.id)
    pipe.expireat(keys.upload(upload.id), upload.expires).execute()
    return upload.but(video_id=video.id)


def abandon(upload: Upload) -> None:
    """Delete an upload's record in Redis and, if the upload is incomplete, its stored bytes."""
    redis().delete(keys.upload(upload.id))
    # Keep a complete upload's bytes, because another request may be making a video of them now.
    if upload.offset == upload.size:
        return
    with suppress(NotFound):
        _reservation(upload).release()
    if not upload.video:
        storage().delete(upload.prefix)
    discard_unless_accepted(upload.target)


def discard_unless_accepted(video_id: str) -> None:
    """Delete the files under this video id, unless Redis or storage has a record of the video."""
    try:
        records.confirm(video_id)
    except NotFound:
        if snapshots.is_video_id(video_id):
            storage().delete(layout.home(video_id))
