"""Replacements for rq-dashboard's job views.

They show which video each RQ job belongs to, and requeuing a job retries that video's work.
"""

from collections import Counter
from contextlib import suppress
from typing import Any

from flask import url_for
from markupsafe import escape
from rq.job import Job
from rq_dashboard import web

from reelq.base.errors import Conflict, NotFound
from reelq.library import actions
from reelq.state.connection import clock, rq_redis
from reelq.state.queue import queues, registries, stats
from reelq.state.queue.registries import JobName
from reelq.state.records import videos
from reelq.workflow.task import State
from reelq.workflow.video import Video
from webapp.pages.filters import roughly

Json = dict[str, Any]
EVERY_QUEUE = "all"


def _queues(name: str) -> list[str]:
    return queues.ALL if name == EVERY_QUEUE else [name]


def _row(job: Job) -> Json:
    """A job's row in the dashboard. The values are not HTML-escaped: the templates do that."""
    name = JobName.of(job.id)
    row: Json = web.serialize_job(job)
    row |= {"step": name.step, "origin": job.origin, "video": "A deleted video"}
    if trace := row["exc_info"]:
        row["exc_info"] = _without_the_trace(trace)
    for video in videos.load_many([name.video_id]):
        row |= {"video": video.name or video.id, "state": _state_of(video)}
        row["video_url"] = url_for("pages.video", video_id=video.id)
        output_id, _, rest = name.step.partition("-")
        output = video.outputs.get(output_id)
        row["step"] = f"{output.name}-{rest}" if output else rest
        slot = video.slots.get(name.step)
        if slot and slot.error and slot.dispatch_id == name.dispatch_id:
            row["waits"] = f"{slot.error.message} Next try in {roughly(slot.due - clock())}."
    return row


def _state_of(video: Video) -> str:
    if video.failure and video.state is not State.FAILED:
        return "revision failed" if video.next_error else "profile failed"
    return video.state


def _without_the_trace(trace: str) -> str:
    if "AbandonedJobError" in trace:
        return "The worker died or stopped answering during this step."
    return trace.rpartition("StepFailed: ")[2].strip()


def page(queue: str, registry: str, offset: int, count: int, order: str, _: Any) -> Any:
    """The number of jobs in an RQ registry (such as "failed"), and one page of dashboard rows."""
    job_ids = registries.job_ids(registry, _queues(queue))
    if order == "dsc":
        job_ids.reverse()
    found = Job.fetch_many(job_ids[offset : offset + count], rq_redis())
    rows = [_row(job) for job in found if job]
    if (queue, registry) == (EVERY_QUEUE, "queued") and offset + count >= len(job_ids):
        rows += _videos_without_jobs()
    return len(job_ids), rows


def _videos_without_jobs() -> list[Json]:
    if not (count := sum(queue.waiting_videos for queue in stats.status().queues)):
        return []
    text = "1 video waits for its turn" if count == 1 else f"{count:,} videos wait for their turn"
    return [{"video": text, "video_url": url_for("pages.home", state="pending")}]


def current(job: Job | None) -> Json | str:
    if not job:
        return "idle"
    row = _row(job)
    return row | {"job_id": job.id, "call_string": escape(f"{row['video']}: {row['step']}")}


def list_queues(instance_number: int) -> Json:
    rows = web.serialize_queues(instance_number, map(queues.queue, queues.ALL))
    waiting = Counter(queue for _, queue in registries.scheduled())
    return {"queues": [r | {"scheduled_job_registry_count": waiting[r["name"]]} for r in rows]}


def job_info(instance_number: int, job_id: str) -> Json:
    job = Job.fetch(job_id, connection=rq_redis())
    times = {"enqueued_at": web.serialize_date(job.enqueued_at)}
    return _row(job) | times | {"status": job.get_status(), "result": job.return_value()}


def requeue_job_view(job_id: str) -> Json:
    video = actions.retry(JobName.of(job_id).video_id)
    return {"status": "OK", "video_url": url_for("pages.video", video_id=video.id)}


def requeue_all(queue_name: str) -> Json:
    failed, count = registries.job_ids("failed", _queues(queue_name)), 0
    for video_id in {JobName.of(job_id).video_id for job_id in failed}:
        with suppress(Conflict, NotFound):
            actions.retry(video_id)
            count += 1
    return {"status": "OK", "count": count}


def compact_queue(queue_name: str) -> Json:
    for name in _queues(queue_name):
        registries.compact(name)
    return {"status": "OK"}


# `mounting.mount` installs these functions in place of rq-dashboard's views of the same names.
VIEWS = list_queues, job_info, requeue_job_view, requeue_all, compact_queue
