"""Probe the source and plan one profile."""

from jobs.attempt import Attempt
from jobs.runner import step
from jobs.sources import examine
from reelq.core import steps
from reelq.core.errors import BadInput
from reelq.core.planner import make_plan
from reelq.core.result import Result
from reelq.core.video import Rendition
from reelq.media import abilities
from reelq.state import admission, videos


@step
def run(job: Attempt) -> Result:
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
    return Result(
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
        warnings=list(source.warnings),
        then=[*steps.encoding(plan), *steps.closing(plan)],
        changes={"source_facts": source.facts},
    )
