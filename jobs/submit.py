"""Hand a video to the remote encoder, once."""

import random
from typing import Any

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from jobs.runtime.sources import examine
from reelq import view
from reelq.base.errors import Later
from reelq.outbound.upload import under
from reelq.planning.profile import Profile
from reelq.service import snapshots
from reelq.settings import settings
from reelq.state import timers, videos
from reelq.state.connection import clock
from reelq.workflow import steps
from reelq.workflow.result import StepResult
from reelq.workflow.steps import Kind
from reelq.workflow.video import RemoteJob
from reelq.zencoder import client as remote


@step
def run(job: Attempt) -> StepResult:
    profile = videos.load_profile(job.video.id, job.step.profile)
    if fallback := local_fallback(job, profile):
        return fallback
    if not job.video.source_facts:
        job.note(source_facts=examine(job)[1].facts)
    asked, found = job.video.remote_jobs.get(profile.name), None
    if asked and not asked.id:  # an earlier request may have got through
        wait_for_a_read()
        found = remote.find(asked)
    else:
        pass_through = f"reelq:{job.video.id}:{job.slot.folder}"
        asked = RemoteJob(pass_through=pass_through, asked_at=clock())
    if not found:
        # Recorded first, and only if the step is still ours, so that no crash hides the request.
        job.note_remote(asked)
        snapshots.save(job.video.id)
        found = remote.create(_request(job, profile, asked))
    collect = steps.moving(Kind.COLLECT, 2 * job.video.size, profile.name)
    return StepResult(remote_job=asked.but(id=found), then=[collect])


def _request(job: Attempt, profile: Profile, asked: RemoteJob) -> dict[str, Any]:
    output: dict[str, Any] = {"label": "mp4", "format": "mp4", "quality": profile.quality}
    box = {"width": profile.max_width, "height": profile.max_height}
    output |= {side: size for side, size in box.items() if size}
    if secondary := settings().remote_secondary_url:
        output["secondary_url"] = under(secondary, f"{job.video.id}-{profile.name}.mp4")
    source = view.source_url(job.video)
    return {"input": source, "pass_through": asked.pass_through, "outputs": [output]}


def wait_for_a_read() -> None:
    """All workers together stay within the remote's limit, and none sits waiting."""
    if not timers.my_turn("remote-read", 60 / settings().remote_reads_per_minute):
        raise Later(settings().remote_poll_seconds * random.uniform(0.2, 1))


def local_fallback(job: Attempt, profile: Profile) -> StepResult | None:
    waited = clock() - (job.video.started_at or clock())
    if profile.local_after is None or waited < profile.local_after:
        return None
    job.note_remote(None)  # which cancels it there
    return StepResult(
        warnings=["The remote encoder took too long, so the video was encoded here."],
        then=[steps.first_step(profile.but(remote=False), job.video.size)],
    )
