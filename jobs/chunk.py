"""Encode one chunk of the picture, at every rung."""

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.media import chunk as commands
from reelq.media import ffmpeg, segments
from reelq.media.process import ProgramFailed
from reelq.media.segments import WrongFrames
from reelq.packaging.step_media import SegmentRun
from reelq.planning.chunks import Chunk
from reelq.storage import storage
from reelq.workflow.result import StepResult
from reelq.workflow.steps import cannot_copy


@step
def run(job: Attempt) -> StepResult:
    plan, chunk = job.plan, job.chunk
    try:
        with storage().readable(plan.input) as location:
            tracks, log = _encode(job, chunk, location)
        blank, damaged = False, ffmpeg.shows_damage(log)
    except (WrongFrames, ProgramFailed) as failure:
        if plan.rungs[0].copied:
            raise cannot_copy() from None
        if not _nothing_decodes(failure):
            raise
        tracks, _ = _encode(job, chunk, None)
        blank = damaged = True
    if damaged and plan.rungs[0].copied:  # Browsers give up on flaws that ffmpeg hides.
        raise cannot_copy()
    (job.scratch / commands.THUMBNAILS).rename(job.out / commands.THUMBNAILS)
    span = f"between {plan.time_of(chunk.start):.1f} s and {plan.time_of(chunk.end):.1f} s"
    warning = f"The picture is {'missing' if blank else 'damaged'} {span}."
    return StepResult(
        media=job.media(tracks).but(blank=blank),
        warnings=[warning] if damaged else [],
        work=plan.time_of(chunk.frames),
    )


def _nothing_decodes(failure: WrongFrames | ProgramFailed) -> bool:
    return failure.empty if isinstance(failure, WrongFrames) else ffmpeg.shows_damage(failure.log)


def _encode(job: Attempt, chunk: Chunk, location: str | None) -> tuple[dict[str, SegmentRun], str]:
    plan = job.plan

    def report(frames: int, _: float) -> None:
        job.work = plan.time_of(min(frames, chunk.frames))

    log = ffmpeg.run(commands.command(plan, chunk, location, job.scratch), report)
    return {
        rung.name: segments.cut_rung(job.scratch / f"{rung.name}.raw", plan, chunk, rung, job.out)
        for rung in plan.rungs
    }, log
