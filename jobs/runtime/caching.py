"""What the jobs for viewers share. They write to the cache, and are no steps of any workflow."""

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
    """`niceness` applies unless the job has been sent to take turns with background work."""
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
    """Hold these keys, up to one that another job has, and give how many that is.

    What a job has claimed gets no second job.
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
    # After a failure the claims stay until they expire, which spaces the tries.
    for key in held:
        redis().delete(key)


def is_stored(video_id: str, key: str) -> bool:
    """Redis may have lost the cache's index, or the files have moved. This indexes one again."""
    with suppress(FileNotFoundError):
        cache.add(video_id, key, storage().size(key))
        return True
    return False


def store(video_id: str, key: str, file: Path) -> None:
    """Raises `Stale` if the video has been deleted, trimmed or made private meanwhile."""
    size = file.stat().st_size
    storage().put({key: file})
    cache.add(video_id, key, size)
    if not garbage.keeps_cached(video_id, key):
        storage().delete(key)
        cache.remove(video_id, [key])
        raise Stale
