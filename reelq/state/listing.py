"""Find videos. Ids sort by age, so an id is also a cursor."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from reelq.base.errors import no_such_video
from reelq.state import indexes, keys
from reelq.state.connection import redis
from reelq.workflow.video import State, Video

# A word in more videos than this is found sooner by looking through the newest ones.
COMMON = 20_000
Loader = Callable[[Sequence[str]], list[Video]]


def _newest(key: str, cursor: str | None, count: int) -> Iterator[list[str]]:
    while ids := redis().zrevrangebylex(key, f"({cursor}" if cursor else "+", "-", 0, count):
        yield ids
        cursor = ids[-1]


def _candidates(
    cursor: str | None, count: int, state: State | None, external_id: str | None, words: list[str]
) -> Iterator[list[str]]:
    """Ids from the narrowest index, newest first, `count` at a time."""
    if external_id is not None:
        return _newest(keys.with_external_id(external_id), cursor, count)
    spans = [(keys.WORDS, f"[{word}", f"[{word}\U0010ffff") for word in words]
    if rare := [(size, span) for span in spans if (size := redis().zlexcount(*span)) <= COMMON]:
        found = {entry.split()[1] for entry in redis().zrangebylex(*min(rare)[1])}
        ids = sorted((each for each in found if not cursor or each < cursor), reverse=True)
        return (ids[at : at + count] for at in range(0, len(ids), count))
    return _newest(keys.in_state(state) if state else keys.ALL, cursor, count)


def page(
    load: Loader,
    *,
    limit: int,
    cursor: str | None = None,
    state: State | None = None,
    external_id: str | None = None,
    search: str | None = None,
) -> tuple[list[Video], str | None]:
    """Newest first, with the next page's cursor. Each searched word must begin one of a video's."""
    words = indexes.words(search or "")
    if search and not words:
        return [], None

    def fits(video: Video) -> bool:
        held = indexes.words_of(video)
        has_words = all(any(own.startswith(word) for own in held) for word in words)
        return has_words and state in (None, video.state)

    batches = map(load, _candidates(cursor, limit + 1, state, external_id, words))
    found = list(itertools.islice(filter(fits, itertools.chain.from_iterable(batches)), limit + 1))
    return found[:limit], found[limit - 1].id if len(found) > limit else None


def ids_in(state: State) -> list[str]:
    return list(redis().zrange(keys.in_state(state), 0, -1))


def id_for_play_key(play_key: str) -> str | None:
    found: str | None = redis().hget(keys.PLAY_KEYS, play_key)
    return found


def id_for_once(key: str) -> str | None:
    found: str | None = redis().hget(keys.ONCE, key)
    return found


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
