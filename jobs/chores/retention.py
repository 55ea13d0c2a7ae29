"""Chores that back up changed video records to file storage, and delete what is not needed.

The timers (sorted sets in Redis) only say when to look at a video. Redis can be out of date, so
what may be deleted is confirmed against the copy of the video's record in file storage.
"""

from contextlib import suppress

from reelq.base.errors import NotFound
from reelq.durability import deletion, garbage, records
from reelq.durability.records import for_one_video
from reelq.ingest import uploads
from reelq.playback import tracks
from reelq.settings import settings
from reelq.state import cache, keys, timers
from reelq.state.connection import redis
from reelq.state.records import videos
from reelq.storage import storage
from reelq.workflow import changes

DAY = 24 * 3600


def deleted_videos() -> None:
    for timer in timers.take(keys.DELETED, again_in=30):
        with for_one_video(timer.split()[0]):
            deletion.sweep(deletion.Remains.from_timer(timer))
            timers.clear(keys.DELETED, timer)


def abandoned_uploads() -> None:
    for video_id in timers.take(keys.UNCLAIMED, again_in=30):
        with for_one_video(video_id):
            uploads.discard_unless_accepted(video_id)
            timers.clear(keys.UNCLAIMED, video_id)


def leftovers() -> None:
    """Drop expired entries for replaced outputs and unfinished uploads from videos' records.

    Once the record no longer lists an output or upload, garbage collection deletes its files.
    """
    for video_id in timers.take(keys.LEFTOVERS, again_in=30):
        with for_one_video(video_id):
            videos.change(video_id, changes.release_leftovers)


def expired_sources() -> None:
    """Mark a video's source file as expired `REELQ_KEEP_SOURCES_DAYS` days after encoding.

    Garbage collection then deletes the file.
    """
    if (days := settings().keep_sources_days) is None:
        return
    for video_id in timers.older_than(keys.FINISHED_WITH_SOURCE, days * DAY):
        with for_one_video(video_id):
            records.confirm(video_id)
            videos.change(
                video_id, lambda video, now: changes.expire_source(video, now - days * DAY)
            )


def expired_failures() -> None:
    if (days := settings().keep_failed_days) is None:
        return
    for video_id in timers.older_than(keys.FAILED_SINCE, days * DAY):
        with for_one_video(video_id):
            videos.change(video_id, lambda video, now: changes.expire(video, now - days * DAY))
            # Redis may have lost a retry of this video. `records.save` first restores the record
            # from its backup in file storage if the backup is newer. That would clear `expiring`,
            # so a retried video is not deleted.
            records.save(video_id)
            if videos.load(video_id).expiring:
                deletion.delete(video_id)


def idle_segments() -> None:
    """Delete the cached segments that no viewer has requested for `REELQ_KEEP_CACHE_DAYS` days."""
    for member in timers.older_than(keys.CACHED, settings().keep_cache_days * DAY):
        video_id, key = member.split()
        storage().delete(key)
        cache.remove(video_id, [key])


def changed_videos() -> None:
    _each_due(keys.UNSAVED, limit=200)


def released_files() -> None:
    _each_due(keys.GARBAGE, limit=200)


def backlog() -> None:
    """Back up the records and delete the unused files of a few videos in `keys.BACKLOG`.

    That sorted set is for videos that can wait, such as the whole library after an upgrade. Batches
    are small, so that encodes are not slowed.
    """
    _each_due(keys.BACKLOG, limit=20)


def _each_due(timer: str, limit: int) -> None:
    """For each video that is due, back up its record to file storage and delete its unused files.

    `timer` is the key of a Redis sorted set of video ids, scored by when each is due. A video that
    changes while it is being handled stays in the set, to be handled again.
    """
    for video_id in timers.take(timer, again_in=10, limit=limit):
        with for_one_video(video_id):
            asked = redis().zscore(timer, video_id)
            with suppress(NotFound):
                if not _save_and_collect(video_id, is_urgent=timer == keys.GARBAGE):
                    timers.start_unless_sooner(
                        timer, video_id, 1 if timer == keys.GARBAGE else videos.SAVE_EVERY
                    )
            timers.clear_unless_moved(timer, video_id, asked)


def _save_and_collect(video_id: str, *, is_urgent: bool) -> bool:
    """Back up the video's record to file storage, and delete the files that it no longer uses.

    Returns False if the call must be repeated, as when the record has changed in the meantime.
    Finding unused files means listing the video's files in storage. To do that only once, deleting
    waits until the video has no work left, unless `is_urgent`.
    """
    records.find(video_id)  # Restores the video from storage if Redis has lost it.
    video, commit = videos.load_with_commit(video_id)
    if tracks.index(video, commit):
        video, commit = videos.load_with_commit(video_id)
    if (video.is_at_rest or is_urgent) and not video.move:
        is_done = garbage.collect(video, commit)
    else:
        is_done = records.save(video_id) == commit
    return is_done and videos.load_with_commit(video_id)[1] == commit
