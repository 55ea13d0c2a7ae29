"""Answers from Redis for requests that are too many to each ask it, and must do without it."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import gevent
from cachetools import LRUCache
from redis import RedisError

from reelq.base.errors import Outage, StorageError

T = TypeVar("T")
FRESH_SECONDS = 0.5
_PATIENCE = 0.5  # Seconds after which the last answer serves, while the new one is still awaited.


@dataclass
class _Entry(Generic[T]):
    asked_at: float = -math.inf
    lookup: "gevent.Greenlet[..., None] | None" = None
    answers: tuple[T, ...] = ()  # The last one, if there has been any.


class Recent(Generic[T]):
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
