"""Probe the source and plan one profile."""

import base64
import html

from jobs.runtime.attempt import Attempt
from jobs.runtime.examination import examine
from jobs.runtime.runner import step
from reelq.base.errors import BadInput, Fault
from reelq.media.encode import watermark
from reelq.outbound.download import small_file
from reelq.packaging import captions
from reelq.packaging.captions import Cue
from reelq.planning.plan import Plan
from reelq.planning.planner import make_plan, suits_av1_ladder
from reelq.planning.profile import Profile
from reelq.state.queue import admission
from reelq.workflow.file import File
from reelq.workflow.output import Rendition
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
    profile = job.profile
    key, source = examine(job)
    known = job.source.but(facts=job.source.facts | source.facts)
    if profile.only_if and (unmet := profile.only_if.first_unmet(source.facts)):
        warning = f"The profile {profile.name} was skipped, as the source does not meet {unmet}."
        return StepResult(source=known, skipped=True, warnings=[warning])
    if profile.joins and not suits_av1_ladder(source, profile):
        return StepResult(skipped=True)
    plan = make_plan(
        source,
        with_image(profile).but(remote=False, local_after=None),
        id=job.slot.folder,
        input=key,
        may_copy=job.step.name not in job.output.redone,
        workers=admission.workers_to_plan_for(job.video.working_priority),
    )
    return StepResult(
        plan=plan,
        files=[_chapters(job, plan)] if plan.chapters else [],
        seconds=plan.seconds,
        renditions=[
            Rendition(
                profile=profile.name,
                width=rung.width,
                height=rung.height,
                fps=round(float(plan.rate), 3),
                codec="gif" if profile.format == "gif" else profile.file_video_codec,
                copied=rung.copied,
            )
            for rung in plan.rungs
        ],
        warnings=[*source.warnings, *plan.warnings],
        source=known,
    )


def _chapters(job: Attempt, plan: Plan) -> File:
    cues = [Cue(each.start, each.end, html.escape(each.title, False)) for each in plan.chapters]
    (job.out / "chapters.vtt").write_text(captions.webvtt(cues, for_hls=False), "utf-8")
    return job.file("chapters.vtt", "chapters")


def with_image(profile: Profile) -> Profile:
    """The plan holds the image itself, so that every chunk gets the same one."""
    if not (profile.watermark and profile.watermark.url):
        return profile
    try:
        image = base64.b64encode(_fetch(profile.watermark.url)).decode()
    except Fault as fault:
        raise type(fault)("watermark_failed", f"Fetching the watermark: {fault.message}") from None
    watermark.load(profile.watermark.but(image=image))
    return profile.but(watermark=profile.watermark.but(image=image, url=None))


def _fetch(url: str) -> bytes:
    content = small_file(url, watermark.MOST_BYTES)
    if len(content) > watermark.MOST_BYTES:
        raise BadInput("too_large", "It is over 1 MB.")
    return content
