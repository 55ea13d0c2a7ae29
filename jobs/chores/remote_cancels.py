"""Tell the remote encoder of jobs that are no longer wanted."""

from reelq.base.errors import RemoteOutage
from reelq.log import log
from reelq.settings import settings
from reelq.state import keys, timers
from reelq.state.connection import clock
from reelq.workflow.video import RemoteJob
from reelq.zencoder import client as remote

GIVE_UP_SECONDS = 7 * 24 * 3600


def pass_on() -> None:
    for entry in timers.take(
        keys.REMOTE_CANCELS, again_in=settings().remote_retry_seconds, limit=1
    ):
        job = RemoteJob.model_validate_json(entry)
        age = clock() - job.asked_at
        try:
            if job_id := job.id or remote.find(job):
                remote.cancel(job_id)
            elif age < 4 * settings().http_timeout_seconds:
                continue  # the request that creates it may still be under way
        except RemoteOutage as outage:
            log.warning("cancel not passed on yet", job=job.pass_through, error=outage.message)
            if age < GIVE_UP_SECONDS:
                continue
        timers.clear(keys.REMOTE_CANCELS, entry)
