"""Probe the source and plan one profile."""

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from jobs.runtime.sources import examine
from reelq.base.errors import BadInput
from reelq.media import abilities
from reelq.planning.planner import make_plan
from reelq.state import admission
from reelq.workflow.output import Rendition
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
    profile = job.profile
    key, source = examine(job)
    if source.picture and source.picture.hdr and "zscale" in abilities.missing_filters():
        message = (
            "The video is HDR, and this server's ffmpeg lacks the zscale filter to convert it."
        )
        raise BadInput("filter_missing", message)
    plan = make_plan(
        source,
        profile.but(remote=False, local_after=None),
        id=job.slot.folder,
        input=key,
        may_copy=job.step.name not in job.output.redone,
        workers=admission.workers_to_plan_for(job.video.priority),
    )
    return StepResult(
        plan=plan,
        seconds=plan.seconds,
        renditions=[
            Rendition(
                profile=profile.name,
                width=rung.width,
                height=rung.height,
                fps=round(float(plan.rate), 3),
                codec="gif" if profile.format == "gif" else profile.video_codec,
                copied=rung.copied,
            )
            for rung in plan.rungs
        ],
        warnings=[*source.warnings, *plan.warnings],
        source=job.video.source.but(facts=source.facts),
    )
