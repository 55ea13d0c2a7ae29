"""Locate the speech-to-text model on disk, and check that it and its libraries are usable."""

import hashlib
import importlib.util
import json
import re
from functools import cache
from pathlib import Path

from reelq.base import languages
from reelq.base.errors import BadInput
from reelq.settings import settings

CONVERTED_WEIGHTS, PUBLISHED_WEIGHTS = "model.bin", "model.safetensors"
INSTALL = 'Install it with `pip install ".[captions]"` in reelq\'s folder, or run scripts/setup'
# Maps standard language tags to Whisper's codes, for the languages in which they differ.
_OWN_CODES = {"nb": "no", "jv": "jw", "fil": "tl"}
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def given_folder() -> Path | None:
    """The local folder that `REELQ_SPEECH_MODEL` names. None if it names a Hugging Face model."""
    name = settings().speech_model
    path = Path(name).expanduser()
    return path.resolve() if path.is_dir() or not _HUB_NAME.fullmatch(name) else None


def folder() -> Path:
    """The folder that holds the model in CTranslate2's format, or will once it is fetched."""
    given, name = given_folder(), settings().speech_model.replace("/", "--")
    if given and (given / CONVERTED_WEIGHTS).exists():
        return given
    if given:
        name = f"{given.name}-{hashlib.sha256(bytes(given)).hexdigest()[:8]}"
    return settings().models_folder / name


def is_ready() -> bool:
    return (folder() / CONVERTED_WEIGHTS).exists()


def code_of(tag: str) -> str:
    """Return Whisper's code for a language tag, such as "pt" for "pt-BR".

    Raise `BadInput` if the model does not know the language. That check is skipped until the model
    has been downloaded.
    """
    main = tag.partition("-")[0]
    code = _OWN_CODES.get(main, main)
    if is_ready() and code not in _languages(folder()):
        message = f"The speech model {settings().speech_model} does not know the language {tag}."
        raise BadInput("unsupported_language", message)
    return code


def tag_of(code: str) -> str:
    return languages.tag(next((tag for tag, own in _OWN_CODES.items() if own == code), code))


@cache
def _languages(ready: Path) -> set[str]:
    """The codes of the languages that the model in this folder supports.

    An English-only model has the other languages' tokens too, but lists no `lang_ids`.
    """
    if not json.loads((ready / "config.json").read_bytes()).get("lang_ids"):
        return {"en"}
    return set(re.findall(r"<\|([a-z]{2,3})\|>", (ready / "tokenizer.json").read_text("utf-8")))


def megabytes() -> int:
    """Estimate one transcription's peak memory in megabytes, a little above what was measured."""
    weights = folder() / CONVERTED_WEIGHTS
    return 250 + 2 * weights.stat().st_size // 10**6 if is_ready() else 1000


def has_runtime() -> bool:
    return importlib.util.find_spec("faster_whisper") is not None


def unusable(why: str) -> BadInput:
    name = settings().speech_model
    return BadInput(
        "speech_model_missing",
        f"The speech model {name} {why}. Set REELQ_SPEECH_MODEL to a Whisper model's name at "
        "Hugging Face, such as openai/whisper-small, or to its folder.",
    )


def require_installed() -> None:
    """Raise unless the optional `captions` dependencies are installed. Uses no network.

    If `REELQ_SPEECH_MODEL` names a local folder, also raise unless it has all the model's files.
    """
    if not has_runtime():
        message = f"Captions from speech need the extra reelq[captions]. {INSTALL}."
        raise BadInput("captions_not_installed", message)
    if given := given_folder():
        names = {file.name for file in given.glob("*")}
        if not given.is_dir():
            raise unusable("is no folder")
        require_files(names)


def require_files(names: set[str]) -> None:
    if not names & {CONVERTED_WEIGHTS, PUBLISHED_WEIGHTS}:
        raise unusable(f"has no {PUBLISHED_WEIGHTS} or {CONVERTED_WEIGHTS}")
    described = set() if CONVERTED_WEIGHTS in names else {"generation_config.json"}
    if lacking := {"config.json", "tokenizer.json", *described} - names:
        raise unusable(f"has no {min(lacking)}")
