"""Cancel the remote encoder's jobs that are no longer wanted."""

from contextlib import suppress
from functools import partial

from reelq.base.errors import NotFound, RemoteOutage
from reelq.log import log
from reelq.settings import settings
from reelq.state import keys, timers
from reelq.state.connection import clock
from reelq.state.records import videos
from reelq.workflow import changes
from reelq.workflow.output import RemoteJob
from reelq.workflow.video import Video
from reelq.zencoder import client

GIVE_UP_SECONDS = 7 * 24 * 3600


def pass_on() -> None:
    again_in = settings().remote_retry_seconds
    for entry in timers.take(keys.REMOTE_CANCELS, again_in=again_in, limit=1):
        start = entry.index("{")
        video_id, job = entry[:start].strip(), RemoteJob.model_validate_json(entry[start:])
        if _is_dealt_with(job):
            with suppress(NotFound):
                videos.change(video_id, partial(_forget, job))
            timers.clear(keys.REMOTE_CANCELS, entry)


def _forget(job: RemoteJob, video: Video, _: float) -> Video:
    return changes.forget_remote_job(video, job)


def _is_dealt_with(job: RemoteJob) -> bool:
    age = clock() - job.asked_at
    try:
        if job_id := job.id or client.find(job):
            client.cancel(job_id)
            return True
    except RemoteOutage as outage:
        log.warning("cancel not passed on yet", job=job.pass_through, error=outage.message)
        return age > GIVE_UP_SECONDS
    # The remote has no such job, but the request that creates it may still be under way.
    return age > 4 * settings().http_timeout_seconds
