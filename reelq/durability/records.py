"""Keep a video's Redis hash in sync with its snapshots, the copies of the hash in storage.

The hash lists the names of the snapshots taken of it. If storage's latest snapshot is not in that
list, Redis has lost changes, and the hash is replaced by the snapshot.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from redis import RedisError

from reelq.base.errors import NotFound, Outage, Stale, StorageError, no_such_video
from reelq.durability import deletion, snapshots
from reelq.durability.snapshots import SnapshotFolder
from reelq.log import log
from reelq.migrations import upgrade
from reelq.state import keys, timers, trust
from reelq.state.connection import clock
from reelq.state.records import fields, hashes, lineage, videos
from reelq.state.records.fields import Fields
from reelq.state.records.lineage import FIRST_SNAPSHOT, Lineage
from reelq.state.search import listing
from reelq.storage import layout, storage
from reelq.workflow import attempts
from reelq.workflow.task import State
from reelq.workflow.video import Video

# Added to a video's change counter, `lock_version`, when an unfinished video is restored from
# storage. The counter may have passed the saved value before Redis lost its data. RQ jobs are
# identified by the counter's value, so reusing a value could let an outdated job run.
_VERSION_LEAP = 10_000
# The most files (one full snapshot of a video's hash, plus the later deltas) that storage keeps
# before a full snapshot is written again.
_LONGEST_CHAIN = 100
# Garbage collection is assumed to have run within this many seconds of a video's last change. A
# video restored from storage that changed more recently is scheduled for garbage collection again.
_COLLECTED_AFTER = 3600


def find(video_id: str) -> Video:
    """Load the video from Redis, first restoring it from storage if Redis has lost it.

    While Redis as a whole may be out of date, the video is always checked against storage first.
    """
    if trust.is_restored():
        with suppress(NotFound):
            return videos.load(video_id)
    confirm(video_id)
    return videos.load(video_id)


def find_for_good(video_id: str) -> Video:
    """Load a video. If it has finished, failed or been cancelled, first save it to storage.

    A Redis rollback then cannot undo an outcome that the caller has seen. The video's last job
    normally saves it, but may have been killed before it could.
    """
    video = find(video_id)
    if video.state.settled and video.is_at_rest and lineage.of(video_id).has_unsaved:
        with suppress(StorageError):
            save(video_id)
            return videos.load(video_id)
    return video


def find_many(video_ids: Sequence[str]) -> list[Video]:
    """Load videos whose ids come from an index. Restore evicted hashes, and skip deleted videos."""
    found = videos.load_many(video_ids)
    if len(found) == len(video_ids):
        return found
    for video_id in set(video_ids) - {video.id for video in found}:
        with suppress(NotFound):
            confirm(video_id)
    return videos.load_many(video_ids)


def change(
    video_id: str,
    decide: Callable[[Video, float], Video],
    *,
    more: Callable[[Video], Fields] = lambda video: {},
) -> Video:
    """Change the video in Redis, and save it to storage at once.

    A Redis rollback then cannot undo a change that was confirmed to a user. While storage is down
    the change is still made, and the scheduler saves it later.
    """
    with suppress(StorageError):
        confirm(video_id)
    video = videos.change(video_id, decide, more=more)
    with suppress(StorageError):
        save(video_id)
    # Check that the change is still in Redis. A lower `lock_version` means that Redis rolled back.
    # A far higher one means that the video was restored from storage, which adds `_VERSION_LEAP`.
    # In both cases the change may have been lost.
    if not 0 <= videos.load(video_id).lock_version - video.lock_version < _VERSION_LEAP / 2:
        raise Outage("unavailable", "Redis lost data during this request. Try again.")
    return video


def save(video_id: str) -> str:
    """Save the video's Redis hash to storage, and return the id of the last change it includes."""
    while True:
        folder, held = confirm(video_id)
        is_unbroken = held.ends_with(folder.latest)
        if is_unbroken and not held.has_unsaved:
            return held.commit
        # While the video is being processed, save only the changed fields, because a long video's
        # hash is large.
        goes_on = is_unbroken and len(folder.chain) < _LONGEST_CHAIN
        after = folder.latest if goes_on and not videos.load(video_id).is_at_rest else None
        if taken := lineage.take_snapshot(video_id, held, folder.latest, whole=not after):
            break
    snapshots.write(video_id, taken.name, taken.content, after=after)
    folder = snapshots.folder(video_id)
    if folder.is_deleted:
        deletion.finish(folder)
        raise no_such_video()
    snapshots.prune(folder)
    return taken.commit


