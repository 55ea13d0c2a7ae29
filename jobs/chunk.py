"""Encode one chunk of the picture, or some of its segments, at every rung."""

from contextlib import suppress
from typing import NamedTuple

from jobs import verify
from jobs.runtime import memory
from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq import capacity
from reelq.media import ffmpeg, process
from reelq.media.check import combing
from reelq.media.encode import chunk as commands
from reelq.media.encode import segments, stills
from reelq.media.encode.segments import WrongFrames
from reelq.media.process import ProgramFailed
from reelq.packaging.presentation import StepMedia
from reelq.planning import svt_av1
from reelq.planning.chunks import MOST_THREADS, Chunk
from reelq.planning.plan import Plan
from reelq.storage import storage
from reelq.workflow.result import StepResult
from reelq.workflow.steps import Step, cannot_copy


class Encoded(NamedTuple):
    chunk: Chunk
    media: StepMedia
    is_damaged: bool


class _Enough(Exception):
    """A viewer has taken the later segments over, and ffmpeg has written the earlier ones."""


class _Combed(Exception):
    """The picture is interlaced here, although the source's header does not say so."""


@step
def run(job: Attempt) -> StepResult:
    plan = job.plan
    try:
        with storage().readable(plan.input) as location:
            chunk, media, is_damaged = _encode_without_combing(job, location)
    except (WrongFrames, ProgramFailed) as failure:
        if plan.rungs[0].copied:
            raise cannot_copy() from None
        if not _nothing_decodes(failure):
            raise
        chunk, media, _ = _encode(job, plan, None)
        media, is_damaged = media.but(blank=True), True
    if is_damaged and plan.rungs[0].copied:  # Browsers give up on flaws that ffmpeg hides.
        raise cannot_copy()
    (job.scratch / commands.THUMBNAILS).rename(job.out / commands.THUMBNAILS)
    if job.output.on_demand and job.step.viewer:  # No later check may ever come.
        verify.new_chunk(job, media)
    span = f"between {plan.time_of(chunk.start):.1f} s and {plan.time_of(chunk.end):.1f} s"
    warning = f"The picture is {'missing' if media.blank else 'damaged'} {span}."
    warnings = [warning] if is_damaged else []
    return StepResult(media=media, warnings=warnings, work=plan.time_of(chunk.frames))


def _nothing_decodes(failure: WrongFrames | ProgramFailed) -> bool:
    return failure.empty if isinstance(failure, WrongFrames) else ffmpeg.shows_damage(failure.log)


def _chunk_of(job: Attempt, step: Step) -> Chunk:
    chunk = job.planned_chunk.part(step.first, step.end)
    # An encoder's threads wait for each other, so one more than there are cores keeps all in use.
    wanted = min(capacity.cores() + 1, MOST_THREADS) if step.haste else chunk.threads
    return chunk.but(threads=memory.threads_that_fit(job.plan, wanted))


def _suited_to_the_picture(job: Attempt, location: str) -> Plan:
    """AV1's settings follow the chunk's first frame."""
    plan = job.plan
    if plan.rungs[0].codec == "av1":
        with suppress(ProgramFailed, ValueError):  # The encode deals with a damaged source.
            first = stills.source_frame(plan, job.planned_chunk, location, job.scratch)
            return plan.but(rungs=svt_av1.suited_to(stills.complexity(first), plan.rungs))
    return plan


def _encode_without_combing(job: Attempt, location: str) -> Encoded:
    """Judging every frame is costly, so it starts only when a sample has shown the need."""
    plan = _suited_to_the_picture(job, location)
    assert plan.picture
    try:
        return _encode(job, plan, location)
    except _Combed:
        if plan.rungs[0].copied:
            raise cannot_copy() from None
        (job.scratch / combing.SAMPLES).unlink()
        return _encode(job, plan.but(picture=plan.picture.but(interlaced=True)), location)


def _encode(job: Attempt, plan: Plan, location: str | None) -> Encoded:
    assert plan.picture
    done, watch = job.step, combing.Watch(plan.picture, job.scratch)
    chunk = _chunk_of(job, done)
    raws = {rung: job.scratch / f"{rung.name}.raw" for rung in plan.rungs}

    def report(frames: int, _: float) -> None:
        nonlocal chunk, done
        job.work = plan.time_of(min(frames, chunk.frames))
        if watch.has_seen_combing():
            raise _Combed
        if (now := job.step) != done:
            shorter = _chunk_of(job, now)
            if all(segments.holds(raw, shorter.frames) for raw in raws.values()):
                chunk, done = shorter, now
                raise _Enough

    try:
        with memory.reserved(memory.megabytes(plan, chunk.threads)):
            ffmpeg.run(commands.command(plan, chunk, location, job.scratch), report)
    except _Enough:
        for raw in raws.values():
            segments.cut_off(raw, chunk.frames)
    if watch.has_seen_combing():
        raise _Combed
    tracks = {r.name: segments.cut_rung(raw, plan, chunk, r, job.out) for r, raw in raws.items()}
    return Encoded(chunk, job.media(tracks, done), ffmpeg.shows_damage(process.history[-1].log))
