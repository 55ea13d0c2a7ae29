"""Learn cheaply whether a video's record has changed, from the name of its latest commit."""

import gevent
from cachetools.func import ttl_cache
from redis import RedisError

from reelq.state import keys, trust, videos
from reelq.state.connection import redis
from reelq.workflow.video import Video

_TRUST_SECONDS = 1  # For this long, a Redis that has come back with older data may go unnoticed.
_wanted: set[str] = set()
_next_lookup: "gevent.Greenlet[[], dict[str, str | None]] | None" = None


def commit_of(video: Video) -> str | None:
    """The commit that wrote this record, or None if another has followed it."""
    latest, commit = videos.load_with_commit(video.id)
    return commit if latest == video else None


def latest_commit(video_id: str) -> str | None:
    """None means that the video is gone, or that Redis is away or cannot be believed.

    Requests that arrive in one turn of the event loop share one round trip. It begins after they
    have all arrived, so none gets an answer from before it asked.
    """
    global _next_lookup
    _wanted.add(video_id)
    if _next_lookup is None:
        _next_lookup = gevent.spawn(_look_up)
    return _next_lookup.get().get(video_id)


def _look_up() -> dict[str, str | None]:
    global _next_lookup
    video_ids, _next_lookup = list(_wanted), None
    _wanted.clear()
    pipe = redis().pipeline(transaction=False)
    for video_id in video_ids:
        pipe.hget(keys.video(video_id), "commit")
    try:
        return dict(zip(video_ids, pipe.execute(), strict=True)) if _is_trusted() else {}
    except RedisError:
        return {}


@ttl_cache(ttl=_TRUST_SECONDS)
def _is_trusted() -> bool:
    return trust.is_restored()
