"""Hand steps to RQ. A job carries only ids; losing or repeating one does no harm."""

import math
from datetime import timedelta
from functools import cache

from rq import Queue
from rq_scheduler import Scheduler

from reelq.settings import settings
from reelq.state.connection import redis, rq_redis
from reelq.workflow.video import PRIORITIES, Slot, Video

# In the order that workers take from them. Urgent steps are few for each video, and a video's
# first step is not among them, so they cannot starve the others.
QUEUES = [name for priority in PRIORITIES for name in (f"{priority}-urgent", priority)]
WORKERS = "rq:workers"
KEEP_JOBS = 600  # seconds, for the dashboard


@cache
def queue(name: str) -> Queue:
    return Queue(name, connection=rq_redis())


def _queue_for(video: Video, slot: Slot) -> Queue:
    return queue(video.priority + "-urgent" * slot.step.urgent)


def _job_id(video: Video, slot: Slot) -> str:
    return f"{video.id}-{slot.step.name}-{slot.ticket}"


def send(video: Video, slot: Slot, now: float) -> None:
    step = slot.step
    call = f"jobs.{step.kind}.run", video.id, step.name, slot.ticket
    timeout = math.ceil(step.timeout * settings().timeout_scale)
    if slot.due > now:
        Scheduler(queue=_queue_for(video, slot), connection=rq_redis()).enqueue_in(
            timedelta(seconds=slot.due - now + 1),  # it rounds down to whole seconds
            *call,
            job_id=_job_id(video, slot),
            timeout=timeout,
            job_result_ttl=KEEP_JOBS,
        )
    else:
        _queue_for(video, slot).enqueue(
            *call,
            job_id=_job_id(video, slot),
            job_timeout=timeout,
            result_ttl=KEEP_JOBS,
            failure_ttl=KEEP_JOBS,
        )


def send_new(before: Video, after: Video, now: float) -> None:
    for slot in after.slots.values():
        if slot.ticket > before.lock_version:
            send(after, slot, now)


def is_on_its_way(video: Video, slot: Slot) -> bool:
    job_id = _job_id(video, slot)
    pipe = redis().pipeline().zscore(Scheduler.scheduled_jobs_key, job_id)
    return any(
        found is not None for found in pipe.lpos(_queue_for(video, slot).key, job_id).execute()
    )
