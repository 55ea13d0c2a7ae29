"""RQ's job registries, as rq-dashboard should show them.

RQ knows nothing of rq-scheduler's waiting jobs, nor of videos that have been retried or deleted
since a job failed. And it cleans up its registries only every ten minutes.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rq.registry import BaseRegistry, FailedJobRegistry, FinishedJobRegistry, StartedJobRegistry

from reelq.state import keys
from reelq.state.connection import redis, rq_redis
from reelq.state.queue import queues
from reelq.state.records import videos
from reelq.workflow.video import Video

_OF_RQ: dict[str, type[BaseRegistry]] = {
    "started": StartedJobRegistry,
    "finished": FinishedJobRegistry,
    "failed": FailedJobRegistry,
}
# Each clean-up picks this many jobs at random from an RQ registry, and removes the obsolete ones. A
# registry with more jobs needs several clean-ups.
_CHECKED_AT_ONCE = 200


class JobName(NamedTuple):
    """The parts of an RQ job's id, `<video id>-<step>-<dispatch id>`.

    The dispatch id grows each time the step is sent to RQ again. Jobs that make a segment or image
    for a viewer have ids of another form, which parse to a `step` that no video has.
    """

    video_id: str
    step: str
    dispatch_id: int

    @classmethod
    def of(cls, job_id: str) -> "JobName":
        video_id, _, rest = job_id.partition("-")
        step, _, dispatch_id = rest.rpartition("-")
        if not dispatch_id.isdigit():
            return cls(video_id, rest, 0)
        return cls(video_id, step, int(dispatch_id))


def _registry(name: str, queue: str) -> BaseRegistry:
    return _OF_RQ[name](queue, connection=rq_redis())


def clean_up() -> None:
    for queue in queues.ALL:
        for name in _OF_RQ:
            _registry(name, queue).cleanup()
        _forget_mended_failures(_registry("failed", queue).key)
    for job_id, video in _sample(keys.SCHEDULED_JOBS):
        job = JobName.of(job_id)
        slot = video.slots.get(job.step) if video else None
        if not slot or slot.dispatch_id > job.dispatch_id:
            _forget(keys.SCHEDULED_JOBS, job_id)


def _forget_mended_failures(key: str) -> None:
    """Remove obsolete jobs from RQ's registry of failed jobs.

    A failed job is kept only if no later job for the same step has failed, and its video still has
    an error.
    """
    seen = set()
    for job_id, video in sorted(_sample(key), key=lambda found: JobName.of(found[0]), reverse=True):
        job, has_error = JobName.of(job_id), video and any(each.error for each in video.workflows)
        if not has_error or (job.video_id, job.step) in seen:
            _forget(key, job_id)
        seen.add((job.video_id, job.step))


def _sample(key: str) -> list[tuple[str, Video | None]]:
    job_ids = redis().zrandmember(key, _CHECKED_AT_ONCE)
    owners = [JobName.of(job_id).video_id for job_id in job_ids]
    found = {video.id: video for video in videos.load_many(owners)}
    return [(job_id, found.get(owner)) for job_id, owner in zip(job_ids, owners, strict=True)]


def _forget(key: str, job_id: str) -> None:
    own_keys = f"rq:job:{job_id}", f"rq:results:{job_id}"
    redis().pipeline().zrem(key, job_id).delete(*own_keys).execute()


def scheduled() -> list[tuple[str, str]]:
    """The id and the queue of each scheduled job, the soonest first."""
    job_ids, pipe = redis().zrange(keys.SCHEDULED_JOBS, 0, -1), redis().pipeline(transaction=False)
    for job_id in job_ids:
        pipe.hget(f"rq:job:{job_id}", "origin")
    return list(zip(job_ids, pipe.execute(), strict=True))


def job_ids(name: str, queue_names: Sequence[str]) -> list[str]:
    """The ids of these queues' jobs that have the status `name`, such as "queued" or "failed".

    Queued jobs are in queue order. All others are sorted by time, earliest first.
    """
    if name == "queued":
        return [job_id for queue in queue_names for job_id in queues.queue(queue).get_job_ids()]
    if name == "scheduled":
        return [job_id for job_id, queue in scheduled() if queue in queue_names]
    if name not in _OF_RQ:
        return []
    members = redis().zunion([_registry(name, queue).key for queue in queue_names])
    # RQ lists a started job as "<job id>:<execution id>".
    found = [member.partition(":")[0] for member in members]
    if name != "failed":
        return found
    # Sort by end time: the registry is sorted by expiry, and some failures are kept longer.
    pipe = redis().pipeline(transaction=False)
    for job_id in found:
        pipe.hget(f"rq:job:{job_id}", "ended_at")
    ends = (ended or "" for ended in pipe.execute())
    return [job_id for _, job_id in sorted(zip(ends, found, strict=True))]


def compact(queue_name: str) -> None:
    """Remove the ids of deleted jobs from a queue.

    RQ's own `compact` empties the queue for a moment, and fails if it is already empty.
    """
    queue = queues.queue(queue_name)
    for job_id in queue.get_job_ids():
        if not redis().exists(f"rq:job:{job_id}"):
            queue.remove(job_id)
