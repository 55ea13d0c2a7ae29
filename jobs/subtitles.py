"""Turn one of the source's text subtitle tracks into WebVTT."""

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from jobs.runtime.sources import one_track
from reelq.base.errors import BadInput
from reelq.media import subtitles
from reelq.media.process import ProgramFailed
from reelq.packaging import captions
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
    plan, number = job.plan, job.step.index
    track = plan.subtitles[number]
    try:
        with one_track(job, track.index) as inputs:
            cues = captions.parse(subtitles.extract(inputs, track.index, job.scratch))
    except (ProgramFailed, BadInput):
        return StepResult(
            warnings=[f"Subtitle track {number + 1} cannot be read and was left out."]
        )
    name = f"subtitles-{number}.vtt"
    text = captions.webvtt(captions.shifted(cues, plan.origin, plan.seconds))
    (job.out / name).write_text(text, "utf-8")
    label = track.title or track.language
    return StepResult(files=[job.file(name, "captions", language=track.language, label=label)])
