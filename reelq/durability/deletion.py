"""Delete a video. A tombstone is written to storage first; every later step is idempotent."""

import errno
import time
from collections.abc import Mapping
from contextlib import suppress

from redis import RedisError

from reelq.base import text
from reelq.base.errors import NotFound, StorageError, no_such_video
from reelq.base.record import Record
from reelq.durability import snapshots
from reelq.durability.snapshots import DELETED, DELETION_WEBHOOK, REMAINS, SnapshotFolder
from reelq.log import log
from reelq.migrations import upgrade
from reelq.settings import settings
from reelq.state import cache, counts, keys, timers
from reelq.state.connection import once_writable, redis
from reelq.state.records import fields, hashes, indexes, videos
from reelq.storage import layout, storage
from reelq.workflow import events
from reelq.workflow.output import RemoteJob
from reelq.workflow.video import Video

# Seconds after a deletion at which the video's files are deleted once more. By then, any worker
# that was still writing files has noticed the deletion.
LAST_SWEEP_SECONDS = 60
# Seconds for which a deletion retries if Redis refuses writes. Redis does that when its disk is
# full. Deleting the video's files may free space on that disk, but Redis takes a moment to notice.
_REDIS_PATIENCE = 3


class Remains(Record):
    """What is needed to finish cleaning up after a deleted video, once its record is gone.

    `video_id` and `play_key` name the video's folders in storage, to which a running worker may
    still write after the deletion. `remote_jobs` are the jobs that a remote encoder must be told to
    cancel.
    """

    video_id: str
    play_key: str
    remote_jobs: tuple[RemoteJob, ...] = ()

    @classmethod
    def of(cls, video: Video) -> "Remains":
        outputs = video.outputs.values()
        unfinished = (o.remote_job for o in outputs if o.remote_job and not o.remote_job.done)
        return cls(
            video_id=video.id,
            play_key=video.play_key,
            remote_jobs=(*video.unwanted_jobs, *unfinished),
        )

    @property
    def timer(self) -> str:
        return f"{self.video_id} {self.play_key}"

    @classmethod
    def from_timer(cls, timer: str) -> "Remains":
        video_id, play_key = timer.split()
        return cls(video_id=video_id, play_key=play_key)


def delete(video_id: str) -> None:
    """Delete a video and its files. This works even if Redis is down or the disk is full."""
    folder = snapshots.folder(video_id)
    if folder.is_deleted:
        finish(folder)
        raise no_such_video()
    if not (video := _last_known(folder)):
        raise no_such_video()
    try:
        storage().write(folder.key(DELETED), b"")
    except StorageError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        storage().delete(layout.media(video), *filter(None, [video.source.key]))
        storage().write(folder.key(DELETED), b"")
    remains = _clear_storage(video)
    try:
        once_writable(lambda: _clear_redis(video_id, video, remains), _REDIS_PATIENCE)
    # Safe to ignore: after a Redis failure the scheduler compares Redis with storage, finds the
    # deletion marker, and finishes the deletion.
    except RedisError:
        log.warning("deleted from storage; Redis will catch up when it is back", video=video_id)


def finish(folder: SnapshotFolder) -> None:
    """Finish deleting a video that already has a deletion marker (tombstone) in storage."""
    remains: Remains | None = None
    if video := _last_known(folder):
        remains = _clear_storage(video)
    elif data := storage().read_if_there(folder.key(REMAINS)):
        remains = Remains.model_validate_json(data)
    _clear_redis(folder.video_id, video, remains)


def sweep(remains: Remains) -> None:
    """Clean up a second time after a deletion, since a running worker may have stored more.

    Only the deletion marker and any unsent deletion webhook stay in storage.
    """
    delete_files(remains)
    folder = snapshots.folder(remains.video_id)
    hashes.remove(remains.video_id)
    cache.forget(remains.video_id)
    storage().delete(
        *(folder.key(file) for file in folder.files if file not in (DELETED, DELETION_WEBHOOK))
    )


def delete_files(remains: Remains) -> None:
    places = (layout.media_of(remains.play_key, private=private) for private in (False, True))
    storage().delete(*places, layout.home(remains.video_id))


def import_marks(key: str | None, digests: Mapping[str, str], external_id: str | None) -> list[str]:
    """The storage keys of the marker files that say "this imported video was deleted".

    A rerun of the bulk import skips a video that has a marker. One marker is named after the
    video's idempotency key, `key`. A video imported from a file gets a second marker, named after
    the file's fingerprint and the external id, which still matches if the file has been moved.
    """
    names = [key, "file" in digests and f"{digests['file']} {external_id}"] if digests else []
    return [layout.DELETED_IMPORTS + text.digest(name) for name in names if isinstance(name, str)]


def _last_known(folder: SnapshotFolder) -> Video | None:
    with suppress(NotFound, RedisError, StorageError):
        return videos.load(folder.video_id)
    content = snapshots.read(folder)
    return fields.video_in(upgrade.snapshot(content, copies_files=False)) if content else None


def _clear_storage(video: Video) -> Remains:
    """Delete the video from storage, and store what the later clean-up and webhook will need.

    The snapshots (saved copies of the video's Redis hash) are deleted last. Until `Remains` has
    been stored, they are the only record in storage of where the video's files are.
    """
    remains = Remains.of(video)
    delete_files(remains)
    folder = snapshots.folder(video.id)
    with suppress(StorageError):  # Delete the snapshots even if the disk is still full.
        storage().write(folder.key(REMAINS), remains.model_dump_json().encode())
        # Keep a rerun of a bulk import from recreating the video, unless it is being deleted only
        # because it failed and its retention period has ended.
        if not video.expiring:
            key = video.once.key if video.once else None
            for mark in import_marks(key, video.imported, video.external_id):
                storage().write(mark, b"")
        if message := events.deletion_message(video, time.time(), settings().webhook_url):
            storage().write(folder.key(DELETION_WEBHOOK), message.model_dump_json().encode())
    storage().delete(*(folder.key(file) for file in folder.files if file.endswith(".json")))
    return remains


def _clear_redis(video_id: str, video: Video | None, remains: Remains | None) -> None:
    hashes.remove(video_id, video)
    cache.forget(video_id)
    counts.forget(counts.of_video(video_id))
    if DELETION_WEBHOOK in snapshots.folder(video_id).files:
        redis().zadd(keys.DELETION_WEBHOOKS, {video_id: 0}, nx=True)
    if remains:
        timers.start_unless_sooner(keys.DELETED, remains.timer, LAST_SWEEP_SECONDS)
        for job in remains.remote_jobs:
            redis().zadd(keys.REMOTE_CANCELS, {indexes.remote_cancel(video_id, job): 0})
