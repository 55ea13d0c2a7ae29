"""Encode or copy one part of a sound track."""

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from jobs.runtime.sources import one_track
from reelq.base.errors import Crash
from reelq.media import ffmpeg, segments, sound
from reelq.workflow.result import StepResult
from reelq.workflow.steps import cannot_copy


@step
def run(job: Attempt) -> StepResult:
    plan, raw = job.plan, job.scratch / "sound.raw"
    part = plan.sound_parts[job.step.index]
    # Sound counts towards progress only where there is no picture, and then only its last part.
    share = 0 if plan.frames or part.end_segment else 1 / len(plan.sounds)

    def report(_: int, seconds: float) -> None:
        job.work = share * min(seconds, plan.seconds)

    # A second, slower way copes with sound whose channels or rate change midway.
    for even_out in (False, True):
        until = plan.origin + part.seconds + 10 if part.end_segment else None
        with one_track(job, part.source.index, until) as inputs:
            log = sound.encode(plan, part, inputs, raw, report, even_out=even_out)
        start = sound.first_packet_time(plan, part)
        if track := segments.cut_sound(raw, plan, part, start, job.out):
            return StepResult(
                media=job.media({part.name: track}),
                warnings=["The sound is damaged in places."] if ffmpeg.shows_damage(log) else [],
                work=share * plan.seconds,
            )
        if part.copied:
            raise cannot_copy()
    raise Crash("encoder_failed", "The sound did not come out as long as the video.")
