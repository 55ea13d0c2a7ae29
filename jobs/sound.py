"""The step that encodes or copies one time range of an audio track into segments."""

from pathlib import Path

from jobs.runtime import sources
from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import Crash
from reelq.media import ffmpeg
from reelq.media.encode import segments, sound
from reelq.media.process import ProgramFailed
from reelq.packaging.presentation import SegmentRun
from reelq.planning.plan import Plan
from reelq.planning.sound_grid import SoundGrid
from reelq.workflow.attempts import StepResult
from reelq.workflow.task import Span, cannot_copy


@step
def run(job: Attempt) -> StepResult:
    plan = job.plan
    # Audio counts towards progress only in an audio-only output. Encoding audio takes negligible
    # time compared with encoding video.
    share = 0 if plan.frames else 1 / len(plan.sounds)

    def report(_: int, done: float) -> None:
        job.work = share * done

    made, is_damaged = encode(plan, job.step.span, job.source.size, job.scratch, job.out, report)
    return StepResult(
        media=job.media({plan.sound_parts[job.step.index].name: made}),
        warnings=["The sound is damaged in places."] if is_damaged else [],
        work=share * (made.end - made.start / made.timescale),
    )


def encode(
    plan: Plan,
    span: Span,
    source_bytes: int,
    scratch: Path,
    out: Path,
    report: ffmpeg.Progress | None = None,
) -> tuple[SegmentRun, bool]:
    """Encode or copy the audio segments that `span` selects, as files in the folder `out`.

    Returns a description of those segments, and whether ffmpeg reported damage in the source.
    """
    part, raw = (
        plan.sound_parts[span.index_in_plan].part(span.first, span.end),
        scratch / "sound.raw",
    )
    for even_out in sound.WAYS:
        seek = None if even_out else sound.seek_time(plan, part)
        since = None if seek is None else seek - 1
        until = plan.origin + SoundGrid(plan, part).to_seconds + 10 if part.end_segment else None
        with sources.tracks(
            plan, source_bytes, scratch, part.source.indexes, since, until
        ) as inputs:
            try:
                log = sound.encode(plan, part, inputs, raw, report, even_out=even_out)
            except ProgramFailed:
                if even_out or part.copied:
                    raise
                continue
        if made := segments.cut_sound(raw, plan, part, out):
            return made, ffmpeg.shows_damage(log)
        if part.copied:
            raise cannot_copy()
    raise Crash("encoder_failed", "The encoded audio does not match the video's length.")
