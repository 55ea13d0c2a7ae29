"""Helpers for the jobs that make and cache a segment or image when a viewer requests it.

Those jobs run outside the video's pipeline of encoding steps.
"""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from redis import RedisError
from rq import get_current_job

from jobs.runtime.runner import StepFailed, as_fault
from jobs.runtime.signals import HEARTBEAT_SECONDS, Signals
from reelq.base.errors import BadInput, Interrupted, Later, Stale
from reelq.durability import garbage
from reelq.log import log
from reelq.media import process
from reelq.playback.viewing import CLAIM_MS
from reelq.state import cache
from reelq.state.connection import redis
from reelq.state.queue import queues
from reelq.storage import storage

_CLAIM = """
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
return redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) and 1
"""


def serve(work: Callable[[], None], niceness: int = 0) -> None:
    """Run `work`, which makes a segment or image for a viewer. Stop on a signal, and log failures.

    Its subprocesses get the Unix `niceness` if the RQ job came from one of the queues for viewers'
    requests, and 19 (the lowest priority) otherwise.
    """
    job = get_current_job()
    process.set_niceness(niceness if job and job.origin in queues.FOR_VIEWERS else 19)
    try:
        with Signals().raising(), suppress(Stale, Later):
            work()
    except (BadInput, Interrupted):  # The video has gone, or the worker is stopping.
        return
    except Exception as error:
        fault = as_fault(error)
        log.warning("not made for a viewer", code=fault.code, message=fault.message)
        raise StepFailed(f"{fault.code}: {fault.message}") from None


@contextmanager
def claimed(claims: Sequence[str], job: str) -> Iterator[int]:
    """Lock the Redis keys in `claims` in order, stopping at the first that another job holds.

    Yields how many were locked. Each key stands for one segment or image. While it is locked,
    viewers' requests enqueue no second job to make that segment or image.
    """

    def claim(key: str) -> bool:
        return bool(redis().eval(_CLAIM, 1, key, job, CLAIM_MS))

    def renew() -> None:
        while not over.wait(HEARTBEAT_SECONDS):
            with suppress(RedisError):
                list(map(claim, held))

    held, over = list(itertools.takewhile(claim, claims)), threading.Event()
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield len(held)
    finally:
        over.set()
    # Reached only on success. After a failure the locks are left to expire, which delays a retry.
    for key in held:
        redis().delete(key)


def is_stored(video_id: str, key: str) -> bool:
    """Whether the cached file is in storage. If so, also add it to Redis's index of cached files.

    The index may lack the file because Redis lost data, or because a change of privacy moved the
    video's files to other storage keys.
    """
    with suppress(FileNotFoundError):
        cache.add(video_id, key, storage().size(key))
        return True
    return False


def store(video_id: str, key: str, file: Path) -> None:
    """Cache a file. Raises `Stale` if the video was deleted, trimmed or made private meanwhile."""
    size = file.stat().st_size
    storage().put({key: file})
    cache.add(video_id, key, size)
    if not garbage.keeps_cached(video_id, key):
        storage().delete(key)
        cache.remove(video_id, [key])
        raise Stale
