"""The step that checks an output's stored segments against its planned frames and duration.

A video is not marked finished until this passes.
"""

import itertools
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import BadInput
from reelq.base.words import counted
from reelq.media import decode
from reelq.media.check import thumbnails
from reelq.packaging import fmp4
from reelq.packaging.presentation import Made, StepMedia
from reelq.planning.plan import LEAD_SECONDS
from reelq.planning.sound_grid import SoundGrid
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import Check
from reelq.workflow.task import PLAN_AGAIN, CheckFailed, Kind, Span

SAMPLED_CHUNKS = 3


@step
def run(job: Attempt) -> StepResult:
    """Check the stored segments' frame counts, timing, picture and sound.

    An output that is encoded on demand starts with only its first segments, so only those are
    checked. The step runs again if the rest are later encoded in the background.
    """
    presentation, details = job.presentation, {}
    plan, chunks = presentation.plan, presentation.chunks
    if chunks:
        if all(made.media.blank for made in chunks) and not job.output.is_on_demand:
            raise BadInput("undecodable", "The picture is too damaged to decode. Export it again.")
        frames = _frames(job)
        where = f", right in all {len(chunks)} chunks" if len(chunks) > 1 else ""
        details["frames"] = f"{counted(frames, 'frame')} in each rendition{where}"
        details["length"] = f"every rendition runs unbroken for {plan.time_of(frames):.3f} s"
        last = len(chunks) - 1
        sampled = sorted({last * n // (SAMPLED_CHUNKS - 1) for n in range(SAMPLED_CHUNKS)})
        details["picture"] = _picture(job, chunks[0].media, [chunks[n] for n in sampled])
    if plan.sounds:
        details["sound"] = _sound(job)
    if not job.output.is_on_demand:
        _require_no_gap(job)
    name, scope = plan.profile.name, "so far, " if job.output.is_on_demand else ""
    return StepResult(
        checks=[Check(profile=name, name=n, ok=True, detail=scope + d) for n, d in details.items()]
    )


def _failed(
    job: Attempt, check: str, problem: str, kind: Kind, faulty: Iterable[Made]
) -> CheckFailed:
    message = f"The output failed its {check} check: {problem}."
    if kind is Kind.CHUNK and (job.plan.rungs[0].copied or job.plan.stored_inits):
        # The chunks were copied from the source or from an earlier output, and copying them again
        # would fail again. Plan the output anew, with every chunk encoded.
        return CheckFailed(message, check, [PLAN_AGAIN])
    return CheckFailed(
        message, check, [Span(kind, n, media.first, media.end) for n, media in faulty]
    )


def _require_no_gap(job: Attempt) -> None:
    """Raise unless each rendition and audio track is continuous, and as long as planned.

    Separate jobs each make a run of segments, so each run must start where the previous one ends.
    """
    for track in (*job.presentation.rungs, *job.presentation.sounds):
        runs = [media.tracks[track.name] for media in track.media]
        joins = all(a.end == b.start / b.timescale for a, b in itertools.pairwise(runs))
        planned = (
            job.plan.time_of(job.plan.frames)
            if track in job.presentation.rungs
            else job.plan.seconds
        )
        if not joins or abs(runs[-1].end - LEAD_SECONDS - planned) > 0.15:
            message = f"The output failed its length check: {track.name} has a gap."
            raise CheckFailed(message, "length", [PLAN_AGAIN])


def _shares_decoder_settings(media: StepMedia, opening: StepMedia) -> bool:
    return all(run.setup == opening.tracks[name].setup for name, run in media.tracks.items())


def _samples(job: Attempt, media: StepMedia, track: str) -> list[fmp4.Sample]:
    """Return the track's MP4 samples (frames or audio packets), with timing but no payload.

    Segments that are missing or fail their checksum are skipped.
    """
    found: list[fmp4.Sample] = []
    for number, segment in enumerate(media.tracks[track].segments):
        with suppress(FileNotFoundError):
            data = job.read(media.segment_path(track, number))
            if zlib.crc32(data) == segment.crc:
                found += [sample._replace(data=b"") for sample in fmp4.samples(data)]
    return found


def _frames(job: Attempt) -> int:
    chunks = job.presentation.chunks
    problems: list[tuple[Made, str, str]] = []
    for made in chunks:
        if problem := _problem_with(job, made):
            problems.append((made, *problem))
    if problems:
        _, check, text = problems[0]
        raise _failed(job, check, text, Kind.CHUNK, (made for made, *_ in problems))
    return sum(job.presentation.chunk_of(made).frames for made in chunks)


def _problem_with(job: Attempt, made: Made) -> tuple[str, str] | None:
    """Return the name of the check that this chunk fails and the problem, or None if it passes."""
    plan, chunk = job.plan, job.presentation.chunk_of(made)
    start, tick = LEAD_SECONDS * plan.timescale, plan.frame_ticks
    wanted = range(start + chunk.start * tick, start + chunk.end * tick, tick)
    for rung in plan.rungs:
        shown = sorted(frame.time + frame.delay for frame in _samples(job, made.media, rung.name))
        where = f"chunk {made.index_in_plan} of {rung.name}"
        if len(shown) != chunk.frames:
            return "frames", f"{where} has {len(shown)} whole frames of {chunk.frames}"
        if shown != list(wanted):
            return "length", f"{where} is not at its place in time"
    if not _shares_decoder_settings(made.media, job.presentation.chunks[0].media):
        return "frames", f"chunk {made.index_in_plan} needs other decoder settings than chunk 0"
    return None


def _sound(job: Attempt) -> str:
    for made in job.presentation.sound_parts:
        part = job.presentation.sound_of(made)
        run = made.media.tracks[part.name]
        ticks = sum(packet.duration for packet in _samples(job, made.media, part.name))
        end = (run.start + ticks) / run.timescale
        ends_well = part.end_segment or SoundGrid(job.plan, part).is_as_long_as_planned(end)
        if end != run.end or not ends_well:
            problem = f"{part.name} lacks {max(run.end - end, 0):.2f} s, or ends at the wrong time"
            raise _failed(job, "sound", problem, Kind.SOUND, [made])
    seconds = job.presentation.sounds[0].seconds if job.output.is_on_demand else job.plan.seconds
    return f"{counted(len(job.plan.sounds), 'track')}, lasting {seconds:.2f} s"


def _picture(job: Attempt, opening: StepMedia, sampled: Sequence[Made]) -> str:
    """Decode the first frame of each chunk in `sampled`, in every rendition, and check it.

    Each is compared with a thumbnail of the source's frame, saved when the chunk was encoded.
    `opening` is the video's first chunk, which has the init segments. Returns a summary.
    """
    plan, chunks = job.plan, [made.media for made in sampled]

    def first_frames(rung: str) -> bytes:
        segments = (job.read(media.segment_path(rung, 0)) for media in chunks)
        firsts = (fmp4.segment([next(fmp4.samples(segment))]) for segment in segments)
        return job.read(opening.init_path(rung)) + b"".join(firsts)

    try:
        wanted = [thumbnails.split(plan, job.read(media.thumbnails_path))[0] for media in chunks]
        numbers = range(len(chunks))
        decoded = [decode.thumbnails(plan, first_frames(r.name), numbers) for r in plan.rungs]
        worst = max(
            thumbnails.difference(*pair)
            for got in decoded
            for pair in zip(wanted, got, strict=True)
        )
    except (decode.Undecodable, FileNotFoundError, ValueError, IndexError):
        raise _failed(job, "picture", "its frames cannot be decoded", Kind.CHUNK, sampled) from None
    if worst > thumbnails.MOST_DIFFERENCE:
        problem = f"a frame differs from the source's by {worst:.0f} levels"
        raise _failed(job, "picture", problem, Kind.CHUNK, sampled)
    sample = counted(len(sampled), "frame")
    return f"in {sample} of each rendition, within {worst:.1f} levels of the source"
