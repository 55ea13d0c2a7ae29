"""Counters for the status page, metrics and estimates."""

from collections.abc import Iterator
from typing import NamedTuple

from rq.worker import BaseWorker, Worker

from reelq.state import dispatch, keys
from reelq.state.connection import clock, redis, rq_redis
from reelq.state.indexes import Command
from reelq.workflow.video import PRIORITIES, Priority, State, Video

CHART_MINUTES = 60


def _stored(video: Video | None) -> int:
    return video.size * bool(video.source) + video.output_bytes if video else 0


def updates(before: Video | None, after: Video | None, now: float) -> Iterator[Command]:
    gains: dict[str, float] = {"stored_bytes": _stored(after) - _stored(before)}
    if before and after:
        gains |= {
            "encoded_seconds": max(after.work_done - before.work_done, 0),
            "worker_seconds": after.worker_seconds - before.worker_seconds,
            "retries": after.attempts - max(before.attempts, 1) if after.attempts else 0,
            "finished": int(after.state is State.FINISHED is not before.state),
        }
    for name, gain in gains.items():
        if gain:
            yield "HINCRBYFLOAT", keys.TOTALS, name, gain
    if encoded := gains.get("encoded_seconds"):
        yield "INCRBYFLOAT", keys.minute(int(now // 60)), encoded
        yield "EXPIRE", keys.minute(int(now // 60)), 60 * (CHART_MINUTES + 1)


def totals() -> dict[str, float]:
    names = ["stored_bytes", "encoded_seconds", "worker_seconds", "retries", "finished"]
    values = redis().hmget(keys.TOTALS, names)
    return {name: float(value or 0) for name, value in zip(names, values, strict=True)}


def seconds_per_video() -> float | None:
    """How often the present workers finish a video, going by those so far."""
    so_far, workers = totals(), redis().scard(dispatch.WORKERS)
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


def status() -> Status:
    return Status(
        states={state: redis().zcard(keys.in_state(state)) for state in State},
        queues=[
            QueueStatus(
                name=priority,
                jobs=dispatch.queue(priority).count + dispatch.queue(f"{priority}-urgent").count,
                waiting_videos=redis().zcard(keys.waiting(priority)),
                oldest_seconds=_oldest(priority),
            )
            for priority in PRIORITIES
        ],
        workers=sorted(Worker.all(connection=rq_redis()), key=lambda worker: worker.name),
        scheduler_alive=bool(redis().exists(keys.SCHEDULER_ALIVE)),
        webhook_backlog=redis().zcard(keys.OUTBOX),
    )


def missing_processes() -> list[str]:
    workers = redis().srandmember(dispatch.WORKERS, 20)
    alive = {
        "worker": workers and redis().exists(*workers),
        "scheduler": redis().exists(keys.SCHEDULER_ALIVE),
    }
    return [name for name, found in alive.items() if not found]


def _oldest(name: Priority) -> float:
    jobs = dispatch.queue(name).get_jobs(0, 1)
    times = [job.enqueued_at.timestamp() for job in jobs if job.enqueued_at]
    for video_id in redis().zrange(keys.waiting(name), 0, 0):
        times.append(int(video_id[:13], 16) / 1e6)  # an id starts with its time
    return max(0, clock() - min(times)) if times else 0
