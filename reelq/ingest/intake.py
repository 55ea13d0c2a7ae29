"""Create new videos.

Once `accept` has returned, the new video survives the loss of Redis's data and a power cut.
"""

import itertools
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from redis import RedisError

from reelq.base import ids, urls
from reelq.base.errors import (
    BadInput,
    Conflict,
    DiskFull,
    NotFound,
    Outage,
    StorageError,
    TooLarge,
    no_such_video,
)
from reelq.durability import records, restore, snapshots
from reelq.ingest.options import Choices, UploadOptions
from reelq.ingest.quotas import Reservation
from reelq.log import log
from reelq.media import abilities
from reelq.media.encode import watermark
from reelq.planning import catalog
from reelq.planning.profile import Profile
from reelq.planning.trim import WHOLE, shared_clip
from reelq.settings import settings
from reelq.speech import calls
from reelq.state import keys, timers
from reelq.state.queue import admission
from reelq.state.records import fields, hashes, videos
from reelq.state.records.fields import Fields
from reelq.state.records.lineage import FIRST_SNAPSHOT
from reelq.state.search import listing
from reelq.storage import layout, offload, scratch, storage
from reelq.workflow import revisions
from reelq.workflow.output import recipes_of
from reelq.workflow.version import Source
from reelq.workflow.video import Destination, IdempotencyKey, Video, Webhook


def choose_profiles(choices: Choices) -> list[Profile]:
    profiles = catalog.choose(choices, settings().catalog)
    for profile in profiles:
        abilities.require(profile)
        if profile.watermark and profile.watermark.image:
            offload.decode_image(watermark.load, profile.watermark)
        if profile.captions:
            # If the server that hosts the speech model is down, still accept the video.
            with suppress(Outage):
                calls.require_model(profile.captions)
    return profiles


def require_one_awaited(profiles: Sequence[Profile]) -> None:
    if all(profile.optional for profile in profiles):
        raise BadInput(
            "invalid_profile", "profile.optional: at least one profile must not be optional"
        )


class Draft(NamedTuple):
    """A new video's record before it is saved or queued, and the profiles to encode it with."""

    video: Video
    profiles: list[Profile]

    def but(self, **changes: Any) -> "Draft":
        return self._replace(video=self.video.but(**changes))


def draft(
    options: UploadOptions,
    source: Source,
    *,
    name: str = "",
    base_url: str = "",
    profiles: list[Profile] | None = None,
) -> Draft:
    """Validate the upload options, and build a new video's record without saving it.

    If the options give no trim, but all the encoding profiles select the same time range, that
    range becomes the video's trim. Pass `profiles` if `options.profile` has already been resolved.
    """
    trim, profiles = options.trim, profiles or choose_profiles(options.profile)
    if trim is None:
        trim, profiles = shared_clip(profiles)
    return new_video(options.but(trim=trim), source, profiles, name, base_url)


def new_video(
    options: UploadOptions, source: Source, profiles: list[Profile], name: str, base_url: str
) -> Draft:
    buckets = settings().allow_buckets
    webhooks, destinations = [], []
    require_one_awaited(profiles)
    if options.webhook_url:
        webhooks.append(Webhook(url=urls.check(options.webhook_url, "webhook_url")))
    if options.destination:
        second = options.secondary_destination or None
        place = Destination(
            url=urls.check_destination(options.destination, "destination", buckets),
            secondary_url=second
            and urls.check_destination(second, "secondary_destination", buckets),
        )
        destinations.append(place)
    elif options.secondary_destination:
        raise BadInput("invalid_request", "secondary_destination: needs a destination")
    recipes = recipes_of(profiles)
    live, outputs = revisions.first_version(source, options.trim or WHOLE, recipes)
    video = Video(
        id=ids.new(now := time.time()),
        play_key=secrets.token_hex(16),
        created_at=now,
        changed_at=now,
        name=(options.name or name)[:500].encode(errors="replace").decode(),
        owner=options.owner,
        live=live,
        sources={source.id: source},
        outputs=outputs,
        priority=options.priority,
        private=options.private,
        embed_sites=options.embed_sites,
        external_id=options.external_id,
        metadata=options.metadata,
        base_url=base_url,
        webhooks=tuple(webhooks),
        destinations=tuple(destinations),
    )
    revisions.require_deliverable(video, recipes)
    return Draft(video, profiles)


def require_size(size: int) -> None:
    if size > (limit := settings().max_bytes):
        raise TooLarge("too_large", f"The file is over the limit of {limit:,} bytes.")


def require_room(size: int, *, spooled: int | None = None) -> None:
    """Refuse a file of `size` bytes if it is too large, or would fill the local disk or storage.

    `spooled` is the most bytes of the file that are buffered on the local disk at once, on their
    way to storage. It defaults to the whole file's size.
    """
    require_size(size)
    here = scratch.free_bytes() - (size if spooled is None else min(size, spooled))
    if min(here, storage().free_bytes() - size) < settings().min_free_bytes:
        raise DiskFull


