"""Encode or copy one part of a sound track."""

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from jobs.runtime.sources import one_track
from reelq.base.errors import Crash
from reelq.media import ffmpeg, segments, sound
from reelq.workflow import steps
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
    plan, raw = job.plan, job.scratch / "sound.raw"
    part = plan.sound_parts[job.step.index]
    # Beside a picture the sound is too little work to count.
    share = 0 if plan.chunks or part.end_segment else 1 / len(plan.sounds)

    def report(_: int, seconds: float) -> None:
        job.work = share * min(seconds, plan.seconds)

    for even_out in (False, True):
        until = plan.origin + part.seconds + 10 if part.end_segment else None
        with one_track(job, part.source.index, until) as inputs:
            log = sound.encode(plan, part, inputs, raw, report, even_out=even_out)
        start = sound.first_packet_time(plan, part)
        if track := segments.cut_sound(raw, plan, part, start, job.out):
            return StepResult(
                piece=job.piece({part.name: track}),
                warnings=["The sound is damaged in places."] * ffmpeg.shows_damage(log),
                work=share * plan.seconds,
            )
        if part.copied:
            raise steps.cannot_copy(plan, job.video.size)
    raise Crash("encoder_failed", "The sound did not come out as long as the video.")
