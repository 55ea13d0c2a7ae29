"""Check what is in storage against the plan. A video is not finished until this passes."""

import zlib
from contextlib import suppress

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import BadInput
from reelq.media import stills, thumbnails
from reelq.media.process import ProgramFailed
from reelq.packaging import fmp4
from reelq.packaging.step_media import StepMedia
from reelq.planning.plan import LEAD_SECONDS
from reelq.workflow.output import Check
from reelq.workflow.result import StepResult
from reelq.workflow.steps import CheckFailed, Kind

SAMPLED_CHUNKS = 3
MOST_DIFFERENCE = 14  # In levels of 255.


@step
def run(job: Attempt) -> StepResult:
    plan = job.presentation.plan
    details = {}
    if plan.chunks:
        if all(media.blank for media in job.presentation.chunks):
            raise BadInput("undecodable", "The picture is too damaged to decode. Export it again.")
        details["frames"] = _frames(job)
        details["length"] = f"every rung runs unbroken for {plan.time_of(plan.frames):.3f} s"
        details["picture"] = _picture(job)
    if plan.sounds:
        details["sound"] = _sound(job)
    name = plan.profile.name
    return StepResult(
        checks=[Check(profile=name, name=n, ok=True, detail=d) for n, d in details.items()]
    )


def _failed(job: Attempt, check: str, problem: str, kind: Kind, faulty: list[int]) -> CheckFailed:
    message = f"The output failed its {check} check: {problem}."
    if kind is Kind.CHUNK and job.presentation.plan.rungs[0].copied:
        return CheckFailed(message, check, Kind.PREPARE)  # Copying again would give the same.
    return CheckFailed(message, check, kind, faulty)


def _samples(job: Attempt, media: StepMedia, track: str) -> list[fmp4.Sample]:
    """The timing of each sample. A segment that is missing or has changed gives none."""
    found: list[fmp4.Sample] = []
    for number, segment in enumerate(media.tracks[track].segments):
        with suppress(FileNotFoundError):
            data = job.read(media.segment_path(track, number))
            if zlib.crc32(data) == segment.crc:
                found += [sample._replace(data=b"") for sample in fmp4.samples(data)]
    return found


def _frames(job: Attempt) -> str:
    plan, made = job.presentation.plan, job.presentation.chunks
    problems: dict[int, tuple[str, str]] = {}
    for index, (chunk, media) in enumerate(zip(plan.chunks, made, strict=True)):
        start, tick = LEAD_SECONDS * plan.timescale, plan.frame_ticks
        wanted = range(start + chunk.start * tick, start + chunk.end * tick, tick)
        for rung in plan.rungs:
            shown = sorted(frame.time + frame.delay for frame in _samples(job, media, rung.name))
            where = f"chunk {index} of {rung.name}"
            if len(shown) != chunk.frames:
                problems[index] = (
                    "frames",
                    f"{where} has {len(shown)} whole frames of {chunk.frames}",
                )
            elif shown != list(wanted):
                problems[index] = "length", f"{where} is not at its place in time"
            elif media.tracks[rung.name].setup != made[0].tracks[rung.name].setup:
                problems[index] = "frames", f"{where} needs other decoder settings than chunk 0"
    if problems:
        raise _failed(job, *next(iter(problems.values())), Kind.CHUNK, list(problems))
    return f"{plan.frames} frames in each rung, right in all {len(made)} chunks"


def _sound(job: Attempt) -> str:
    plan = job.presentation.plan
    for index, (part, media) in enumerate(
        zip(plan.sound_parts, job.presentation.sound_parts, strict=True)
    ):
        track = media.tracks[part.name]
        ticks = sum(packet.duration for packet in _samples(job, media, part.name))
        end = (track.start + ticks) / track.timescale
        if end != track.end or not (part.end_segment or part.fits(end)):
            problem = (
                f"{part.name} lacks {max(track.end - end, 0):.2f} s, or ends at the wrong time"
            )
            raise _failed(job, "sound", problem, Kind.SOUND, [index])
    return f"{len(plan.sounds)} track(s), each lasting {plan.seconds:.2f} s"


def _picture(job: Attempt) -> str:
    """Decode some chunks' first frames, and compare each with the source's frame as decoded."""
    plan, made = job.presentation.plan, job.presentation.chunks
    last = len(made) - 1
    sampled = sorted({last * n // (SAMPLED_CHUNKS - 1) for n in range(SAMPLED_CHUNKS)})
    excerpts = [job.scratch / f"{track.name}.mp4" for track in job.presentation.rungs]
    try:
        for track, excerpt in zip(job.presentation.rungs, excerpts, strict=True):
            segments = (job.read(made[index].segment_path(track.name, 0)) for index in sampled)
            firsts = (fmp4.segment([next(fmp4.samples(segment))]) for segment in segments)
            excerpt.write_bytes(job.read(track.init_path) + b"".join(firsts))
        wanted = [thumbnails.split(plan, job.read(made[i].thumbnails_path))[0] for i in sampled]
        decoded = [thumbnails.split(plan, data) for data in stills.keyframes(plan, excerpts)]
        worst = max(
            thumbnails.difference(*pair)
            for got in decoded
            for pair in zip(wanted, got, strict=True)
        )
    except (ProgramFailed, FileNotFoundError, ValueError, IndexError):
        raise _failed(job, "picture", "its frames cannot be decoded", Kind.CHUNK, sampled) from None
    if worst > MOST_DIFFERENCE:
        raise _failed(
            job,
            "picture",
            f"a frame differs from the source's by {worst:.0f} levels",
            Kind.CHUNK,
            sampled,
        )
    return f"{len(sampled)} frames of each rung are within {worst:.1f} levels of the source's"
