"""The changes to the captions that belong to a video itself, and so outlast its outputs."""

from collections.abc import Collection, Sequence
from itertools import count

from reelq.base.errors import NotFound
from reelq.workflow import published
from reelq.workflow.file import File
from reelq.workflow.video import Video

_UNNOTICED_SECONDS = 0.5
_MAY_NOT_FIT = "The video changed after captions or chapters were added. Check that they still fit."


def add(video: Video, file: File) -> Video:
    """It replaces a person's track with its language and label or, if it has none, the first."""
    alike = (f for f in video.captions.values() if f.language == file.language and not f.automatic)
    if old := next((old for old in alike if file.label in ("", old.title)), None):
        file = file.but(name=old.name, label=old.label)
    else:
        file = file.but(
            name=_free_name(file.language, video.captions), label=file.label or file.language
        )
    return video.but(captions=video.captions | {file.name: file})


def with_automatic(video: Video, files: Sequence[File]) -> Video:
    """What a person has added or corrected stays."""
    kept = {name: file for name, file in video.captions.items() if not file.automatic}
    for file in files:
        name = _free_name(f"{file.language}-auto", kept)
        kept[name] = file.but(name=name, profile="")
    return video.but(captions=kept)


def carried_over(before: Video, after: Video) -> Video:
    """Automatic captions go once the video shows another source, or another stretch of it.

    They would be out of step, and could tell what has been cut out. A person's cannot be made
    again, so they stay, with a warning.
    """
    ends = zip(before.main_output.stretch, after.main_output.stretch, strict=True)
    is_same_stretch = all(abs(old - new) < _UNNOTICED_SECONDS for old, new in ends)
    if is_same_stretch and before.source.key == after.source.key:
        return after
    after = with_automatic(after, [])
    if after.captions or any(file.role == "chapters" for file in after.supplied.values()):
        return after.but(own=after.own.but(warnings=(*after.own.warnings, _MAY_NOT_FIT)))
    return after


def correct(video: Video, name: str, file: File) -> Video:
    """The track keeps its name, and is a person's from now on."""
    corrected = track(video, name).but(path=file.path, size=file.size, profile="", automatic=False)
    return video.but(captions=video.captions | {name: corrected})


def track(video: Video, name: str) -> File:
    if found := next((file for file in published.tracks(video) if file.name == name), None):
        return found
    raise NotFound("not_found", "The video has no such captions.")


def _free_name(stem: str, taken: Collection[str]) -> str:
    names = (f"captions-{stem}{f'_{n}' if n > 1 else ''}.vtt" for n in count(1))
    return next(name for name in names if name not in taken)
