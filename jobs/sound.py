"""Encode or copy one part of a sound track, or some of its segments."""

from jobs.runtime import sources
from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import Crash
from reelq.media import ffmpeg
from reelq.media.encode import segments, sound
from reelq.media.process import ProgramFailed
from reelq.planning.sound_grid import SoundGrid
from reelq.workflow.result import StepResult
from reelq.workflow.steps import cannot_copy


@step
def run(job: Attempt) -> StepResult:
    plan, asked, raw = job.plan, job.step, job.scratch / "sound.raw"
    part = plan.sound_parts[asked.index].part(asked.first, asked.end)
    grid = SoundGrid(plan, part)
    seconds = sum(grid.segment_samples) / grid.rate
    # Beside a picture, its work is too little to count.
    share = 0 if plan.frames else 1 / len(plan.sounds)

    def report(_: int, done: float) -> None:
        job.work = share * min(done, seconds)

    for even_out in sound.WAYS:
        seek = None if even_out else sound.seek_time(plan, part)
        since = None if seek is None else seek - 1
        until = plan.origin + grid.to_seconds + 10 if part.end_segment else None
        with sources.tracks(job, plan, part.source.indexes, since, until) as inputs:
            try:
                log = sound.encode(plan, part, inputs, raw, report, even_out=even_out)
            except ProgramFailed:
                if even_out or part.copied:
                    raise
                continue
        if track := segments.cut_sound(raw, plan, part, job.out):
            return StepResult(
                media=job.media({part.name: track}, asked),
                warnings=["The sound is damaged in places."] if ffmpeg.shows_damage(log) else [],
                work=share * seconds,
            )
        if part.copied:
            raise cannot_copy()
    raise Crash("encoder_failed", "The sound did not come out as long as the video.")
