"""Resumable uploads. Each is a record in Redis whose offset advances by compare-and-set."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress

from reelq.base.errors import Conflict, NotFound
from reelq.base.record import Record
from reelq.planning.profile import Profile
from reelq.service import blocks, intake
from reelq.settings import settings
from reelq.state import keys, timers
from reelq.state.connection import clock, redis
from reelq.storage import layout, storage
from reelq.storage.scratch import scratch
from reelq.workflow.video import Block, Video

_REPLACE = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'PXAT', ARGV[3])
return 1
"""


class Upload(Record):
    id: str
    video: Video
    profiles: tuple[Profile, ...]
    metadata: str
    by_ticket: bool  # its unguessable URL is then all that its browser has
    expires: float = 0
    accepted: bool = False

    @property
    def offset(self) -> int:
        return sum(block.size for block in self.video.blocks)

    def with_block(self, block: Block) -> "Upload":
        return self.but(video=self.video.but(blocks=(*self.video.blocks, block)))


def _save(before: Upload | None, after: Upload) -> Upload:
    seconds = settings().keep_uploads_hours * 3600
    after = after.but(expires=round(clock() + seconds))
    values = (
        before.model_dump_json() if before else "",
        after.model_dump_json(),
        int(after.expires * 1000),
    )
    if not redis().eval(_REPLACE, 1, keys.upload(after.id), *values):
        raise Conflict("wrong_offset", "Another request has changed this upload.")
    if not after.accepted:
        timers.start(keys.UNCLAIMED, after.video.id, seconds + 1)
    return after


def begin(
    video: Video, profiles: Sequence[Profile], *, metadata: str, ticket: str | None
) -> Upload:
    upload_id = secrets.token_hex(16)
    # A ticket has one upload at a time, so that it cannot fill the disk.
    if ticket and (
        earlier := redis().set(f"{keys.ticket(ticket)}:upload", upload_id, get=True, ex=86400)
    ):
        with suppress(NotFound):
            abandon(load(earlier))
    intake.require_room(video.size, spooled=storage().block_bytes)
    upload = Upload(
        id=upload_id,
        video=video.but(upload=upload_id),
        profiles=tuple(profiles),
        metadata=metadata,
        by_ticket=bool(ticket),
    )
    return _save(None, upload)


def load(upload_id: str) -> Upload:
    if text := redis().get(keys.upload(upload_id)):
        return Upload.model_validate_json(text)
    raise NotFound("not_found", "There is no such upload, or it has expired.")


def append(upload: Upload, content: Iterator[bytes]) -> Upload:
    with scratch() as folder:
        for block in blocks.receive(upload.video.id, content, folder):
            try:
                upload = _save(upload, upload.with_block(block))
            except Conflict:
                storage().delete(block.key)
                raise
    return upload


def settle(upload: Upload) -> Upload:
    """A whole upload becomes a video before its full offset is reported to anyone."""
    if upload.accepted or upload.offset < upload.video.size:
        return upload
    video = intake.accept(upload.video.but(created_at=clock()), upload.profiles)
    try:
        return _save(upload, upload.but(accepted=True, video=upload.video.but(id=video.id)))
    except Conflict:
        return load(upload.id)


def abandon(upload: Upload) -> None:
    """The video that a whole upload made stays."""
    redis().delete(keys.upload(upload.id))
    if not (upload.accepted or redis().exists(keys.video(upload.video.id))):
        storage().delete(layout.home(upload.video.id))
