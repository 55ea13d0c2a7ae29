"""Cached and batched Redis lookups for playback requests.

These requests are very frequent, and must keep working while Redis is down.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import gevent
from cachetools import LRUCache
from cachetools.func import ttl_cache
from redis import RedisError

from reelq.base.errors import Outage, StorageError
from reelq.state import keys, trust
from reelq.state.connection import redis
from reelq.state.records import videos
from reelq.workflow.video import Video

T = TypeVar("T")
Item = TypeVar("Item")
FRESH_SECONDS = 0.5
# How many seconds a request waits for a cached lookup to be refreshed. After that, the request uses
# the stale value.
_PATIENCE = 0.5


@dataclass
class _Entry(Generic[T]):
    asked_at: float = -math.inf
    lookup: "gevent.Greenlet[..., None] | None" = None
    answers: tuple[T, ...] = ()  # The latest result, or empty if no lookup has succeeded yet.


class Recent(Generic[T]):
    """Caches a lookup for `FRESH_SECONDS`, and serves the stale value if a refresh fails or lags.

    If no lookup of the key has succeeded yet, a call raises `Outage`, or returns None if the
    caller passes `can_do_without`.
    """

    def __init__(self, look_up: Callable[[str], T]) -> None:
        self._look_up = look_up
        self._entries: LRUCache[str, _Entry[T]] = LRUCache(20_000)

    def __call__(self, key: str, *, can_do_without: bool = False) -> T | None:
        entry, now = self._entries.setdefault(key, _Entry()), time.monotonic()
        if not entry.lookup and now - entry.asked_at > FRESH_SECONDS:
            entry.asked_at, entry.lookup = now, gevent.spawn(self._renew, key, entry)
        if entry.lookup:
            may_go_on = entry.answers or can_do_without
            entry.lookup.join(max(0, entry.asked_at + _PATIENCE - now) if may_go_on else None)
        if not (entry.answers or can_do_without):
            raise Outage("unavailable", "Redis is not answering. Try again shortly.")
        return entry.answers[0] if entry.answers else None

    def _renew(self, key: str, entry: _Entry[T]) -> None:
        with suppress(RedisError, StorageError):
            entry.answers = (self._look_up(key),)


class Batched(Generic[Item, T]):
    """Combine the calls that concurrent requests make in one turn of gevent's event loop.

    Each call passes one item. The function `work` runs once with the list of all these items, and
    every caller gets the same result, so the requests share one round trip to Redis. `work` starts
    only after the last call in the batch, so no request gets data that was read before its call.
    """

    def __init__(self, work: Callable[[list[Item]], T]) -> None:
        self._work = work
        self._items: list[Item] = []
        self._next: gevent.Greenlet[[], T] | None = None

    def __call__(self, item: Item) -> T:
        self._items.append(item)
        if self._next is None:
            self._next = gevent.spawn(self._run)
        return self._next.get()

    def _run(self) -> T:
        items, self._items, self._next = self._items, [], None
        return self._work(items)


# How many seconds to cache the check that Redis's data is complete and current. If Redis goes back
# to older data, as after a failover, playback may not notice for this long.
_TRUST_SECONDS = 1


def commit_of(video: Video) -> str | None:
    """The id of the last change to the video's record in Redis, for validating cache entries.

    None if the record no longer equals `video`, so that nothing made from `video` is cached.
    """
    latest, commit = videos.load_with_commit(video.id)
    return commit if latest == video else None


def latest_commit(video_id: str) -> str | None:
    """The id of the last change to the video's record in Redis.

    None if the video is gone, Redis is down, or Redis's data has yet to be restored from storage.
    """
    return _latest_commits(video_id).get(video_id)


@Batched
def _latest_commits(wanted: list[str]) -> dict[str, str | None]:
    video_ids = list(set(wanted))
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
