"""Probe the source and plan one profile."""

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from jobs.runtime.sources import examine
from reelq.base.errors import BadInput
from reelq.media import abilities
from reelq.planning.planner import make_plan
from reelq.state import admission, videos
from reelq.workflow import steps
from reelq.workflow.result import StepResult
from reelq.workflow.video import Rendition


@step
def run(job: Attempt) -> StepResult:
    profile = videos.load_profile(job.video.id, job.step.profile)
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
        may_copy=job.step.name not in job.video.redone,
        workers=admission.free_workers(job.video.priority),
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
        then=[*steps.encoding(plan), *steps.closing(plan)],
        changes={"source_facts": source.facts},
    )
