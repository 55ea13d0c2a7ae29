"""The files that a video offers: its outputs' own, with what users have added or removed."""

from collections.abc import Iterable

from reelq.workflow.file import File, Role
from reelq.workflow.output import Output
from reelq.workflow.video import Video


def users_files(video: Video) -> list[File]:
    return [*video.captions.values(), *video.supplied.values()]


def files_with(video: Video, outputs: Iterable[Output]) -> list[File]:
    """As if it had only these outputs."""
    gone = {*video.hidden, *video.supplied, *video.captions}
    made = (file for output in outputs for file in output.published if file.name not in gone)
    found = [*video.supplied.values(), *made, *video.captions.values()]
    return sorted(found, key=lambda file: file.automatic)  # A player takes a language's first.


def files(video: Video) -> list[File]:
    return files_with(video, video.outputs.values())


def named(video: Video, name: str, output: Output | None = None) -> File | None:
    """Once the first profile has been dropped, its plain names lead to the one that plays."""
    offered = {
        file.name: file for file in (files_with(video, [output]) if output else files(video))
    }
    if name not in offered and video.plainly_named not in video.outputs:
        name = video.public_name(video.main_output.name, name)
    return offered.get(name)


def tracks_with(video: Video, output: Output) -> list[File]:
    """The captions that a player of this output gets."""
    return [file for file in files_with(video, [output]) if file.role == "captions"]


def tracks(video: Video) -> list[File]:
    """Its captions, from every origin."""
    return [file for file in files(video) if file.role == "captions"]


def spoken_track(video: Video) -> File | None:
    """The captions that make its transcript: the best in the language that is spoken."""
    speech = video.transcription and video.transcription.speech
    language = speech.language if speech else None
    whole = (file for file in tracks(video) if not file.forced)
    return min(whole, key=lambda file: file.language != language, default=None)


def first(video: Video, role: Role) -> File | None:
    """The main output's if it has one, since a GIF's or a clip's may be small or elsewhere."""
    found = files_with(video, [video.main_output, *video.outputs.values()])
    return next((file for file in found if file.role == role), None)


def poster(video: Video) -> File | None:
    return first(video, "poster")


def shape(video: Video) -> tuple[int, int] | None:
    """The width and height of what a player shows. None for sound without cover art."""
    if rungs := video.main_output.renditions:
        return rungs[0].width, rungs[0].height
    return (640, 360) if poster(video) else None
