"""Change a video's details, captions, poster and chapters."""

import html
import secrets
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from pydantic import AliasChoices, Field, StringConstraints

from reelq.base import languages, text, urls
from reelq.base.errors import BadInput, Conflict, Outage, Stale
from reelq.base.record import Options
from reelq.durability import records
from reelq.ingest.options import Details
from reelq.library import actions, spoken
from reelq.packaging import captions
from reelq.state.records import videos
from reelq.storage import layout, storage
from reelq.workflow import captioning, edits, published
from reelq.workflow.file import File, Role
from reelq.workflow.video import Video

MOST_CAPTIONS = 100


class Chapter(Options):
    time: float = Field(
        ge=0, validation_alias=AliasChoices("time", "start"), description="Its start, in seconds."
    )
    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Caption(Options):
    start: float = Field(ge=0, lt=3.6e6, description="In seconds.")
    end: float = Field(ge=0, lt=3.6e6)
    text: str = Field(max_length=2000, description="One or more lines. If empty, the cue goes.")
    settings: str = Field("", max_length=200, description="WebVTT's, for its place on the screen.")


def with_details(video: Video, details: Details) -> Video:
    """Only the fields that were given change."""
    given: dict[str, Any] = {name: getattr(details, name) for name in details.model_fields_set}
    if "webhook_url" in given:
        url = given.pop("webhook_url")
        video = edits.set_webhook(video, urls.check(url, "webhook_url") if url else None)
    if "private" in given:
        video = edits.set_private(video, private=given.pop("private"))
    if "name" in given:
        given["name"] = given["name"] or ""
    return video.model_copy(update=given)


def set_details(video_id: str, details: Details) -> Video:
    return actions.change(video_id, lambda video: with_details(video, details))


def add_captions(video_id: str, data: bytes, language: str, label: str | None) -> Video:
    tag, content = checked_captions(data, language)

    def add(video: Video, file: File) -> Video:
        video = captioning.add(video, file.but(language=tag, label=(label or "").strip()))
        if len(video.captions) > MOST_CAPTIONS:
            raise Conflict("too_many_captions", f"A video may have {MOST_CAPTIONS} added tracks.")
        return video

    return _add_file(video_id, "captions", f"captions-{tag}.vtt", content, add)


def checked_captions(data: bytes, language: str) -> tuple[str, bytes]:
    """The language's tag, and the captions as WebVTT."""
    if (tag := languages.tag(language)) == languages.UNKNOWN:
        raise BadInput("invalid_request", "language: must be a tag such as en or pt-BR")
    if not (cues := captions.parse(text.decode(data, tag))):
        raise BadInput("invalid_captions", "The file holds no SRT or WebVTT captions.")
    return tag, captions.webvtt(cues).encode()


def captions_of(video: Video, track: File) -> list[Caption]:
    cues = spoken.cues(video, track)
    plain = (cue._replace(text=html.unescape(cue.text)) for cue in cues)
    return [Caption.model_construct(**cue._asdict()) for cue in plain]


def correct_captions(
    video_id: str, name: str, given: Sequence[Caption], version: str | None
) -> Video:
    """`version` is the folder of the track that the correction was made from."""
    cues = []
    for number, each in enumerate(given):
        if round(each.end, 3) <= round(each.start, 3):
            raise BadInput("invalid_request", f"cues.{number}.end: must come after its start")
        if words := captions.cue_text(each.text):
            settings = captions.cue_settings(each.settings)
            cues.append(captions.Cue(each.start, each.end, words, settings))
    if not cues:
        raise BadInput("invalid_captions", "cues: none has any text. Delete the track instead.")

    def correct(video: Video, file: File) -> Video:
        if version not in (None, captioning.track(video, name).folder):
            message = "The captions have changed since they were read. Open them again."
            raise Conflict("captions_changed", message)
        return captioning.correct(video, name, file)

    content = captions.webvtt(captions.in_order(cues)).encode()
    return _add_file(video_id, "captions", "captions.vtt", content, correct)


def set_poster(video_id: str, jpeg: bytes, size: tuple[int, int]) -> Video:
    def add(video: Video, file: File) -> Video:
        return edits.supply(video, file.but(label="{}x{}".format(*size)))

    return _add_file(video_id, "poster", "poster.jpg", jpeg, add)


def chapters_of(video: Video) -> list[Chapter]:
    file = published.first(video, "chapters")
    cues = spoken.cues(video, file) if file else []
    return [Chapter.model_construct(time=cue.start, title=html.unescape(cue.text)) for cue in cues]


def set_chapters(video_id: str, chapters: Sequence[Chapter]) -> Video:
    if not chapters:
        return remove_file(video_id, "chapters")
    seconds = planned_seconds(records.find(video_id))
    chapters = sorted(chapters, key=lambda chapter: chapter.time)
    cues = []
    for chapter, end in zip(chapters, [*(c.time for c in chapters[1:]), seconds], strict=True):
        if round(chapter.time, 3) >= min(round(end, 3), seconds):
            why = (
                "when another does"
                if chapter.time < seconds
                else f"after the end, at {seconds:g} s"
            )
            raise BadInput("invalid_request", f"chapters: {chapter.title!r:.60} starts {why}")
        title = html.escape(" ".join(chapter.title.split()), quote=False)
        cues.append(captions.Cue(chapter.time, end, title))
    content = captions.webvtt(cues, for_hls=False).encode()
    return _add_file(video_id, "chapters", "chapters.vtt", content, edits.supply)


def planned_seconds(video: Video) -> float:
    if video.duration is None:
        raise Conflict("wrong_state", "The video's length is not known yet. Wait until it plays.")
    return video.duration


def remove_file(video_id: str, role: Role, name: str | None = None) -> Video:
    return actions.change(video_id, lambda video: edits.remove(video, role, name))


def _add_file(
    video_id: str, role: Role, name: str, content: bytes, add: Callable[[Video, File], Video]
) -> Video:
    folder = f"{role}-{secrets.token_hex(4)}"
    file = File(name=name, path=f"{folder}/{name}", size=len(content), role=role)
    add(records.find(video_id), file)  # What would be refused is refused before it is stored.
    for _ in range(3):  # The video's files may move meanwhile, or Redis lose the announcement.
        video = videos.change(
            video_id, lambda video, now: edits.expect(video, folder, now + edits.ARRIVAL_SECONDS)
        )
        storage().write(layout.media(video) + file.path, content)
        try:
            return actions.change(video_id, lambda video: add(edits.arrived(video, folder), file))
        except Stale:
            storage().delete(f"{layout.media(video)}{folder}/")
    raise Outage("unavailable", "Redis lost data during this request. Try again.")
