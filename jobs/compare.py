"""The step that checks the encoded output directly against the uploaded file.

The `verify` step checks the output against the encoding plan, but the plan can be wrong too.
"""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq import capacity
from reelq.base.words import counted
from reelq.media.check import reference, thumbnails
from reelq.media.check.reference import HEARD_SECONDS, MOST_DIFFERENCE, Finding, Sample
from reelq.media.process import ProgramFailed
from reelq.packaging import fmp4
from reelq.packaging.presentation import Made, Track
from reelq.planning.plan import LEAD_SECONDS
from reelq.storage import storage
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import Check
from reelq.workflow.task import PLAN_AGAIN, CheckFailed

FEWEST_SAMPLES, MOST_SAMPLES, SECONDS_PER_SAMPLE = 2, 20, 45
_LONGEST_RUN_IN = 10  # The most seconds to decode from a keyframe to reach a sampled frame.


class _Cancels(Exception):
    """The source's stereo channels cancel each other in mono at one of the moments checked.

    One channel may have inverted polarity. This exception fails the check, so the output's encoding
    plan is made again, this time with the polarity measured over the whole audio track.
    """


@step
def run(job: Attempt) -> StepResult:
    plan = job.plan
    if not (inventory := plan.inventory):
        return StepResult()
    lack = inventory.shortfall(plan.used, plan.unwanted, plan.seconds, is_clip=plan.profile.is_clip)
    if problem := lack or inventory.excess([*plan.used, *plan.hosts_sounds], plan.seconds):
        raise _failed(problem)
    extent = "is a clip of the" if plan.profile.is_clip else "spans all"
    details = inventory.summary(plan.used, plan.unwanted)
    details[0] = f"{'its plan' if job.output.is_on_demand else 'it'} {extent} {details[0]}"
    if not inventory.damaged:
        details.append(_sampled(job))
    check = Check(profile=plan.profile.name, name="source", ok=True, detail="; ".join(details))
    return StepResult(checks=[check])


def _failed(problem: str) -> CheckFailed:
    message = f"The output failed its source check: {problem}."
    return CheckFailed(message, "source", [PLAN_AGAIN])


def _sampled(job: Attempt) -> str:
    def examine(seconds: float, made: Made | None) -> Finding | None:
        folder, found = Path(tempfile.mkdtemp(dir=job.scratch)), None
        # Skip a moment that cannot be read: the `verify` step reports faults in the output's files.
        with suppress(ProgramFailed, FileNotFoundError, ValueError, IndexError):
            sample = _sample(job, seconds, made, folder)
            found = reference.compare(job.plan, location, sample, folder)
        # A chunk copied from an earlier output has thumbnails made from compressed frames instead
        # of from the source, so allow twice the difference.
        allowed = MOST_DIFFERENCE * (2 if made and job.presentation.chunk_of(made).stored else 1)
        if found and found.difference > allowed:
            raise _failed(f"the frame at {seconds:.1f} s is not the one in the source")
        if found and found.cancels and not job.plan.knows_polarity:
            raise _Cancels
        if found and found.unheard:
            raise _failed(f"track {found.unheard[0]} cannot be heard at {seconds:.1f} s")
        return found

    # Check up to two moments at once. The steps that run alongside this one, such as `verify`,
    # usually finish before it does, which leaves a core free for a second decode.
    at_once = min(capacity.workers(), 2)
    with storage().readable(job.plan.input) as location, ThreadPool(at_once) as pool:
        try:
            findings = list(filter(None, pool.starmap(examine, list(_places(job)))))
        except _Cancels:
            job.note_source(lambda source: source.but(cancels_in_mono=True))
            raise _failed("its two channels cancel each other when played in mono") from None
    worst = max((found.difference for found in findings), default=0)
    within = f", within {worst:.1f} levels" if job.plan.rungs else ""
    return f"a separate decode matches at {counted(len(findings), 'moment')}{within}"


def _places(job: Attempt) -> Iterator[tuple[float, Made | None]]:
    """Yield the times at which to compare output and source, each with the chunk starting there.

    The encoded chunks are split into equal groups. From each group, this picks the chunk that needs
    the least decoding from a keyframe of the source. For audio-only output, the times are evenly
    spaced and the chunk is None.
    """
    plan, presentation = job.plan, job.presentation
    count = min(max(FEWEST_SAMPLES, int(plan.seconds / SECONDS_PER_SAMPLE)), MOST_SAMPLES)
    if not plan.rungs:
        yield from ((plan.seconds * n / count, None) for n in range(count))
        return

    def run_in(made: Made) -> float:
        chunk = presentation.chunk_of(made)
        return 0 if chunk.on_keyframe else plan.time_of(chunk.lead)

    usable = [m for m in presentation.chunks if run_in(m) <= _LONGEST_RUN_IN and not m.media.blank]
    for n in range(count):
        if stretch := usable[n * len(usable) // count : (n + 1) * len(usable) // count]:
            made = min(reversed(stretch), key=run_in)
            yield plan.time_of(presentation.chunk_of(made).start), made


def _sample(job: Attempt, seconds: float, made: Made | None, folder: Path) -> Sample:
    frame = None
    if made and job.plan.picture and not job.plan.picture.untimed_step:
        # Instead of decoding the output's frame, use the thumbnail of it that was saved during the
        # encode. The `verify` step separately checks that a sample of the stored segments match
        # their thumbnails.
        frame = thumbnails.split(job.plan, job.read(made.media.thumbnails_path))[0]
    excerpts = {
        track.name: _excerpt(job, track, seconds, folder) for track in job.presentation.sounds
    }
    return Sample(seconds, frame, {name: file for name, file in excerpts.items() if file})


def _excerpt(job: Attempt, track: Track, seconds: float, folder: Path) -> Path | None:
    """Write the track's audio around the time `seconds` to an MP4 file, and return its path.

    Returns None if too little of the audio around that time has been encoded yet.
    """
    start, end = LEAD_SECONDS + seconds - 0.3, LEAD_SECONDS + seconds + HEARD_SECONDS + 0.3
    packets: list[fmp4.Sample] = []
    rate = track.first.timescale
    for media in track.media:
        time = (made := media.tracks[track.name]).start
        for number, segment in enumerate(made.segments):
            if time < end * rate and (time + segment.ticks) > start * rate:
                packets += fmp4.samples(job.read(media.segment_path(track.name, number)))
            time += segment.ticks
    packets = [packet for packet in packets if start * rate <= packet.time < end * rate]
    needed = min(HEARD_SECONDS + 0.2, job.plan.seconds - seconds - 0.1)
    if not packets or sum(packet.duration for packet in packets) < needed * rate:
        return None
    file = folder / f"{track.name}.mp4"
    file.write_bytes(job.read(track.init_path) + fmp4.segment(packets))
    return file