def save_soon(video_id: str) -> None:
    """Have the scheduler save the video and remove the files that it does not use."""
    timers.start(keys.UNSAVED, video_id, 0)


def confirm(video_id: str) -> tuple[SnapshotFolder, Lineage]:
    """Restore the video's Redis hash from storage, if it is missing or lacks saved changes.

    If storage marks the video as deleted, finish the deletion and raise `NotFound`.
    """
    while True:
        # Read Redis before storage. If another process saves the video between the two reads, the
        # hash no longer matches `held`, so the restore below is refused and the loop runs again.
        held = _lineage(video_id)
        folder = snapshots.folder(video_id)
        if folder.is_deleted:
            deletion.finish(folder)
            raise no_such_video()
        if held and not _has_missed_changes(held, folder):
            return folder, held
        if not (content := snapshots.read(folder)):
            raise no_such_video()
        _restore(content, folder, held)


def _lineage(video_id: str) -> Lineage | None:
    try:
        return lineage.of(video_id)
    except NotFound:
        return None


def _has_missed_changes(held: Lineage, folder: SnapshotFolder) -> bool:
    if folder.latest:
        return not held.includes(folder.latest)
    return upgrade.has_missed_one_elsewhere(folder.video_id)


def _restore(stored_content: Fields, folder: SnapshotFolder, held: Lineage | None) -> None:
    content = upgrade.snapshot(stored_content)
    is_upgraded = content is not stored_content
    stored = video = fields.video_in(content)
    if not video.is_at_rest:
        video = _without_attempts(video)
    if video.once and (holder := _other_holder(video)):
        if holder.once == video.once and folder.latest == FIRST_SNAPSHOT:
            # While Redis had lost this video, the client repeated its create request with the same
            # idempotency key, and got a new video. This one is a duplicate, so delete it.
            storage().delete(layout.records(video.id), layout.home(video.id))
            return
        video = video.but(once=None)
    # The hash's `copies` field lists the names of the snapshots that it stems from. The next save
    # writes only a delta if the last of those names is storage's latest snapshot.
    names = [folder.latest]
    # A full snapshot is needed if the hash was rebuilt from deltas (of which one may be missing) or
    # converted from an older format. Appending a name that storage lacks forces one.
    if len(folder.chain) > 1 or is_upgraded:
        names.append(lineage.name_after(folder.latest))
    is_done = hashes.put(
        content | fields.of_video(video),
        copies=" ".join(filter(None, names)),
        replacing=held.copies if held else None,
        unsaved=fields.OF_THE_RECORD if video != stored else (),
    )
    if not is_done:
        return
    log.info("restored from storage", video=video.id)
    if video.changed_at > clock() - _COLLECTED_AFTER:
        save_soon(video.id)
    # Schedule a low-priority save and garbage collection. That stores a converted video in the new
    # format, and rebuilds Redis's list of cached segments, which may have been lost too.
    elif is_upgraded or video.is_partly_made:
        timers.start(keys.BACKLOG, video.id, 0)


def _without_attempts(video: Video) -> Video:
    """Reset the queued and running steps of a video that is being restored from storage.

    Redis has lost track of their jobs, so they must be queued again. Finished steps stay finished.
    """
    for workflow in video.workflows:
        state = workflow.state if workflow.state.settled else State.PENDING
        video = attempts.take_back_steps(video, workflow.but(state=state))
    return video.but(
        lock_version=video.lock_version + _VERSION_LEAP,
        admitted=False,
        state=video.state if video.state.settled else State.PENDING,
    )


def _other_holder(video: Video) -> Video | None:
    """Another video that now holds this video's idempotency key, unless it has been deleted."""
    assert video.once
    holder_id = listing.id_for_once(video.once.key)
    if not holder_id or holder_id == video.id:
        return None
    try:
        confirm(holder_id)
        return videos.load(holder_id)
    except NotFound:
        hashes.release_key(video.once.key, holder_id)
        return None


@contextmanager
def for_one_video(video_id: str) -> Iterator[None]:
    """Log and swallow an error about one video, so that a periodic task goes on to the next.

    Redis errors still propagate.
    """
    try:
        yield
    except (NotFound, Stale):
        pass
    except RedisError:
        raise
    except StorageError as error:
        log.warning("storage failed", video=video_id, error=str(error))
    except Exception:
        log.exception("chore failed", video=video_id)
