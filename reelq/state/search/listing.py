"""Find videos. Ids sort by age, so an id is also a cursor."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from reelq.base.errors import no_such_video
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.records import videos
from reelq.state.search.names import Search
from reelq.workflow.task import State
from reelq.workflow.video import Video

MOST_COUNTED = 1000
Loader = Callable[[Sequence[str]], list[Video]]


def _newest(key: str, cursor: str | None, count: int) -> Iterator[str]:
    while ids := redis().zrevrangebylex(key, f"({cursor}" if cursor else "+", "-", 0, count):
        yield from ids
        cursor = ids[-1]


def _named_in(text: str) -> str | None:
    """The video whose id, or one of whose addresses, has been pasted."""
    if not (found := re.search(r"\b([0-9a-f]{20}|[0-9a-f]{32})\b", text.lower())):
        return None
    is_id = redis().zscore(keys.ALL, found[0]) is not None
    return found[0] if is_id else id_for_play_key(found[0])


def _loaded(load: Loader, ids: Iterator[str], count: int) -> Iterator[Video]:
    while batch := list(itertools.islice(ids, count)):
        yield from load(batch)


def page(
    load: Loader,
    *,
    limit: int,
    cursor: str | None = None,
    state: State | None = None,
    external_id: str | None = None,
    search: str | None = None,
) -> tuple[list[Video], str | None]:
    """Newest first, with the next page's cursor."""
    named = _named_in(search) if search else None
    wanted = Search(search) if search and not named else None
    if named:
        ids = iter([named] if not cursor or named < cursor else [])
    elif external_id is not None:
        ids = _newest(keys.with_external_id(external_id), cursor, limit + 1)
    elif wanted:
        ids = wanted.ids(cursor, state)
    else:
        ids = _newest(keys.in_state(state) if state else keys.ALL, cursor, limit + 1)

    def fits(video: Video) -> bool:
        is_chosen = state in (None, video.state) and external_id in (None, video.external_id)
        return is_chosen and (not wanted or wanted.fits(video) or wanted.is_said_in(video))

    found = list(itertools.islice(filter(fits, _loaded(load, ids, limit + 1)), limit + 1))
    return found[:limit], found[limit - 1].id if len(found) > limit else None


def total(state: State | None, external_id: str | None, search: str | None) -> int | None:
    """How many videos all pages hold. None for a search that finds more than `MOST_COUNTED`."""
    within = keys.in_state(state) if state else keys.ALL
    if not search and external_id is None:
        return int(redis().zcard(within))
    if not search:
        return len(redis().zinter([keys.with_external_id(external_id or ""), within]))
    if external_id is not None or _named_in(search):
        found, _ = page(
            videos.load_many,
            limit=MOST_COUNTED,
            state=state,
            external_id=external_id,
            search=search,
        )
        count = len(found)
    else:
        count = len(list(itertools.islice(Search(search).ids(None, state), MOST_COUNTED + 1)))
    return count if count <= MOST_COUNTED else None


def retrying(limit: int) -> list[str]:
    """Videos that wait to be tried again, the next one first."""
    return list(redis().zrange(keys.RETRYING, 0, limit - 1))


def with_failures() -> list[str]:
    """Videos that have failed, or whose revision or one of whose profiles has. Newest first."""
    lists = [keys.in_state(State.FAILED), keys.REVISION_FAILED, keys.PROFILE_FAILED]
    return sorted(redis().zunion(lists), reverse=True)


def with_failing_moves() -> list[str]:
    return list(redis().zrevrange(keys.MOVE_FAILED, 0, -1))


def id_for_play_key(play_key: str) -> str | None:
    found: str | None = redis().hget(keys.PLAY_KEYS, play_key)
    return found


def id_for_once(key: str) -> str | None:
    found: str | None = redis().hget(keys.ONCE, key)
    return found


def ids_for_once(once_keys: Sequence[str]) -> list[str | None]:
    return list(redis().hmget(keys.ONCE, once_keys)) if once_keys else []


def next_number(step: int) -> int:
    """The counter also remembers deleted videos, but it may have been evicted."""
    for _, highest in redis().zrange(keys.NUMBERS, -1, -1, withscores=True):
        redis().zadd(keys.COUNTERS, {"number": highest}, gt=True)
    return int(redis().zincrby(keys.COUNTERS, step, "number"))


def id_for_number(number: int) -> str:
    for video_id in redis().zrangebyscore(keys.NUMBERS, number, number):
        return str(video_id)
    raise no_such_video()


def numbered(load: Loader, skipping: int = 0) -> Iterator[Video]:
    """Newest first."""
    while ids := redis().zrevrange(keys.NUMBERS, skipping, skipping + 49):
        yield from load(ids)
        skipping += len(ids)


def ids_imported_from(fingerprint: str) -> list[str]:
    entries = redis().zrangebylex(keys.IMPORTED, f"[{fingerprint} ", f"({fingerprint}!")
    return [entry.split()[1] for entry in entries]


def count_by_outcome(video_ids: Sequence[str]) -> Counter[str]:
    """How many are to do, failed, cancelled or finished. The first list that has a video counts."""
    lists = {keys.REVISING: "to do", keys.REVISION_FAILED: "failed"}
    lists |= {keys.in_state(s): s.value if s.settled else "to do" for s in State}
    counts: Counter[str] = Counter()
    for at in range(0, len(video_ids), 2000):
        pipe = redis().pipeline()
        for key in lists:
            pipe.zmscore(key, video_ids[at : at + 2000])
        for scores in zip(*pipe.execute(), strict=True):
            found = (
                o for o, score in zip(lists.values(), scores, strict=True) if score is not None
            )
            counts[next(found, "deleted")] += 1
    return counts


def every(load: Loader, **filters: Any) -> Iterator[Video]:
    """Newest first."""
    found, cursor = page(load, limit=100, **filters)
    yield from found
    while cursor:
        found, cursor = page(load, limit=100, cursor=cursor, **filters)
        yield from found
