"""Compare all of Redis with storage, after Redis may have lost data or rolled back."""

import itertools
import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from redis import RedisError

from reelq.auth import tokens
from reelq.base.errors import NotFound, Outage, StorageError
from reelq.durability import deployment, records, snapshots
from reelq.durability.snapshots import DELETED, SnapshotFolder
from reelq.log import log
from reelq.migrations import upgrade
from reelq.settings import settings
from reelq.state import keys, timers, trust, usage
from reelq.state.connection import clock, redis
from reelq.state.records import hashes
from reelq.storage import layout, storage

T = TypeVar("T")
# A lock allows only one restore at a time. It expires after this many seconds unless it is renewed,
# so that another process can start over if the restoring process dies.
_TURN_SECONDS = 5
_BATCH = 1000
_AT_ONCE = 4  # How many videos a restore reads from storage concurrently.


def require_restored(patience: float = 3) -> None:
    """Wait up to `patience` seconds for Redis to be restored, or raise `Outage`.

    Call this before trusting that something is absent from Redis, as in a list or a failed lookup.
    """
    deadline = time.monotonic() + patience
    helper = None
    while not trust.is_restored():
        if time.monotonic() > deadline:
            raise Outage("restoring", "Videos are being restored from storage.", retry_after=5)
        if patience == math.inf:
            restore_if_needed()
        # The scheduler normally runs the restore. Try from this process too, in case the scheduler
        # is down.
        elif not (helper and helper.is_alive()):
            helper = threading.Thread(target=_restore_quietly, daemon=True)
            helper.start()
        time.sleep(0.02)


def _restore_quietly() -> None:
    with suppress(RedisError, StorageError):
        restore_if_needed()


def restore_if_needed() -> None:
    if trust.is_restored() or not timers.my_turn("restore", _TURN_SECONDS):
        return
    try:
        deployment.require_pair()
        restore = trust.begin_restore()
        tokens.restore()
        for folders in _batches(storage().folders(layout.OWNERS), _BATCH):
            usage.note_owners(list(map(layout.owner_in, folders)))
        upgrade.start()
        with ThreadPool(_AT_ONCE) as pool:
            ids = _ids_to_confirm(mends_indexes=restore.mends_indexes)
            for batch in _batches(ids, 20 * _AT_ONCE):
                pool.starmap(_confirm, [(each, restore.mends_indexes) for each in batch])
        # Schedule garbage collection for the videos whose segments are encoded on demand. It
        # rebuilds Redis's list of their cached segments from the files in storage.
        redis().zunionstore(keys.BACKLOG, [keys.BACKLOG, keys.PARTLY_MADE])
        trust.finish_restore(restore)
    finally:
        redis().delete(keys.turn("restore"))


def _batches(items: Iterator[T], size: int) -> Iterator[list[T]]:
    """Yield lists of `size` items, and renew the restore lock before each."""
    while batch := list(itertools.islice(items, size)):
        redis().expire(keys.turn("restore"), _TURN_SECONDS)
        yield batch


def _ids_to_confirm(*, mends_indexes: bool) -> Iterator[str]:
    """The ids of the videos whose state in Redis may differ from the state saved in storage.

    For most videos, the file names in a storage listing show that Redis is up to date, so a restart
    with a large library reads almost no files.
    """
    seen = set()
    for folders in _batches(snapshots.all_folders(), _BATCH):
        pipe = redis().pipeline(transaction=False)
        for folder in folders:
            pipe.hget(keys.video(folder.video_id), "copies").zscore(keys.ALL, folder.video_id)
        replies = pipe.execute()
        for folder, held, listed in zip(folders, replies[::2], replies[1::2], strict=True):
            seen.add(folder.video_id)
            if _differs(folder, held, is_listed=listed is not None) or (mends_indexes and held):
                yield folder.video_id
    others = (name for name in storage().folders(layout.VIDEOS) if name not in seen)
    for ids in _batches(others, _BATCH):  # Videos without a snapshot, such as unfinished uploads.
        pipe = redis().pipeline(transaction=False)
        for video_id in ids:
            pipe.exists(keys.video(video_id))
        is_held = dict(zip(ids, pipe.execute(), strict=True))
        yield from (video_id for video_id in ids if mends_indexes or not is_held[video_id])


def _differs(folder: SnapshotFolder, held_copies: str | None, *, is_listed: bool) -> bool:
    if folder.is_deleted:
        return is_listed or held_copies is not None or folder.files != [DELETED]
    return folder.latest not in (held_copies or "").split()


def _confirm(video_id: str, mends_indexes: bool) -> None:
    try:
        records.confirm(video_id)
        if mends_indexes:
            hashes.mend_indexes(video_id)
    except NotFound:
        # No video has this id, so its files are those of an unfinished upload. Schedule their
        # deletion, in case the upload is never completed.
        until = clock() + settings().keep_uploads_hours * 3600
        if not snapshots.folder(video_id).is_deleted:
            redis().zadd(keys.UNCLAIMED, {video_id: until}, nx=True)
    except (ValueError, KeyError):
        log.error("not restored: the video's snapshot in storage cannot be read", video=video_id)
