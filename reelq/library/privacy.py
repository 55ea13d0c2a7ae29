"""Move a video's files between `media/`, which a CDN may reach, and `private/`.

This follows a change in the video's privacy. The files are copied, the video's record is pointed at
the copies, and the old files are deleted. Every stage is safe to repeat, and the video plays
throughout.
"""

from collections.abc import Iterator
from contextlib import suppress

from reelq.base.errors import NotFound, Stale, StorageError
from reelq.durability import records
from reelq.log import log
from reelq.state import keys, timers
from reelq.state.records import videos
from reelq.storage import layout, storage
from reelq.storage.base import DRAFT_SUFFIX
from reelq.workflow import changes
from reelq.workflow.video import Video

_BATCH = 200
# A scheduler that is moving a video's files between public and private storage restarts a timer
# before each batch of files. If the timer reaches this many seconds, another scheduler takes over.
_TURN_SECONDS = 20


def move_due() -> None:
    while taken := timers.take(keys.MOVING, again_in=_TURN_SECONDS, limit=1):
        try:
            with suppress(NotFound):
                _move(*taken)
        except Stale:  # The video's privacy changed again during the move.
            timers.start(keys.MOVING, taken[0], 0)
        except StorageError as error:
            log.warning("files not moved yet", video=taken[0], error=str(error))
            _note_failure(taken[0], error)
            timers.start(keys.MOVING, taken[0], 5)


def _note_failure(video_id: str, error: StorageError) -> None:
    """Record the storage error that is holding up the move of a video's files.

    The video's warnings and the Status page show the error until the move succeeds.
    """

    def decide(video: Video, _: float) -> Video:
        if not video.move or video.move.error == error.strerror:
            raise Stale
        return video.but(move=video.move.but(error=error.strerror))

    with suppress(NotFound, Stale):
        videos.change(video_id, decide)


def _move(video_id: str) -> None:
    video = _as_stored(video_id)
    if video.move and video.move.stage == "copying":
        _copy(video, layout.media(video), layout.other_media(video))
        videos.change(video_id, lambda latest, now: changes.switch_place(_same(latest, video), now))
        video = _as_stored(video_id)
    if not video.move:
        timers.clear(keys.MOVING, video_id)
        return
    if video.move.stage != "clearing":
        raise Stale
    old = layout.other_media(video)
    # Copy again: workers may have written more files to the old folder between the first copy and
    # the switch to the new folder.
    _copy(video, old, layout.media(video))
    for batch in _batches(video, list(storage().keys(old))):
        storage().delete(*batch)
    storage().delete(old)
    videos.change(video_id, lambda latest, _: _same(latest, video).but(move=None))
    # Garbage collection skipped this video while its files were moving, so schedule it now.
    timers.start(keys.GARBAGE, video_id, 0)


def _as_stored(video_id: str) -> Video:
    """Back up the video's Redis record to storage, and return the video.

    Call this before deleting the video's old media folder. Redis may later be restored from the
    backup, so the backup must already point to the new folder.
    """
    video = records.find(video_id)
    records.save(video_id)
    return _same(videos.load(video_id), video)


def _same(latest: Video, video: Video) -> Video:
    if (latest.private, latest.move and latest.move.stage) != (
        video.private,
        video.move and video.move.stage,
    ):
        raise Stale
    return latest


def _copy(video: Video, old: str, new: str) -> None:
    there = {key.removeprefix(new) for key in storage().keys(new)}
    paths = (key.removeprefix(old) for key in storage().keys(old))
    missing = [path for path in paths if path not in there and not path.endswith(DRAFT_SUFFIX)]
    for batch in _batches(video, missing):
        storage().copy({old + path: new + path for path in batch})


def _batches(video: Video, items: list[str]) -> Iterator[list[str]]:
    for at in range(0, len(items), _BATCH):
        _same(videos.load(video.id), video)
        timers.start(keys.MOVING, video.id, _TURN_SECONDS)
        yield items[at : at + _BATCH]
