"""Enqueue a video's processing steps as RQ jobs.

A job carries only ids, and the step's state stays in the video's record. So losing or repeating a
job does no harm.
"""

import math
from datetime import timedelta

from reelq.settings import settings
from reelq.state import keys
from reelq.state.connection import redis, rq_redis
from reelq.state.queue import queues
from reelq.workflow.task import Kind, Slot
from reelq.workflow.video import Video

# Seconds for which RQ keeps a finished job and a failed job, for the dashboard to show.
KEEP_JOBS, KEEP_FAILURES = 600, 30 * 24 * 3600
_SHARED_MODULES = {
    "remote": (Kind.SUBMIT, Kind.COLLECT),
    "speech": (Kind.FETCH_MODEL, Kind.LISTEN, Kind.TRANSCRIBE, Kind.CAPTION),
}


def _queue_for(video: Video, slot: Slot) -> queues.Queue:
    step = slot.step
    sort: queues.Sort = "transfer" if step.transfer else "urgent" if step.urgent else "ordinary"
    return queues.queue(queues.name_of(video.priority_of(video.workflow(step.workflow)), sort))


def function_of(kind: Kind) -> str:
    """The import path of the function that RQ calls to run a step of this kind."""
    module = next((name for name, kinds in _SHARED_MODULES.items() if kind in kinds), None)
    return f"jobs.{module}.{kind}" if module else f"jobs.{kind}.run"


def _job_id(video: Video, slot: Slot) -> str:
    return f"{video.id}-{slot.step.name}-{slot.dispatch_id}"


def send(video: Video, slot: Slot, now: float) -> None:
    step = slot.step
    call = function_of(step.kind), video.id, step.name, slot.dispatch_id
    timeout = math.ceil(step.timeout * settings().timeout_scale)
    if slot.due > now:
        queues.Scheduler(queue=_queue_for(video, slot), connection=rq_redis()).enqueue_in(
            timedelta(seconds=slot.due - now + 1),  # rq-scheduler rounds down to whole seconds.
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
            failure_ttl=KEEP_FAILURES,
        )


def send_new(video: Video, now: float) -> None:
    """Enqueue an RQ job for each step that the latest change to the video made ready to run."""
    for slot in video.slots.values():
        if slot.dispatch_id == video.lock_version:
            send(video, slot, now)


def is_on_its_way(video: Video, slot: Slot) -> bool:
    """Whether the RQ job for this step (`slot`) is in a queue, or is scheduled to be queued."""
    job_id = _job_id(video, slot)
    pipe = redis().pipeline().zscore(keys.SCHEDULED_JOBS, job_id)
    for key in _queue_for(video, slot).possible_keys:
        pipe.lpos(key, job_id)
    return any(found is not None for found in pipe.execute())