def earlier(once: IdempotencyKey | None) -> Video | None:
    """The video that an earlier request with this idempotency key created, if any."""
    if not once:
        return None
    restore.require_restored()
    if not (video_id := listing.id_for_once(once.key)):
        return None
    try:
        video = records.find(video_id)
    except NotFound:
        hashes.release_key(once.key, video_id)
        return None
    if video.once != once:
        raise Conflict(
            "key_reused", "This idempotency key was already used for a different request."
        )
    return video


def accept(
    new: Draft,
    file: Path | str | None = None,
    more: Fields | None = None,
    beside: Mapping[str, bytes] | None = None,
    reserved: Reservation | None = None,
) -> Video:
    """Save a new video and queue its encoding. If the request is a retry, return the earlier video.

    The source file and a snapshot of the video's record are written to storage first, and then the
    record is created in Redis.

    `file` is the source. A `Path` is moved into storage. A string is the key of a stored file,
    which is copied. Without `file`, `new` must name the source: either a URL, or the stored pieces
    of a resumable upload.

    `more` holds extra fields for the video's Redis hash. `beside` maps paths in the video's storage
    folder to the bytes of extra files. `reserved` is the share of the owner's quota that was held
    while the file was uploaded.
    """
    video, profiles = new
    if repeat := _repeat_of(video):
        return repeat
    if file:
        size = file.stat().st_size if isinstance(file, Path) else storage().size(file)
        source = video.source.but(key=f"{layout.home(video.id)}upload/source", size=size)
        video = video.with_workflow(source)
    content = fields.of_new_video(video, profiles) | (more or {})
    with Reservation(video.owner, video.id).hold(video.source.size, instead_of=reserved):
        _store(video, content, file, beside or {})
        while not _created(video, content):
            if repeat := _repeat_of(video):
                if repeat.id != video.id:
                    storage().delete(layout.records(video.id), layout.home(video.id))
                return repeat
    log.info("accepted", video=video.id, bytes=video.source.size)
    try:
        admission.admit_waiting()
    except RedisError:
        log.warning("left for the scheduler to start", video=video.id)
    return fields.video_in(content)


def _store(
    video: Video, content: Fields, file: Path | str | None, beside: Mapping[str, bytes]
) -> None:
    timers.start(keys.UNCLAIMED, video.id, settings().keep_uploads_hours * 3600)
    key = video.source.key or ""
    try:
        if isinstance(file, Path):
            storage().put({key: file})
        elif file:
            storage().copy({file: key})
            # `copy` silently does nothing if `file` has just been deleted. Check that the copy
            # exists: `size` raises if it does not.
            storage().size(key)
        for path, data in beside.items():
            storage().write(layout.home(video.id) + path, data)
        snapshots.write(video.id, FIRST_SNAPSHOT, content)
    except StorageError:
        if file:
            storage().delete(layout.records(video.id), layout.home(video.id))
        raise


def accept_many(drafts: Sequence[Draft]) -> list[Video]:
    """Save and queue many new videos whose sources are URLs, batching writes to storage and Redis.

    This checks no quotas: the caller must have reserved room in the owner's quota for each video.
    """
    contents = [fields.of_new_video(video, profiles) for video, profiles in drafts]
    video_ids = [video.id for video, _ in drafts]
    timers.start_all(keys.UNCLAIMED, video_ids, settings().keep_uploads_hours * 3600)
    files = map(snapshots.as_file, video_ids, itertools.repeat(FIRST_SNAPSHOT), contents)
    storage().write_many(dict(files))
    were_made = hashes.put_new([video for video, _ in drafts], contents, copies=FIRST_SNAPSHOT)
    accepted = []
    for new, was_made in zip(drafts, were_made, strict=True):
        if not was_made:  # A concurrent import has taken this idempotency key.
            storage().delete(layout.records(new.video.id))
        accepted.append(new.video if was_made else accept(new))
    admission.admit_waiting()
    return accepted


def _created(video: Video, content: Fields) -> bool:
    try:
        return hashes.put(content, copies=FIRST_SNAPSHOT, replacing=None)
    except RedisError:
        # The write may or may not have reached Redis. Keep the source file, in case it did. Delete
        # the record's snapshot from storage, in case it did not: the client's retry then creates a
        # new video, and restoring Redis from the snapshot would bring this one back as a duplicate.
        storage().delete(f"{layout.records(video.id)}{FIRST_SNAPSHOT}.json")
        raise


def _repeat_of(video: Video) -> Video | None:
    """The existing video with this id or idempotency key, if the upload request is a retry.

    The existing video's record is first backed up from Redis to storage, because the original
    request may have failed after writing to Redis, and left no backup.
    """
    if video.source.upload and snapshots.folder(video.id).is_deleted:
        raise no_such_video()
    found = next(iter(videos.load_many([video.id])), None) or earlier(video.once)
    if found:
        records.save(found.id)
    return found
