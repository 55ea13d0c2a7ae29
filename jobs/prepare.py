"""The step that probes the source, and chooses one output's renditions, frame rate and chunks."""

import base64
import html
from dataclasses import replace

from jobs.runtime import reuse
from jobs.runtime.attempt import Attempt
from jobs.runtime.examination import examine
from jobs.runtime.runner import step
from reelq.base.errors import BadInput, Fault
from reelq.media.encode import watermark
from reelq.outbound.download import small_file
from reelq.packaging import captions
from reelq.packaging.captions import Cue
from reelq.planning.planner import make_plan, suits_av1_ladder
from reelq.planning.profile import Profile
from reelq.planning.source import SourceFacts
from reelq.state.queue import admission
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import Rendition
from reelq.workflow.task import PLAN_AGAIN
from reelq.workflow.tracks import CHAPTERS, Track


@step
def run(job: Attempt) -> StepResult:
    profile = job.profile
    key, source = examine(job)
    # A video clipped from another video already has that video's captions and chapters.
    if job.source.parent:
        source = replace(source, subtitles=(), chapters=())
    if profile.only_if and (unmet := profile.only_if.first_unmet(source.facts)):
        warning = f"The profile {profile.name} was skipped, as the source does not meet {unmet}."
        return StepResult(source_facts=source.facts, skipped=True, warnings=[warning])
    if profile.joins and not suits_av1_ladder(source, profile):
        return StepResult(skipped=True)
    plan = make_plan(
        source,
        _with_watermark(profile).but(remote=False, local_after=None),
        id=job.slot.folder,
        input=key,
        may_copy=PLAN_AGAIN.name not in job.output.redone,
        workers=admission.workers_to_plan_for(job.video, job.video.working_priority),
        earlier=reuse.earlier_output(job),
    )
    return StepResult(
        plan=plan,
        tracks=_chapters(job, source) if job.needs_track(CHAPTERS) else [],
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
        source_facts=source.facts,
    )


def _chapters(job: Attempt, source: SourceFacts) -> list[Track]:
    cues = [
        Cue(each.start, each.end, html.escape(each.title or str(number), False))
        for number, each in enumerate(source.chapters, 1)
    ]
    cues = captions.cut(captions.moved(cues, -source.zero), 0, source.seconds)
    cues = [cue for cue in cues if cue.end - cue.start >= 0.1]
    return [job.track("chapters.vtt", cues, "chapters", CHAPTERS)] if cues else []


def _with_watermark(profile: Profile) -> Profile:
    """Download the watermark image, and return the profile with the image in place of its URL.

    Downloading it only once ensures that every chunk of the video gets the same image.
    """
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
        raise BadInput("too_large", "The image is over 1 MB. Use a smaller one.")
    return content
