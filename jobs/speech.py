"""The steps that make automatic captions from a video's speech.

In order: `fetch_model`, `listen` (finds the speech and splits it into parts), `transcribe` (one job
for each part) and `caption` (joins the words into a captions track).
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jobs.runtime import memory, sources
from jobs.runtime.attempt import Attempt
from jobs.runtime.examination import examine
from jobs.runtime.runner import step
from reelq import capacity
from reelq.base.errors import Crash
from reelq.log import log
from reelq.media.encode import sound
from reelq.media.process import ProgramFailed
from reelq.packaging import captions, phrasing
from reelq.packaging.phrasing import Word
from reelq.planning.chunks import MOST_THREADS
from reelq.planning.plan import Plan
from reelq.planning.planner import make_plan
from reelq.planning.profile import Profile
from reelq.planning.speech import SAMPLE_RATE, Stretch
from reelq.settings import settings
from reelq.speech import calls, model
from reelq.speech.calls import Passage
from reelq.state.queue import admission
from reelq.storage import layout, storage
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import MODEL_SHARE, Speech
from reelq.workflow.tracks import SPEECH

_LISTENING_MEGABYTES = 300
# The most time ranges to list in the warning about speech that could not be captioned.
_MOST_NAMED = 10


@step
def fetch_model(job: Attempt) -> StepResult:
    """Download the speech model if this machine lacks it.

    Workers run this step beside their encoding work, so a slow download holds up no encode.
    """
    logged = set()

    def report(share: float) -> None:
        job.work = MODEL_SHARE * share
        if (percent := 10 * int(10 * share)) not in logged:
            logged.add(percent)
            log.info("fetching the speech model", model=settings().speech_model, percent=percent)

    calls.fetch(report)
    return StepResult()


@step
def listen(job: Attempt) -> StepResult:
    """Find the speech in the first audio track, and store it in parts for parallel transcription.

    The parts are split at pauses in the speech.
    """
    output, folder = job.output, job.slot.folder
    if any(
        (t.source, t.made_as) == (output.source, SPEECH) and t.is_a_persons
        for t in job.video.tracks
    ):
        return StepResult(skipped=True)  # A person has corrected or deleted the earlier captions.
    job.work = MODEL_SHARE
    key, source = examine(job)
    spans = (output.clip.within(s.start - source.zero, s.end - source.zero) for s in source.sounds)
    if not any(spans):
        return StepResult(speech=Speech(folder=folder, parts=0))
    profile = Profile(format="m4a", clip_start=output.clip.start, clip_seconds=output.clip.seconds)
    plan = make_plan(source, profile, id=folder, input=key, may_copy=False, workers=1)
    samples, workers = _decoded(job, plan), admission.workers_to_plan_for(job.video, "low") or 1
    with memory.reserved(_LISTENING_MEGABYTES):
        parts = calls.listen(samples, workers)
    names = map(calls.part_name, range(parts))
    storage().put({job.private_key(name): job.scratch / name for name in names})
    return StepResult(speech=Speech(folder=folder, parts=parts, start=plan.start))


def _decoded(job: Attempt, plan: Plan) -> Path:
    whole = plan.sounds[0].but(end_segment=None, channels=2, sample_rate=SAMPLE_RATE)
    target = job.scratch / "samples"
    with sources.tracks(plan, job.source.size, job.scratch, whole.source.indexes) as inputs:
        for even_out in sound.WAYS:
            with suppress(ProgramFailed):
                sound.encode(plan, whole, inputs, target, even_out=even_out, coding=sound.RAW)
                if abs(target.stat().st_size / 4 / SAMPLE_RATE - plan.seconds) < 0.15:
                    return target
    raise Crash("encoder_failed", "The decoded audio does not match the video's length.")


@step
def transcribe(job: Attempt) -> StepResult:
    """Transcribe one part of the audio, and store the recognised words with their timestamps."""
    speech, name = job.output.speech, calls.part_name(job.step.index)
    assert speech
    part = job.scratch / name
    part.write_bytes(storage().read(f"{layout.home(job.video.id)}{speech.folder}/{name}"))
    threads = min(capacity.cores(), MOST_THREADS) if speech.parts == 1 else 1
    with memory.reserved(model.megabytes()):
        passages = calls.transcribe(part, job.output.recipe.language or "auto", threads)
    storage().write(job.private_key(calls.PASSAGES), json.dumps(passages).encode())
    return StepResult(speech=speech.but(heard={job.step.index: job.slot.folder}))


@step
def caption(job: Attempt) -> StepResult:
    """Join the words of all parts into the video's automatic captions."""
    speech, clip, home = job.output.speech, job.output.clip, layout.home(job.video.id)
    assert speech
    parts = (
        storage().read(f"{home}{speech.heard[n]}/{calls.PASSAGES}") for n in range(speech.parts)
    )
    passages = [Passage.from_json(fields) for part in parts for fields in json.loads(part)]
    end = clip.stop if job.source.parent else job.source.facts["duration_in_ms"] / 1000
    cues = captions.moved(phrasing.cues(*_by_language(passages)), speech.start)
    cues = captions.cut(cues, clip.start, min(clip.stop, end))
    warnings = _about_missed(
        [each.missed for each in passages if each.missed], speech.start - clip.start
    )
    if not cues:
        return StepResult(warnings=warnings or ["No speech was found to make captions from."])
    language = _main_language(passages)
    track = job.track(f"captions-{language}-auto.vtt", cues, "captions", SPEECH)
    return StepResult(
        tracks=[track.but(origin="speech", language=language, span=clip)], warnings=warnings
    )


def _by_language(passages: list[Passage]) -> Iterator[list[Word]]:
    """Yield the words in time order, as lists of consecutive words in the same language.

    The words need sorting because passages can overlap. If the model skips some speech in a
    passage, that speech is transcribed again and appended as a separate passage.
    """
    spoken = ((word, passage.language) for passage in passages for word in passage.words)
    in_order = sorted(spoken, key=lambda each: each[0].start)
    for _, run in itertools.groupby(in_order, lambda each: each[1]):
        yield [word for word, _ in run]


def _main_language(passages: list[Passage]) -> str:
    seconds = defaultdict[str, float](float)
    for passage in passages:
        seconds[passage.language] += sum(word.end - word.start for word in passage.words)
    return max(seconds, key=seconds.__getitem__)


def _about_missed(stretches: list[Stretch], offset: float) -> list[str]:
    named = [f"{a + offset:.0f} to {b + offset:.0f} s" for a, b in stretches[:_MOST_NAMED]]
    more = (
        f" and in {len(stretches) - len(named)} more places" if len(stretches) > len(named) else ""
    )
    return [f"Speech from {', '.join(named)}{more} could not be captioned."] if named else []
