"""Hand a video to the remote encoder, once."""

import random
from typing import Any

from jobs.runtime.attempt import Attempt
from jobs.runtime.examination import examine
from jobs.runtime.runner import step
from reelq.auth.links import Links
from reelq.base.errors import Later, Stale
from reelq.base.urls import under
from reelq.durability import records
from reelq.planning.profile import Profile
from reelq.settings import settings
from reelq.state import timers
from reelq.state.connection import clock
from reelq.state.records import videos
from reelq.workflow.output import RemoteJob
from reelq.workflow.result import StepResult
from reelq.zencoder import client


@step
def run(job: Attempt) -> StepResult:
    if fallback := local_fallback(job):
        return fallback
    if "format" not in job.source.facts:
        facts = job.source.facts | examine(job)[1].facts
        job.note_source(lambda source: source.but(facts=facts))
    if asked := job.output.remote_job:  # An earlier request may have got through.
        wait_for_a_read()
        found = client.find(asked)
    else:
        pass_through = f"reelq:{job.video.id}:{job.slot.folder}"
        asked, found = RemoteJob(pass_through=pass_through, asked_at=clock()), None
    if not found:
        _record(job, asked)
        found = client.create(_request(job, job.profile, asked))
    return StepResult(remote_job=asked.but(id=found))


def _record(job: Attempt, asked: RemoteJob) -> None:
    """The request is in storage before it is sent, so that no crash can hide it."""
    name = job.step.profile
    job.note(lambda video: video.with_workflow(video.in_work(name).but(remote_job=asked)))
    records.save(job.video.id)
    if videos.load(job.video.id).slots.get(job.step.name) != job.slot:
        raise Stale  # Saving showed that Redis was out of date.


def _request(job: Attempt, profile: Profile, asked: RemoteJob) -> dict[str, Any]:
    output: dict[str, Any] = {"label": "mp4", "format": "mp4", "quality": profile.quality}
    box = {"width": profile.max_width, "height": profile.max_height}
    output |= {side: size for side, size in box.items() if size}
    if secondary := secondary_url(job):
        output["secondary_url"] = secondary
    source = Links(job.video).source()
    return {"input": source, "pass_through": asked.pass_through, "outputs": [output]}


def secondary_url(job: Attempt) -> str | None:
    folder = settings().remote_secondary_url
    return folder and under(folder, f"{job.video.id}-{job.step.profile}.mp4")


def wait_for_a_read() -> None:
    """All workers together stay within the remote's limit, and none sits waiting."""
    if not timers.my_turn("remote-read", 60 / settings().remote_reads_per_minute):
        raise Later(settings().remote_poll_seconds * random.uniform(0.2, 1))


def local_fallback(job: Attempt) -> StepResult | None:
    waited = clock() - (job.output.started_at or clock())
    if job.profile.local_after is None or waited < job.profile.local_after:
        return None
    warning = "The remote encoder took too long, so the video was encoded here."
    return StepResult(warnings=[warning], start_over="local")
