"""The step that extracts one text subtitle track from the source file.

It ignores any trim and extracts the whole track, so that all the video's outputs can share it.
"""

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
from reelq.workflow.attempts import StepResult


@step
def run(job: Attempt) -> StepResult:
    plan, number = job.plan, job.step.index
    own, made_as = plan.subtitles[number], f"subtitles-{number}"
    if not job.needs_track(made_as):
        return StepResult()
    zero, seconds = plan.origin - plan.start, job.source.facts["duration_in_ms"] / 1000
    try:
        with _inputs(job, own) as inputs:
            cues = subtitles.extract(own, inputs, zero + seconds, job.scratch)
    except (ProgramFailed, BadInput):
        warning = f"Subtitle track {number + 1} cannot be read and was left out."
        return StepResult(warnings=[warning])
    if not cues and own.codec in subtitles.CAPTION_UNITS:  # Broadcasts often have empty captions.
        return StepResult()
    if captions.is_telemetry(cues):
        warning = f"Track {own.index} holds data, such as a camera's position, and was left out."
        return StepResult(warnings=[warning])
    cues = captions.cut(captions.moved(cues, -zero), 0, seconds)
    track = job.track(f"{made_as}.vtt", cues, "captions", made_as)
    return StepResult(tracks=[track.but(language=own.language, label=own.title, forced=own.forced)])


@contextmanager
def _inputs(job: Attempt, track: Subtitle) -> Iterator[ffmpeg.Arguments]:
    if track.codec in subtitles.CAPTION_UNITS:
        with storage().readable(job.plan.input) as location:
            yield ffmpeg.untrusted(location)
    else:
        with sources.tracks(job.plan, job.source.size, job.scratch, [track.index]) as inputs:
            yield inputs
