"""The step that encodes one chunk (a range of the video's frames) in every rendition."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jobs.runtime import memory, reuse
from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq import capacity
from reelq.media import ffmpeg, graph, process
from reelq.media.check import combing
from reelq.media.encode import chunk as commands
from reelq.media.encode import picture, segments, stills
from reelq.media.encode.segments import WrongFrames
from reelq.media.process import ProgramFailed
from reelq.packaging.presentation import SegmentRun
from reelq.planning import svt_av1
from reelq.planning.chunks import MOST_THREADS, Chunk
from reelq.planning.plan import Plan
from reelq.planning.rung import Rung
from reelq.state.records import plans
from reelq.storage import storage
from reelq.workflow.attempts import StepResult
from reelq.workflow.task import cannot_copy

# Encoding only the largest rendition takes roughly this fraction of the CPU time needed to encode
# all renditions.
_ONE_RENDITION = 0.7
# A chunk must last at least this many seconds for its CPU time to decide whether the video is too
# slow to encode on demand. In a shorter chunk, ffmpeg's startup skews the measurement.
_LONG_ENOUGH_TO_JUDGE = 1.5


class Flaws(NamedTuple):
    damaged: bool = False
    # True if none of the chunk's source frames could be decoded, so black frames were encoded.
    blank: bool = False


class _Combed(Exception):
    """The frames being encoded look interlaced, although the source's header does not say so."""


@step
def run(job: Attempt) -> StepResult:
    plan, asked, tracks = job.plan, job.step, dict[str, SegmentRun]()
    whole = plans.chunk(job.video.id, job.output.id, asked.index)
    chunk = whole.part(asked.first, asked.end)
    if retimed := reuse.retime(job, chunk):
        return StepResult(media=job.media(retimed), work=plan.time_of(chunk.frames), reused=True)
    chunk = chunk.but(threads=memory.threads_that_fit(plan, chunk.threads))

    def cut() -> None:
        for rung in plan.rungs:
            raw = job.scratch / f"{rung.name}.raw"
            tracks[rung.name] = segments.cut_rung(raw, plan, chunk, rung, job.out)

    def report(frames: int) -> None:
        job.work = plan.time_of(min(frames, chunk.frames))

    began, seconds = process.cpu_seconds(), plan.time_of(chunk.frames)
    flaws = encode(_suited_to_the_picture(job, whole), chunk, job.scratch, cut, report)
    cores = _ONE_RENDITION * (process.cpu_seconds() - began) / seconds
    (job.scratch / commands.THUMBNAILS).rename(job.out / commands.THUMBNAILS)
    first = chunk.start + (_intact_frames(job, chunk) if flaws.damaged and not flaws.blank else 0)
    span = f"between {plan.time_of(first):.1f} s and {plan.time_of(chunk.end):.1f} s"
    warning = f"The picture is {'missing' if flaws.blank else 'damaged'} {span}."
    return StepResult(
        media=job.media(tracks).but(blank=flaws.blank),
        warnings=[warning] if flaws.damaged else [],
        work=seconds,
        too_heavy=seconds >= _LONG_ENOUGH_TO_JUDGE and cores > min(capacity.cores(), MOST_THREADS),
    )


def _intact_frames(job: Attempt, chunk: Chunk) -> int:
    """Count the chunk's frames that come before its first decoding error.

    ffmpeg's log gives no times for errors, so this decodes again and stops at the first one.
    """
    listing = job.scratch / "intact"
    with storage().readable(job.plan.input) as location:
        frames = picture.timed(picture.source(job.plan, chunk, location), job.plan, chunk)
        lines = frames.output(listing, {**ffmpeg.EVERY_FRAME, "f": "framecrc", "flush_packets": 1})
        try:
            ffmpeg.run(["-xerror", *graph.command(lines)])
        except ProgramFailed:
            written = listing.read_bytes().splitlines() if listing.exists() else []
            return min(sum(not line.startswith(b"#") for line in written), chunk.frames - 1)
    return 0


def _suited_to_the_picture(job: Attempt, chunk: Chunk) -> Plan:
    """Return the output's encoding plan, with AV1 settings tuned to this chunk's content.

    The settings depend on the brightness and the amount of fine detail of the chunk's first frame.
    A plan for another codec is returned unchanged.
    """
    plan = job.plan
    if plan.rungs[0].codec == "av1":
        # If the source is damaged here, keep the defaults. The encode itself handles the damage.
        with suppress(ProgramFailed, ValueError), storage().readable(plan.input) as location:
            first = stills.source_frame(plan, chunk, location, job.scratch)
            return plan.but(rungs=svt_av1.suited_to(stills.complexity(first), plan.rungs))
    return plan


def encode(
    plan: Plan,
    chunk: Chunk,
    folder: Path,
    cut: Callable[[], None],
    report: Callable[[int], None] = lambda frames: None,
    only: Rung | None = None,
    *,
    is_second_try: bool = False,
) -> Flaws:
    """Encode the chunk to `<rendition name>.raw` in `folder`, for each rendition or just `only`.

    The caller's `cut` is then called to split those files into segments. `report` is called with
    the number of frames encoded so far.

    Testing every frame for combing (the stripes of interlaced video) is costly, so only a few
    frames are tested. If they show combing, the encode starts again with a deinterlacer.
    """
    rungs = (only,) if only else plan.rungs
    is_copy = rungs[0].copied

    def once(plan: Plan, location: str | None) -> bool:
        """Run ffmpeg and `cut` once. Return whether the source is damaged."""
        assert plan.picture
        watch = combing.Watch(plan.picture, folder)

        def look(frames: int, _: float) -> None:
            if watch.has_seen_combing():
                raise _Combed
            report(frames)

        for earlier in (combing.SAMPLES, *(f"{rung.name}.raw" for rung in rungs)):
            (folder / earlier).unlink(missing_ok=True)
        needed = 0 if is_copy and only else memory.megabytes(plan.but(rungs=rungs), chunk.threads)
        with memory.reserved(needed):
            log = ffmpeg.run(commands.command(plan, chunk, location, folder, only), look)
        if watch.has_seen_combing():
            raise _Combed
        cut()
        return ffmpeg.shows_damage(log)

    assert plan.picture
    try:
        with storage().readable(plan.input) as location:
            try:
                is_damaged = once(plan, location)
            except _Combed:
                if is_copy:
                    raise cannot_copy() from None
                is_damaged = once(plan.but(picture=plan.picture.but(interlaced=True)), location)
    except (WrongFrames, ProgramFailed) as failure:
        if is_copy:
            raise cannot_copy() from None
        if not (
            failure.empty if isinstance(failure, WrongFrames) else ffmpeg.shows_damage(failure.log)
        ):
            raise
        if not is_second_try:
            # A broken read from storage looks like damage. Retry once: only real damage repeats.
            return encode(plan, chunk, folder, cut, report, only, is_second_try=True)
        once(plan, None)
        return Flaws(damaged=True, blank=True)
    # ffmpeg conceals decoding errors but browsers stop at them, so a damaged source must be
    # re-encoded rather than copied.
    if is_damaged and is_copy:
        raise cannot_copy()
    return Flaws(damaged=is_damaged)
