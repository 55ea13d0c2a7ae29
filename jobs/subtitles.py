"""Turn one of the source's text subtitle tracks into WebVTT."""

from collections.abc import Iterator
from contextlib import contextmanager

from jobs.runtime import sources
from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import BadInput
from reelq.media import ffmpeg
from reelq.media.probe import subtitles
from reelq.media.process import ProgramFailed
from reelq.packaging import captions
from reelq.planning.source import Subtitle
from reelq.storage import storage
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
    plan, number = job.plan, job.step.index
    track = plan.subtitles[number]
    try:
        with _inputs(job, track) as inputs:
            cues = subtitles.extract(plan, track, inputs, job.scratch)
    except (ProgramFailed, BadInput):
        return StepResult(
            warnings=[f"Subtitle track {number + 1} cannot be read and was left out."]
        )
    if not cues and track.codec in subtitles.CAPTION_UNITS:  # Broadcasts carry empty captions.
        return StepResult()
    if captions.is_telemetry(cues):
        warning = f"Track {track.index} holds data, such as a camera's position, and was left out."
        return StepResult(warnings=[warning])
    name = f"subtitles-{number}.vtt"
    text = captions.webvtt(captions.shifted(cues, plan.origin, plan.seconds))
    (job.out / name).write_text(text, "utf-8")
    label = track.title or (f"{track.language} (forced)" if track.forced else track.language)
    file = job.file(name, "captions", language=track.language, label=label)
    return StepResult(files=[file.but(forced=track.forced)])


@contextmanager
def _inputs(job: Attempt, track: Subtitle) -> Iterator[ffmpeg.Arguments]:
    if track.codec in subtitles.CAPTION_UNITS:
        with storage().readable(job.plan.input) as location:
            yield ffmpeg.untrusted(location)
    else:
        with sources.tracks(job, job.plan, [track.index]) as inputs:
            yield inputs
