"""Remove files. Redis only says when to look; what may go is settled with storage."""

from contextlib import suppress

from reelq.base.errors import NotFound, Stale, StorageError
from reelq.durability import deletion, garbage, records
from reelq.ingest import uploads
from reelq.log import log
from reelq.settings import settings
from reelq.state import keys, timers
from reelq.state.records import videos
from reelq.workflow import changes

DAY = 24 * 3600


def deleted_videos() -> None:
    for timer in timers.take(keys.DELETED, again_in=30):
        deletion.sweep(deletion.Remains.from_timer(timer))
        timers.clear(keys.DELETED, timer)


def abandoned_uploads() -> None:
    for video_id in timers.take(keys.UNCLAIMED, again_in=30):
        uploads.discard_unless_accepted(video_id)
        timers.clear(keys.UNCLAIMED, video_id)


def leftovers() -> None:
    """The files go when the video is next tidied."""
    for video_id in timers.take(keys.LEFTOVERS, again_in=30):
        with suppress(NotFound):
            videos.change(video_id, changes.release_leftovers)


def expired_sources() -> None:
    """The file goes when the video is next tidied."""
    if (days := settings().keep_sources_days) is None:
        return
    for video_id in timers.older_than(keys.FINISHED_WITH_SOURCE, days * DAY):
        with suppress(NotFound, Stale):
            records.confirm(video_id)
            videos.change(
                video_id, lambda video, now: changes.expire_source(video, now - days * DAY)
            )


def expired_failures() -> None:
    if (days := settings().keep_failed_days) is None:
        return
    for video_id in timers.older_than(keys.FAILED_SINCE, days * DAY):
        with suppress(NotFound, Stale):
            videos.change(video_id, lambda video, now: changes.expire(video, now - days * DAY))
            records.save(video_id)  # If storage knows of a retry, its record takes over here.
            if videos.load(video_id).expiring:
                deletion.delete(video_id)


UPGRADES_AT_ONCE = 20


def changed_videos() -> None:
    _each_due(keys.UNSAVED, limit=200)


def format_1_videos() -> None:
    """A few at a time, so that upgrading a large library leaves the machine to its real work."""
    _each_due(keys.UPGRADING, limit=UPGRADES_AT_ONCE)


def _each_due(timer: str, limit: int) -> None:
    """One video whose files cannot be read or written must not keep the others unsaved."""
    for video_id in timers.take(timer, again_in=10, limit=limit):
        try:
            garbage.save_and_tidy(timer, video_id)
        except (StorageError, ValueError, KeyError) as error:
            log.warning("not saved yet", video=video_id, error=str(error))
