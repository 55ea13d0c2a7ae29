"""The scheduler process: runs rq-scheduler and the periodic maintenance tasks ("chores").

Each chore runs in a thread of this process, so it never waits for a free RQ worker.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable

from redis import RedisError

from jobs.chores import audit, lost_work, remote_cancels, retention, webhooks
from reelq import liveness
from reelq import log as logs
from reelq.base.errors import StorageError
from reelq.durability import counts, deployment, restore
from reelq.library import privacy
from reelq.log import log
from reelq.state import connection, keys, timers
from reelq.state.connection import rq_redis
from reelq.state.queue import admission, queues
from reelq.storage import scratch

Chore = Callable[[], object]
LOOK_SECONDS = 0.2


def requeue_due() -> None:
    """Enqueue the scheduled jobs that are due.

    Schedulers take turns through `timers.my_turn` instead of using rq-scheduler's lock. If a
    scheduler is killed, that lock stays held for ten seconds and blocks the others.
    """
    if timers.my_turn("requeue", 0.2):
        scheduler = queues.Scheduler(connection=rq_redis())
        for job in scheduler.get_jobs_to_queue():
            scheduler.enqueue_job(job)


def _forget_dead_workers() -> None:
    queues.ListedWorker.all()


def periodic_chores() -> dict[Chore, float]:
    """Map each chore to the seconds between its runs."""
    return {
        requeue_due: 0.5,
        lost_work.Reaper(): 0.5,
        admission.admit_waiting: 0.5,
        restore.restore_if_needed: 0.5,
        audit.Pulse(): 0.25,
        audit.Audit(): 2,
        deployment.Defender(): deployment.DEFEND_SECONDS,
        retention.expired_sources: 2,
        retention.expired_failures: 2,
        retention.idle_segments: 2,
        scratch.sweep: 2,
        _forget_dead_workers: 3,
    }


def chores_by_timer() -> dict[str, tuple[Chore, float]]:
    """Map each timer's key to the chore that handles it, and the seconds to pause after a run.

    A timer is a Redis sorted set whose scores are due times. Its chore runs when an entry is due.
    """
    return {
        keys.DUE: (lost_work.Resender(), 0.5),
        keys.OUTBOX: (webhooks.Sender(), 0.1),
        keys.DELETION_WEBHOOKS: (webhooks.send_deletions, 0.5),
        keys.MOVING: (privacy.move_due, 0.1),
        keys.REMOTE_CANCELS: (remote_cancels.pass_on, 1),
        keys.UNSAVED: (retention.changed_videos, 0.1),
        keys.UNSAVED_COUNTS: (counts.save_due, 0.1),
        keys.BACKLOG: (retention.backlog, 0.5),
        keys.GARBAGE: (retention.released_files, 0.1),
        keys.DELETED: (retention.deleted_videos, 2),
        keys.UNCLAIMED: (retention.abandoned_uploads, 2),
        keys.LEFTOVERS: (retention.leftovers, 2),
    }


def _succeeds(chore: Chore, *, has_been_failing: bool) -> bool:
    name = getattr(chore, "__name__", type(chore).__name__)
    try:
        chore()
    except deployment.Refused as refusal:
        refusal.exit()
    except (RedisError, StorageError) as error:
        if not has_been_failing:
            log.warning("chore waits", chore=name, error=str(error))
        return False
    except Exception:
        log.exception("chore failed", chore=name)
        return False
    return True


def _repeat(chore: Chore, seconds: float, alarm: threading.Event | None = None) -> None:
    is_failing = False
    while True:
        if alarm:
            alarm.wait()
            alarm.clear()
        is_failing = not _succeeds(chore, has_been_failing=is_failing)
        time.sleep(seconds)


def _start_all() -> list[threading.Thread]:
    """Start a thread for each chore, and one more thread that wakes the chores with work due.

    The extra thread polls all the timers (Redis sorted sets of due times) together, because a
    separate poll for each would take CPU that encodes could use.
    """
    by_timer = chores_by_timer()
    alarms = {timer: threading.Event() for timer in by_timer}

    def ring_alarms() -> None:
        for timer in timers.with_any_due(alarms):
            alarms[timer].set()

    timed = [(*chore, alarms[timer]) for timer, chore in by_timer.items()]
    every = *periodic_chores().items(), *timed, (ring_alarms, LOOK_SECONDS)
    threads = [threading.Thread(target=_repeat, args=each, daemon=True) for each in every]
    for thread in threads:
        thread.start()
    return threads


def main() -> None:
    logs.configure()
    liveness.watch_this_thread()
    connection.act_as(connection.SCHEDULER)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit())
    is_failing = False
    while not _succeeds(deployment.require, has_been_failing=is_failing):
        is_failing = True
        liveness.beat()
        time.sleep(0.2)
    threads = _start_all()
    while all(thread.is_alive() for thread in threads):
        liveness.beat()
        time.sleep(2)
    sys.exit("A chore's thread has ended, so the scheduler must be started again.")
