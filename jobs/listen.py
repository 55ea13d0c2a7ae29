"""Find the speech in a video's first sound and its language, and cut it into parts at pauses."""

from contextlib import suppress
from pathlib import Path

from jobs.runtime import memory, sources
from jobs.runtime.attempt import Attempt
from jobs.runtime.examination import examine
from jobs.runtime.runner import step
from reelq import capacity
from reelq.base import languages
from reelq.base.errors import Crash
from reelq.media.encode import sound
from reelq.media.process import ProgramFailed
from reelq.planning.chunks import MOST_THREADS
from reelq.planning.plan import Plan
from reelq.planning.planner import make_plan
from reelq.planning.speech import SAMPLE_RATE
from reelq.speech import calls, model
from reelq.state.queue import admission
from reelq.storage import storage
from reelq.workflow.output import MODEL_SHARE, Speech
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
    if job.video.host_of(job.output).skipped:
        return StepResult(skipped=True)
    job.work = MODEL_SHARE
    key, source = examine(job)
    # The same options as its host's give the same clock, whatever was clipped or mended.
    plan = make_plan(source, job.profile, id=job.slot.folder, input=key, may_copy=False, workers=1)
    if not plan.sounds:
        return StepResult(speech=Speech(language=None, folder=job.slot.folder, parts=0))
    samples, workers = _decoded(job, plan), admission.workers_to_plan_for("low") or 1
    with memory.reserved(model.megabytes()):
        threads = min(capacity.cores(), MOST_THREADS)
        language, parts = calls.listen(samples, plan.profile.captions or "auto", workers, threads)
    names = map(calls.part_name, range(parts))
    storage().put({job.private_key(name): job.scratch / name for name in names})
    tag = language and languages.tag(language)
    return StepResult(speech=Speech(language=tag, folder=job.slot.folder, parts=parts))


def _decoded(job: Attempt, plan: Plan) -> Path:
    whole = plan.sounds[0].but(end_segment=None, channels=1, sample_rate=SAMPLE_RATE)
    target = job.scratch / "samples"
    with sources.tracks(job, plan, whole.source.indexes) as inputs:
        for even_out in sound.WAYS:
            with suppress(ProgramFailed):
                sound.encode(plan, whole, inputs, target, even_out=even_out, coding=sound.RAW)
                if abs(target.stat().st_size / 2 / SAMPLE_RATE - plan.seconds) < 0.15:
                    return target
    raise Crash("encoder_failed", "The sound did not come out as long as the video.")
