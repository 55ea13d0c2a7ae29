"""Our own corner of RQ. The site may run RQ jobs of its own on the same Redis."""

from functools import cache
from typing import Any, Literal, NamedTuple

import rq
import rq_scheduler
from rq.worker import BaseWorker

from reelq.state import keys
from reelq.state.connection import FEW_CLIENTS, redis, rq_redis
from reelq.workflow.task import PRIORITIES, Priority

Sort = Literal["transfer", "urgent", "ordinary"]
# How many transfers a worker runs at once, beside the one step that uses its core.
TRANSFERS_PER_WORKER = 8


def name_of(priority: Priority, sort: Sort) -> str:
    return f"reelq-{priority}" if sort == "ordinary" else f"reelq-{priority}-{sort}"


# Workers take from these in order. A video has few urgent steps, and its first step is not among
# them, so they cannot starve the others.
TRANSFERS = [name_of(priority, "transfer") for priority in PRIORITIES]
WORK = [name for p in PRIORITIES for name in (name_of(p, "urgent"), name_of(p, "ordinary"))]
# Segments that viewers ask for have no priority but their need. Sound and copied pictures take so
# little work that they must not wait behind an encode.
ENCODES, LIGHT = "reelq-viewers", "reelq-viewers-light"
THUMBNAILS, ANIMATIONS = "reelq-viewers-thumbnails", "reelq-viewers-animations"
FOR_VIEWERS = [LIGHT, ENCODES, THUMBNAILS, ANIMATIONS]
ALL = [*FOR_VIEWERS, *TRANSFERS, *WORK]


class Lane(NamedTuple):
    """A worker runs so many jobs from these queues at once, whatever its other lanes do."""

    queues: list[str]
    width: int


def lanes(most_clients: int) -> list[Lane]:
    """Each running job has a connection to Redis, so where those are few, lanes are narrow."""
    is_narrow = most_clients < FEW_CLIENTS
    images = [THUMBNAILS, ANIMATIONS]
    return [
        *([Lane([LIGHT, *images], 1)] if is_narrow else [Lane([LIGHT], 2), Lane(images, 2)]),
        Lane([ENCODES], 2),
        Lane(TRANSFERS, 1 if is_narrow else TRANSFERS_PER_WORKER),
        Lane(WORK, 1),
    ]


class Queue(rq.Queue):
    redis_queues_keys = keys.QUEUES


class Scheduler(rq_scheduler.Scheduler):  # type: ignore[misc]
    scheduled_jobs_key = keys.SCHEDULED_JOBS
    queue_class = Queue


class ListedWorker(rq.Worker):
    """A worker that is listed among ours alone."""

    redis_workers_keys = keys.WORKERS

    @classmethod
    def all(cls, *_: Any, **__: Any) -> list[BaseWorker]:
        """Those that have gone silent leave the list as it is read."""
        found = (
            ListedWorker.find_by_key(key, rq_redis()) for key in redis().smembers(keys.WORKERS)
        )
        return sorted(filter(None, found), key=lambda worker: worker.name)


@cache
def queue(name: str) -> Queue:
    return Queue(name, connection=rq_redis())


def forget_worker(name: str) -> None:
    key = ListedWorker.redis_worker_namespace_prefix + name
    redis().pipeline().delete(key).srem(keys.WORKERS, key).execute()
