"""Find an imported video's caption files: listed in its CSV row, or beside it as name.en.srt."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from reelq.base import languages, urls
from reelq.base.errors import BadInput, TooLarge
from reelq.base.file_names import NOT_VIDEO
from reelq.cli.importing.sheet import path_in
from reelq.outbound.download import small_file
from reelq.settings import settings

MOST_BYTES = 4 * 2**20
_ENDINGS = (".srt", ".vtt", ".sbv", ".ttml", ".dfxp", ".ass", ".ssa", ".scc")
_KINDS = {"sdh": "SDH", "cc": "CC", "hi": "SDH", "forced": "(forced)"}


class CaptionFile(NamedTuple):
    place: Path | str  # Where the caption file is: a local path, or a URL as a string.
    language: str  # A language tag such as "en". Empty if the file's name gives no language.
    label: str = ""

    @property
    def name(self) -> str:
        return self.place.name if isinstance(self.place, Path) else urls.file_name(self.place)

    def read(self) -> bytes:
        if isinstance(self.place, Path):
            with self.place.open("rb") as file:
                data = file.read(MOST_BYTES + 1)
        else:
            url = urls.check(self.place, "captions", settings().allow_buckets)
            data = small_file(url, MOST_BYTES)
        if len(data) > MOST_BYTES:
            raise TooLarge("too_large", "the file is over the limit of 4 MB")
        return data


def _described(name: str) -> tuple[str, str, str]:
    """Split a file name into stem, language and label.

    "lesson.en.sdh.srt" gives ("lesson", "en", "English SDH").
    """
    parts = name.split(".")[:-1]
    # "hi" means hearing-impaired after a language (a.en.hi.srt), and Hindi alone (a.hi.srt).
    has_kind = len(parts) > 2 and parts[-1].lower() in _KINDS and _is_language(parts[-2])
    kind = _KINDS[parts.pop().lower()] if has_kind else ""
    if len(parts) < 2 or not _is_language(parts[-1]):
        return ".".join(parts), "", ""
    tag = languages.tag(parts[-1])
    return ".".join(parts[:-1]), tag, f"{languages.name(tag)} {kind}" if kind else ""


def _is_language(text: str) -> bool:
    main = languages.tag(text).partition("-")[0]
    return main != languages.UNKNOWN and languages.name(main) != main


def in_cells(options: Mapping[str, str], folder: Path) -> Iterator[CaptionFile]:
    for role, cell in options.items():
        column, _, language = role.partition(".")
        for text in re.split(r"\s*[;|\n]\s*", cell) if column == "captions" else ():
            file = CaptionFile(text if "://" in text else path_in(text, folder), "")
            _, named_language, label = _described(file.name)
            if not (language or named_language):
                message = (
                    f"{file.name}: its language is unknown; "
                    "name the file like a.en.srt, or its column like captions.en"
                )
                raise BadInput("invalid_csv", message)
            yield file._replace(language=language or named_language, label=label)


def beside(video: Path) -> list[CaptionFile]:
    found = _in_folder(video.parent)
    return [file for stem in dict.fromkeys((video.stem, video.name)) for file in found[stem]]


@cache
def _in_folder(folder: Path) -> dict[str, list[CaptionFile]]:
    paths = sorted(folder.iterdir())
    videos = {path.stem for path in paths if not NOT_VIDEO.fullmatch(path.suffix)}
    found = defaultdict(list)
    for path in (path for path in paths if path.suffix.lower() in _ENDINGS):
        stem, language, label = (
            (path.stem, "", "") if path.stem in videos else _described(path.name)
        )
        found[stem].append(CaptionFile(path, language, label))
    return found
