"""Make captions from the speech: fetch_model -> listen -> transcribe, for each part -> caption."""

import json
from contextlib import suppress
from pathlib import Path

from jobs.runtime import memory, sources
from jobs.runtime.attempt import Attempt
from jobs.runtime.examination import examine
from jobs.runtime.runner import step
from reelq import capacity
from reelq.base import languages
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
from reelq.planning.speech import SAMPLE_RATE
from reelq.settings import settings
from reelq.speech import calls, model
from reelq.state.queue import admission
from reelq.storage import layout, storage
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import MODEL_SHARE, Speech
from reelq.workflow.tracks import SPEECH


@step
def fetch_model(job: Attempt) -> StepResult:
    """Unless this machine has it. As a transfer, this step holds no encode up."""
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
    """Find the first audio track's speech and its language, and cut it into parts at pauses."""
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
        return StepResult(speech=Speech(language=None, folder=folder, parts=0))
    profile = Profile(format="m4a", clip_start=output.clip.start, clip_seconds=output.clip.seconds)
    plan = make_plan(source, profile, id=folder, input=key, may_copy=False, workers=1)
    samples, workers = _decoded(job, plan), admission.workers_to_plan_for("low") or 1
    with memory.reserved(model.megabytes()):
        threads = min(capacity.cores(), MOST_THREADS)
        language, parts = calls.listen(samples, output.recipe.language or "auto", workers, threads)
    names = map(calls.part_name, range(parts))
    storage().put({job.private_key(name): job.scratch / name for name in names})
    tag = language and languages.tag(language)
    return StepResult(speech=Speech(language=tag, folder=folder, parts=parts, start=plan.start))


def _decoded(job: Attempt, plan: Plan) -> Path:
    whole = plan.sounds[0].but(end_segment=None, channels=1, sample_rate=SAMPLE_RATE)
    target = job.scratch / "samples"
    with sources.tracks(plan, job.source.size, job.scratch, whole.source.indexes) as inputs:
        for even_out in sound.WAYS:
            with suppress(ProgramFailed):
                sound.encode(plan, whole, inputs, target, even_out=even_out, coding=sound.RAW)
                if abs(target.stat().st_size / 2 / SAMPLE_RATE - plan.seconds) < 0.15:
                    return target
    raise Crash("encoder_failed", "The sound did not come out as long as the video.")


@step
def transcribe(job: Attempt) -> StepResult:
    """Find the words of one part of the speech, each with its time."""
    speech, name = job.output.speech, calls.part_name(job.step.index)
    assert speech
    assert speech.language
    part = job.scratch / name
    part.write_bytes(storage().read(f"{layout.home(job.video.id)}{speech.folder}/{name}"))
    threads = min(capacity.cores(), MOST_THREADS) if speech.parts == 1 else 1
    with memory.reserved(model.megabytes()):
        words = calls.transcribe(part, speech.language, threads)
    storage().write(job.private_key(calls.WORDS), json.dumps(words).encode())
    return StepResult(speech=speech.but(heard={job.step.index: job.slot.folder}))


@step
def caption(job: Attempt) -> StepResult:
    """Join the words of all parts into the video's automatic captions."""
    speech, clip, home = job.output.speech, job.output.clip, layout.home(job.video.id)
    assert speech
    parts = (storage().read(f"{home}{speech.heard[n]}/{calls.WORDS}") for n in range(speech.parts))
    words = [Word(*word) for part in parts for word in json.loads(part)]
    end = min(clip.stop, job.source.facts["duration_in_ms"] / 1000)
    cues = captions.cut(captions.moved(phrasing.cues(words), speech.start), clip.start, end)
    if not (cues and speech.language):
        return StepResult(warnings=["No speech was found to make captions from."])
    track = job.track(f"captions-{speech.language}-auto.vtt", cues, "captions", SPEECH)
    return StepResult(tracks=[track.but(origin="speech", language=speech.language, span=clip)])
