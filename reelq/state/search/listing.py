"""Look up videos by an identifier, such as an idempotency key, or by their outcome, such as failed.

`selection.py` lists videos by filters, a page at a time.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from reelq.base.errors import no_such_video
from reelq.state import keys
from reelq.state.connection import redis
from reelq.workflow.task import State
from reelq.workflow.video import Video

Loader = Callable[[Sequence[str]], list[Video]]


def retrying(limit: int) -> list[str]:
    """The ids of the videos that wait for a retry, the soonest first."""
    return list(redis().zrange(keys.RETRYING, 0, limit - 1))


def with_failures(owner: str | None = None) -> list[str]:
    """The ids of the videos with any failure, newest first.

    That is a failure of the video itself, of one encoding profile, or of a later trim, replacement
    or re-encode.
    """
    lists = [keys.in_state(State.FAILED), keys.REVISION_FAILED, keys.PROFILE_FAILED]
    found = (each for key in lists for each in redis().zinter([key, keys.listed(owner)]))
    return sorted(set(found), reverse=True)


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
    """Allocate a job number for the Zencoder-compatible API.

    Job numbers are `step` apart, because the numbers in between identify each job's outputs. They
    come from a counter, so that a deleted video's number is not reused. Redis may have evicted the
    counter, so it is first raised to the highest number of any existing video.
    """
    for _, highest in redis().zrange(keys.numbers(None), -1, -1, withscores=True):
        redis().zadd(keys.COUNTERS, {"number": highest}, gt=True)
    return int(redis().zincrby(keys.COUNTERS, step, "number"))


def id_for_number(number: int) -> str:
    for video_id in redis().zrangebyscore(keys.numbers(None), number, number):
        return str(video_id)
    raise no_such_video()


def numbered(load: Loader, owner: str | None, skipping: int = 0) -> Iterator[Video]:
    """The videos that have a Zencoder job number, newest first."""
    while ids := redis().zrevrange(keys.numbers(owner), skipping, skipping + 49):
        yield from load(ids)
        skipping += len(ids)


def ids_imported_from(fingerprint: str) -> list[str]:
    entries = redis().zrangebylex(keys.IMPORTED, f"[{fingerprint} ", f"({fingerprint}!")
    return [entry.split()[1] for entry in entries]


def count_by_outcome(video_ids: Sequence[str]) -> Counter[str]:
    """Count the videos by outcome: "to do", "failed", "cancelled", "finished" or "deleted".

    Whatever its own state, a video counts as "to do" while a trim, replacement or re-encode is in
    progress, and as "failed" if one of those has failed.
    """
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
