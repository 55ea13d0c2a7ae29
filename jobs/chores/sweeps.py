"""Remove files. Each sweep acts on a record that they may go, never on a record's absence."""

from contextlib import suppress

from reelq.base.errors import NotFound, Stale
from reelq.service import actions, recovery
from reelq.settings import settings
from reelq.state import keys, timers, videos
from reelq.state.connection import redis
from reelq.storage import layout, storage
from reelq.workflow.video import State, Video

DAY = 24 * 3600


def deleted_videos() -> None:
    for tombstone in timers.take(keys.DELETED, again_in=30):
        video_id, play_key, private = tombstone.split()
        storage().delete(layout.home(video_id), layout.media_of(play_key, private=private == "1"))
        timers.clear(keys.DELETED, tombstone)


def abandoned_uploads() -> None:
    for video_id in timers.take(keys.UNCLAIMED, again_in=30):
        if not (redis().exists(keys.video(video_id)) or recovery.restore(video_id)):
            storage().delete(layout.home(video_id))
        timers.clear(keys.UNCLAIMED, video_id)


def expired() -> None:
    if (days := settings().keep_failed_days) is not None:
        for video_id in timers.older_than(keys.FAILED_SINCE, days * DAY):
            with suppress(NotFound):
                actions.delete(video_id)
    if (days := settings().keep_sources_days) is not None:
        for video_id in timers.older_than(keys.FINISHED_WITH_SOURCE, days * DAY):
            with suppress(NotFound, Stale):
                videos.change(video_id, _without_source)


def _without_source(video: Video, _: float) -> Video:
    """The file goes when the video is next tidied."""
    if video.state is not State.FINISHED:
        raise Stale
    return video.but(source=None, source_expired=True)
