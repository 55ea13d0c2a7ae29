"""Join the words of all parts into the video's automatic captions."""

import json
import math

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.packaging import captions, phrasing
from reelq.packaging.phrasing import Word
from reelq.speech.calls import WORDS
from reelq.storage import layout, storage
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
    speech, home = job.output.speech, layout.home(job.video.id)
    assert speech
    parts = (storage().read(f"{home}{speech.heard[n]}/{WORDS}") for n in range(speech.parts))
    words = [Word(*word) for part in parts for word in json.loads(part)]
    seconds = job.video.host_of(job.output).seconds or math.inf
    cues = captions.shifted(phrasing.cues(words), 0, seconds)
    if not (cues and speech.language):
        return StepResult(captions=[], warnings=["No speech was found to make captions from."])
    (job.out / "captions.vtt").write_text(captions.webvtt(cues), "utf-8")
    file = job.file("captions.vtt", "captions", language=speech.language, label=speech.language)
    return StepResult(captions=[file.but(automatic=True)])
