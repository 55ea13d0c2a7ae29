"""Find the words of one part of the speech, each with its time."""

import json

from jobs.runtime import memory
from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq import capacity
from reelq.planning.chunks import MOST_THREADS
from reelq.speech import calls, model
from reelq.storage import layout, storage
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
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
