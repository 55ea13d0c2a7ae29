"""Run the speech program (`__main__.py`) as a subprocess, and read its result."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cachetools.func import ttl_cache

from reelq.base.errors import BadInput, Crash, Outage
from reelq.media import process
from reelq.packaging.phrasing import Word
from reelq.planning.speech import Stretch
from reelq.speech import model

PASSAGES = "passages.json"
Progress = Callable[[float], object]


class Passage(NamedTuple):
    """The transcribed words of a piece of audio that is all in one language."""

    language: str
    words: Sequence[Word]
    has_speech: bool = True  # False if the model takes the sound for music or noise.
    # A time range in which a voice was detected but the model transcribed no words, if any.
    missed: Stretch | None = None

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> "Passage":
        language, words, has_speech, missed = fields
        return cls(
            language, [Word(*word) for word in words], has_speech, missed and Stretch(*missed)
        )


def part_name(number: int) -> str:
    return f"part-{number}.npz"


def _call(task: str, progress: Progress = lambda share: None, **arguments: Any) -> Any:
    model.require_installed()
    answer: dict[str, Any] = {}

    def read(line: bytes) -> None:
        answer.update(message := json.loads(line))
        if "fetched" in message:
            progress(message["fetched"])

    command = [sys.executable, "-P", "-m", "reelq.speech", task, json.dumps(arguments)]
    try:
        # The program needs our environment for the settings, and for a proxy or Hugging Face token.
        process.run(command, read, environment=os.environ, is_ffmpeg=False)
    except process.ProgramFailed as failure:
        message = f"The speech model failed: {failure.last_line}"
        raise Crash("transcription_failed", message) from None
    if "code" in answer:
        raise (Outage if answer["is_outage"] else BadInput)(answer["code"], answer["message"])
    return answer["result"]


def require_model(language: str = "auto") -> None:
    """Raise if automatic captions cannot be made in this language with the configured model.

    The model must be on disk or available at Hugging Face. Whether it knows the language can be
    checked only once it is on disk.
    """
    model.require_installed()
    if language != "auto":
        model.code_of(language)
    if not (model.is_ready() or model.given_folder()) and (fault := _trouble_at_the_hub()):
        raise type(fault)(fault.code, fault.message)


@ttl_cache(ttl=60)
def _trouble_at_the_hub() -> BadInput | Outage | None:
    """Look the model up at Hugging Face. Return None if it is found, or else the error.

    The error is returned instead of raised so that `ttl_cache` caches it. Otherwise every upload
    would wait for a timeout while Hugging Face is down.
    """
    try:
        _call("look")
    except (BadInput, Outage) as fault:
        return fault
    return None


def fetch(progress: Progress) -> None:
    model.require_installed()
    if not model.is_ready():
        _call("fetch", progress)


def listen(stereo: Path, workers: int) -> int:
    return int(_call("listen", sound=str(stereo), workers=workers))


def transcribe(part: Path, language: str, threads: int) -> list[Passage]:
    found = _call("transcribe", part=str(part), language=language, threads=threads)
    return list(map(Passage.from_json, found))
