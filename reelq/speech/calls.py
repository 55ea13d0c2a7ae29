"""Start the speech program, and take its answer."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cachetools.func import ttl_cache

from reelq.base.errors import BadInput, Crash, Outage
from reelq.media import process
from reelq.packaging.phrasing import Word
from reelq.speech import model

WORDS = "words.json"
Progress = Callable[[float], object]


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
        # It needs the environment for the settings, and for a proxy or token for the hub.
        process.run(command, read, environment=os.environ, may_idle=True)
    except process.ProgramFailed as failure:
        message = f"The speech model failed: {failure.last_line}"
        raise Crash("transcription_failed", message) from None
    if "code" in answer:
        raise (Outage if answer["is_outage"] else BadInput)(answer["code"], answer["message"])
    return answer["result"]


def require_model() -> None:
    """It is here, or the hub has it."""
    model.require_installed()
    if not (model.is_ready() or model.given_folder()) and (fault := _trouble_at_the_hub()):
        raise type(fault)(fault.code, fault.message)


@ttl_cache(ttl=60)
def _trouble_at_the_hub() -> BadInput | Outage | None:
    """A bad answer is remembered too, or each upload would wait for a hub that is away."""
    try:
        _call("look")
    except (BadInput, Outage) as fault:
        return fault
    return None


def fetch(progress: Progress) -> None:
    model.require_installed()
    if not model.is_ready():
        _call("fetch", progress)


def listen(sound: Path, language: str, workers: int, threads: int) -> tuple[str | None, int]:
    spoken, parts = _call(
        "listen", sound=str(sound), language=language, workers=workers, threads=threads
    )
    return spoken, parts


def transcribe(part: Path, language: str, threads: int) -> list[Word]:
    found = _call("transcribe", part=str(part), language=language, threads=threads)
    return [Word(*word) for word in found]
