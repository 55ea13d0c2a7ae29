"""Captions, the poster and chapters."""

from typing import Literal

from flask import Response, request
from pydantic import Field

from reelq.base.errors import BadInput
from reelq.base.record import Options, example
from reelq.durability import records
from reelq.library import actions, posters, tracks
from reelq.library.schema import VideoView
from reelq.library.tracks import Caption, Chapter
from reelq.packaging import caption_formats
from reelq.planning.profile import SpokenLanguage
from webapp.api.blueprint import EXTRAS, THE_VIDEO, OfVideo, api, file_or, has_a_form, shown
from webapp.server import incoming


class OfCaptions(OfVideo):
    name: str = Field(description="The track's `name` among the video's `outputs`.")


class Captions(Options):
    language: str = Field(
        max_length=35, description="A tag such as pt-BR, or a name such as French."
    )
    label: str | None = Field(None, max_length=60, description="Defaults to the language's name.")


class Generate(Options):
    model_config = example(generate=True, language="auto")

    generate: Literal[True]
    language: SpokenLanguage = Field(
        "auto", description="The spoken language, as a tag such as en."
    )


class Cues(Options):
    model_config = example(cues=[{"start": 0, "end": 0.9, "text": "Welcome."}])

    cues: list[Caption] = Field(fail_fast=True)
    version: str | None = Field(
        None, description="Send the value from GET to get a 409 if the track has changed since."
    )


class Moment(Options):
    model_config = example(time=0.5)

    time: float = Field(ge=0, description="In seconds.")


class Chapters(Options):
    model_config = example(chapters=[{"time": 0, "title": "Welcome"}])

    chapters: list[Chapter] = Field(max_length=1000, fail_fast=True)


@api.post(
    "/videos/<video_id>/captions",
    tags=[EXTRAS],
    responses={201: THE_VIDEO, 202: THE_VIDEO},
    openapi_extensions=file_or(Generate, Captions, f"{caption_formats.NAMES}."),
)
def add_captions(path: OfVideo) -> tuple[VideoView, int]:
    """Add captions from a file, or generate them from the speech.

    A file replaces a track that was added earlier with the same language and label. A file without
    a label replaces the first track that was added in that language, and takes over its label. With
    `If-None-Match: *`, a request that would replace a track gets a 412 instead. The webhook
    `video.captioned` says when generated captions are ready.
    """
    if request.is_json:
        asked = Generate.model_validate_json(request.get_json())
        return shown(actions.transcribe(path.video_id, asked.language)), 202
    if (file := request.files.get("file")) is None:
        raise BadInput("invalid_request", "file: send the captions as the form field `file`")
    form = Captions.model_validate(incoming.form_fields())
    may_replace = not request.if_none_match.star_tag
    video = tracks.add_captions(
        path.video_id, file.read(), form.language, form.label, may_replace=may_replace
    )
    return shown(video), 201


@api.get("/videos/<video_id>/captions/<name>", tags=[EXTRAS], responses={200: Cues})
def get_captions(path: OfCaptions) -> Response:
    """Get one caption track's cues, except those in parts of the video that are trimmed off."""
    video = records.find(path.video_id)
    return Response(tracks.as_json(video, path.name), mimetype="application/json")


@api.put("/videos/<video_id>/captions/<name>", tags=[EXTRAS], responses={200: THE_VIDEO})
def correct_captions(path: OfCaptions, body: Cues) -> VideoView:
    """Replace one caption track's cues.

    Generated captions never overwrite the track after this. Cues in parts of the video that are
    trimmed off stay as they are.
    """
    return shown(tracks.correct_captions(path.video_id, path.name, body.cues, body.version))


@api.delete("/videos/<video_id>/captions/<name>", tags=[EXTRAS], responses={200: THE_VIDEO})
def delete_captions(path: OfCaptions) -> VideoView:
    """Remove one caption track, whether it was added later or came with the source file."""
    return shown(tracks.delete_captions(path.video_id, path.name))


@api.put(
    "/videos/<video_id>/poster",
    tags=[EXTRAS],
    responses={200: THE_VIDEO},
    openapi_extensions=file_or(Moment, about="A JPEG, PNG, WebP or AVIF of up to 30 MB."),
)
def set_poster(path: OfVideo) -> VideoView:
    """Make the poster from an image, or from a moment of the video."""
    if not has_a_form():
        moment = Moment.model_validate_json(request.get_json())
        return shown(posters.set_from_time(path.video_id, moment.time))
    records.find(path.video_id)
    file, _ = incoming.form_file(posters.MOST_BYTES, "an image")
    return shown(posters.set_from_image(path.video_id, file))


@api.delete("/videos/<video_id>/poster", tags=[EXTRAS], responses={200: THE_VIDEO})
def delete_poster(path: OfVideo) -> VideoView:
    """Remove the custom poster, so that the video uses the one that reelq chose."""
    return shown(tracks.delete_poster(path.video_id))


@api.delete("/videos/<video_id>/notice", tags=[EXTRAS], responses={200: THE_VIDEO})
def dismiss_notice(path: OfVideo) -> VideoView:
    """Dismiss the warning to check captions and chapters, shown after the source is replaced."""
    return shown(tracks.dismiss_notice(path.video_id))


@api.get("/videos/<video_id>/chapters", tags=[EXTRAS], responses={200: Chapters})
def get_chapters(path: OfVideo) -> Chapters:
    """Get the chapters."""
    return Chapters.model_construct(chapters=tracks.chapters_of(records.find(path.video_id)))


@api.put("/videos/<video_id>/chapters", tags=[EXTRAS], responses={200: THE_VIDEO})
def set_chapters(path: OfVideo, body: Chapters) -> VideoView:
    """Set the chapters. Each lasts until the next, and an empty list removes them."""
    return shown(tracks.set_chapters(path.video_id, body.chapters))
