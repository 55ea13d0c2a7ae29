"""Counters for the status page, metrics and estimates."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from rq.worker import BaseWorker

from reelq.state import counts, keys
from reelq.state.connection import clock, redis
from reelq.state.queue import queues
from reelq.state.records.indexes import Command
from reelq.workflow.task import PRIORITIES, Priority, State
from reelq.workflow.video import Video

CHART_MINUTES = 60


def updates(before: Video, after: Video, now: float) -> Iterator[Command]:
    """The Redis commands that update the statistics when a video changes from `before` to `after`.

    They update the global totals, the seconds encoded per minute, and the owner's monthly usage.
    """
    was, now_is = before.tally, after.tally
    gains = {
        "stored_bytes": after.stored_bytes - before.stored_bytes,
        "encoded_seconds": now_is.encoded_seconds - was.encoded_seconds,
        "worker_seconds": now_is.worker_seconds - was.worker_seconds,
        "retries": max(now_is.attempts, 1) - max(was.attempts, 1),
        "finished": int(after.state is State.FINISHED and before.state is not State.FINISHED),
    }
    for name, gain in gains.items():
        if gain:
            yield "HINCRBYFLOAT", keys.TOTALS, name, gain
    if encoded := gains.get("encoded_seconds"):
        yield "INCRBYFLOAT", keys.minute(int(now // 60)), encoded
        yield "EXPIRE", keys.minute(int(now // 60)), 60 * (CHART_MINUTES + 1)
    if after.owner and (encoded or (after.is_at_rest and not before.is_at_rest)):
        # COUNT is a command of our commit script: it adds to a counter in Redis, and has that saved
        # to storage after a delay. A video whose work has ended is saved at once, so its owner's
        # counter gets no delay either, and the two still agree if Redis is lost.
        save_after = 0 if after.is_at_rest else counts.SAVE_AFTER
        month = counts.monthly("encoded", now)
        yield "COUNT", counts.of_owner(after.owner), month, encoded or 0, save_after


def totals() -> dict[str, float]:
    names = ["stored_bytes", "encoded_seconds", "worker_seconds", "retries", "finished"]
    values = redis().hmget(keys.TOTALS, names)
    return {name: float(value or 0) for name, value in zip(names, values, strict=True)}


def seconds_per_video() -> float | None:
    """The expected interval in seconds between finished videos, given the workers now running.

    None if no video has finished yet, or there are no workers.
    """
    so_far, workers = totals(), redis().scard(keys.WORKERS)
    if not (so_far["finished"] and workers):
        return None
    return float(so_far["worker_seconds"] / so_far["finished"] / workers)


def encoded_by_minute() -> list[float]:
    last = int(clock() // 60)
    minutes = [keys.minute(number) for number in range(last - CHART_MINUTES + 1, last + 1)]
    return [float(seconds or 0) for seconds in redis().mget(minutes)]


class QueueStatus(NamedTuple):
    name: str
    jobs: int
    waiting_videos: int
    oldest_seconds: float


class Status(NamedTuple):
    states: dict[State, int]
    queues: list[QueueStatus]
    workers: list[BaseWorker]
    scheduler_alive: bool
    webhook_backlog: int
    retrying: int  # Videos that wait to be tried again.


def status() -> Status:
    return Status(
        states={state: redis().zcard(keys.in_state(state)) for state in State},
        queues=[
            *(
                _queue_status(p, [queues.name_of(p, sort) for sort in get_args(queues.Sort)], [p])
                for p in PRIORITIES
            ),
            _queue_status("viewers", queues.FOR_VIEWERS, []),
        ],
        workers=queues.ListedWorker.all(),
        scheduler_alive=bool(redis().exists(keys.SCHEDULER_ALIVE)),
        webhook_backlog=redis().zcard(keys.OUTBOX),
        retrying=redis().zcard(keys.RETRYING),
    )


def missing_processes() -> list[str]:
    """Which of "worker" and "scheduler" has no live process."""
    workers = redis().srandmember(keys.WORKERS, 20)
    alive = {
        "worker": workers and redis().exists(*workers),
        "scheduler": redis().exists(keys.SCHEDULER_ALIVE),
    }
    return [name for name, found in alive.items() if not found]


def _queue_status(name: str, queue_names: list[str], priorities: list[Priority]) -> QueueStatus:
    found = list(map(queues.queue, queue_names))
    lines = [keys.waiting(priority, line) for priority in priorities for line in keys.LINES]
    first_jobs = [job for queue in found for job in queue.get_jobs(0, 1)]
    times = [job.enqueued_at.timestamp() for job in first_jobs if job.enqueued_at]
    for key in map(keys.waiting_since, priorities):
        times += [since for _, since in redis().zrange(key, 0, 0, withscores=True)]
    return QueueStatus(
        name=name,
        jobs=sum(queue.count for queue in found),
        waiting_videos=sum(map(redis().zcard, lines)),
        oldest_seconds=max(0, clock() - min(times)) if times else 0,
    )
