"""Download the speech model and convert it for CTranslate2, unless that is already done."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers
from tqdm import tqdm

from reelq.base import text
from reelq.base.errors import Outage
from reelq.settings import settings
from reelq.speech import model

_DESCRIPTIONS = {
    *("config.json", "generation_config.json", "preprocessor_config.json"),
    *("tokenizer.json", "vocabulary.json", "vocabulary.txt"),
}


@contextmanager
def _asking_the_hub() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno and error.filename:  # A local disk error.
            raise
        status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            raise model.unusable("is not at Hugging Face, or needs an access token") from None
        raise Outage(
            "speech_model_unavailable",
            f"The speech model {settings().speech_model} cannot be fetched from Hugging Face "
            f"({type(error).__name__}). On a server without internet, set REELQ_SPEECH_MODEL to "
            "a folder that `reelq speech-model` has made elsewhere.",
        ) from None


def files_at_the_hub() -> list[str]:
    """List the model's files to download from Hugging Face, with the weights last."""
    with _asking_the_hub():
        found = huggingface_hub.model_info(settings().speech_model, timeout=10)
    names = {file.rfilename for file in found.siblings or ()}
    model.require_files(names)
    weights = min(names & {model.CONVERTED_WEIGHTS, model.PUBLISHED_WEIGHTS})
    return [*sorted(names & _DESCRIPTIONS), weights]


def ensure(progress: Callable[[float], None]) -> None:
    """Download and convert the model, unless it is ready.

    A file lock makes other processes wait. An interrupted download is resumed.
    """
    if model.is_ready():
        return
    (target := model.folder()).parent.mkdir(parents=True, exist_ok=True)
    download, draft = (target.with_name(f"{target.name}.{end}") for end in ("download", "draft"))
    with target.with_name(f"{target.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if model.is_ready():
            return
        source = model.given_folder() or _downloaded(download, progress)
        shutil.rmtree(draft, ignore_errors=True)
        if (source / model.CONVERTED_WEIGHTS).exists():
            draft = download
        else:
            from reelq.speech import conversion  # noqa: PLC0415

            conversion.convert(source, draft)
        shutil.rmtree(target, ignore_errors=True)
        # Flush to disk before the rename, so that a power cut cannot leave a half-written model in
        # the final folder.
        os.sync()
        draft.rename(target)
        shutil.rmtree(download, ignore_errors=True)


def _downloaded(folder: Path, progress: Callable[[float], None]) -> Path:
    class Reporting(tqdm):  # type: ignore[misc]
        def display(self, *_: Any, **__: Any) -> None:
            progress(self.n / self.total if self.total and self.total > 10**7 else 0)

    for name in files_at_the_hub():
        with _asking_the_hub():
            url = huggingface_hub.hf_hub_url(settings().speech_model, name)
            facts = huggingface_hub.get_hf_file_metadata(url)
            # huggingface_hub would start an interrupted download again from its first byte, so we
            # keep our own partial file to resume. The ETag in the file's name ensures that only the
            # same version is resumed.
            partial = folder / f"{name}.{text.digest(facts.etag or '')[:16]}.part"
            folder.mkdir(exist_ok=True)
            for stale in {*folder.glob(f"{name}*"), *folder.glob(".cache/**/*.incomplete")} - {
                partial
            }:
                stale.unlink()
            with partial.open("ab") as file:
                http_get(
                    url,
                    file,
                    resume_size=file.tell(),
                    expected_size=facts.size,
                    headers=build_hf_headers(),
                    tqdm_class=Reporting,
                )
            partial.rename(folder / name)
    return folder
