"""Hand steps to RQ. A job carries only ids; losing or repeating one does no harm."""

import math
from datetime import timedelta

from reelq.settings import settings
from reelq.state import keys
from reelq.state.connection import redis, rq_redis
from reelq.state.queue import queues
from reelq.workflow.slot import Slot
from reelq.workflow.steps import Haste, Kind
from reelq.workflow.video import Video

# Seconds for which the dashboard shows a job. One whose video has failed with it stays longer.
KEEP_JOBS, KEEP_FAILURES = 600, 30 * 24 * 3600


def _queue_for(video: Video, slot: Slot) -> queues.Queue:
    step = slot.step
    if step.haste and step.kind is Kind.SOUND:
        return queues.queue(queues.SOUND)
    if step.haste:
        return queues.queue(queues.AHEAD if step.haste is Haste.AHEAD else queues.WAITED_FOR)
    is_urgent = step.urgent and not step.viewer
    sort: queues.Sort = "transfer" if step.transfer else "urgent" if is_urgent else "ordinary"
    # The video's own priority changes while captions are made, and their jobs must stay findable.
    is_for_captions = step.profile and video.in_work(step.profile).transcribes
    return queues.queue(queues.name_of("low" if is_for_captions else video.working_priority, sort))


def _job_id(video: Video, slot: Slot) -> str:
    return f"{video.id}-{slot.step.name}-{slot.dispatch_id}"


def send(video: Video, slot: Slot, now: float) -> None:
    step = slot.step
    call = f"jobs.{step.kind}.run", video.id, step.name, slot.dispatch_id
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
    """Send the steps that the video's latest change has handed out."""
    for slot in video.slots.values():
        if slot.dispatch_id == video.lock_version:
            send(video, slot, now)


def is_on_its_way(video: Video, slot: Slot) -> bool:
    job_id = _job_id(video, slot)
    pipe = redis().pipeline().zscore(keys.SCHEDULED_JOBS, job_id)
    pipe.lpos(_queue_for(video, slot).key, job_id)
    return any(found is not None for found in pipe.execute())
