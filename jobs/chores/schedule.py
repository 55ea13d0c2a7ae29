"""Run rq-scheduler and the chores. Each has a thread, so none waits for a worker or another."""

import signal
import sys
import threading
import time
from collections.abc import Callable

from redis import RedisError
from rq import Worker
from rq_scheduler import Scheduler

from jobs.chores import leases, lost_jobs, remote_cancels, sweeps, webhooks
from reelq import log as logs
from reelq.log import log
from reelq.service import recovery, snapshots
from reelq.state import admission, keys, timers
from reelq.state.connection import redis, rq_redis
from reelq.storage import scratch


def _requeue_due() -> None:
    """Without rq-scheduler's own lock, which outlives a killed scheduler by ten seconds."""
    redis().set(keys.SCHEDULER_ALIVE, 1, ex=5)
    if timers.my_turn("requeue", 0.2):
        scheduler = Scheduler(connection=rq_redis())
        for job in scheduler.get_jobs_to_queue():
            scheduler.enqueue_job(job)


def _forget_dead_workers() -> None:
    Worker.all(connection=rq_redis())  # drops those whose keys have expired


def chores() -> dict[Callable[[], object], float]:
    """Each with the seconds between its runs."""
    return {
        _requeue_due: 0.25,
        leases.Reaper(): 0.25,
        lost_jobs.Resender(): 0.5,
        admission.admit_waiting: 0.5,
        webhooks.Sender(): 0.2,
        snapshots.save_changed: 0.25,
        recovery.restore_lost: 0.5,
        remote_cancels.pass_on: 1,
        sweeps.deleted_videos: 2,
        sweeps.abandoned_uploads: 2,
        sweeps.expired: 2,
        scratch.sweep: 2,
        _forget_dead_workers: 3,
    }


def _repeat(chore: Callable[[], object], seconds: float) -> None:
    name, failing = getattr(chore, "__name__", type(chore).__name__), False
    while True:
        try:
            chore()
            failing = False
        except (RedisError, OSError) as error:
            if not failing:
                log.warning("chore waits", chore=name, error=str(error))
            failing = True
        except Exception:
            log.exception("chore failed", chore=name)
        time.sleep(seconds)


def main() -> None:
    logs.configure()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit())
    snapshots.check_format()
    for chore, seconds in chores().items():
        threading.Thread(target=_repeat, args=[chore, seconds], daemon=True).start()
    while True:
        signal.pause()
