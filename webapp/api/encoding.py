"""Routes for a video's source, trim and profiles, and to cancel or retry its encoding."""

from flask import Response, request
from pydantic import AliasChoices, Field

from reelq.base import file_names, urls
from reelq.base.errors import Conflict, Gone, source_expired
from reelq.base.record import Options, Record, example
from reelq.durability import records
from reelq.ingest import replacing
from reelq.ingest.options import Choices, Replacement
from reelq.library import actions
from reelq.library.schema import VideoView
from reelq.planning.trim import Trim
from reelq.settings import settings
from reelq.workflow import changes, revisions
from reelq.workflow.version import Source
from webapp.api.blueprint import ENCODING, THE_VIDEO, OfVideo, api, file_or, has_a_form, shown
from webapp.playback import replies
from webapp.server import incoming, owners

_BYTES = {
    "description": "The file, or a part of it",
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


class OfProfile(OfVideo):
    name: str = Field(description="One of the video's `profiles`.")


class Profiles(Options):
    model_config = example(profile="webm")

    profile: Choices = Field(validation_alias=AliasChoices("profile", "profiles"))


class SourceUrl(Replacement):
    model_config = example(url="https://example.com/b.mp4")

    url: str = Field(max_length=8000, description="http, https, or s3 in an allowed bucket.")


class Retried(Record):
    retried: int


@api.get("/videos/<video_id>/source", tags=[ENCODING], responses={200: _BYTES, 206: _BYTES})
def get_source(path: OfVideo) -> Response:
    """Download the original. `Range` is supported. With S3 storage, the reply is a redirect."""
    video = records.find(path.video_id)
    if video.source.expired:
        raise source_expired(Gone)
    if not video.source.key:
        raise Conflict("wrong_state", "The video's source has not arrived yet.")
    name = "".join(filter(str.isprintable, video.name[-200:])).replace("/", "-") or video.id
    name = file_names.with_extension(name, video.source.facts.get("format"))
    return replies.respond(replies.stored(video.source.key, 0, replies.HOUR, name), name)


@api.put(
    "/videos/<video_id>/source",
    tags=[ENCODING],
    responses={202: THE_VIDEO},
    openapi_extensions=file_or(SourceUrl, Replacement),
)
def replace_source(path: OfVideo) -> tuple[VideoView, int]:
    """Replace the video's source with a file or a URL.

    The id and URLs stay the same. The old video plays until the new one has been encoded and
    verified, and is kept if either step fails. The video's `revision` field shows the progress. The
    whole new source plays unless a `trim` is given. To upload the new source with tus or an upload
    ticket instead, set `replaces` to the video's id in the tus metadata or the ticket.
    """
    video = replacing.require_replaceable(path.video_id)
    if not has_a_form():
        body = SourceUrl.model_validate_json(request.get_json())
        source = Source(url=urls.check(body.url, "url", settings().allow_buckets))
        return shown(replacing.with_source(path.video_id, source, body.trim)), 202
    with replacing.reservation(video) as room:
        file, _ = incoming.form_file(settings().max_bytes, room=room)
        trim = Replacement.model_validate(incoming.form_fields()).trim
        return shown(replacing.with_file(path.video_id, file, trim)), 202


@api.put("/videos/<video_id>/trim", tags=[ENCODING], responses={202: THE_VIDEO})
def set_trim(path: OfVideo, body: Trim) -> tuple[VideoView, int]:
    """Trim the video's start or end, or restore what was trimmed. `{}` undoes the trim.

    Times count from the start of the source. Captions, chapters and the poster are adjusted. The
    video plays unchanged until the new outputs have been encoded and verified. Its `revision` field
    shows the progress.
    """
    return shown(actions.set_trim(path.video_id, body)), 202


@api.delete("/videos/<video_id>/revision", tags=[ENCODING], responses={200: THE_VIDEO})
def discard_revision(path: OfVideo) -> VideoView:
    """Discard a replacement, trim or new encode that is under way or has failed."""
    return shown(actions.change(path.video_id, revisions.discard))


@api.put("/videos/<video_id>/profiles", tags=[ENCODING], responses={202: THE_VIDEO})
def set_profiles(path: OfVideo, body: Profiles) -> tuple[VideoView, int]:
    """Encode a video again with these profiles, at the same URLs.

    The current outputs play until the new ones have been encoded and verified. The video's
    `revision` field shows the progress. Outputs whose options are unchanged are kept. The trim is
    kept too, unless all the profiles (apart from GIFs) select the same time range with `clip_start`
    and `clip_seconds`, in which case that range sets the trim.
    """
    return shown(actions.NewProfiles(body.profile).apply(path.video_id)), 202


@api.post("/videos/<video_id>/profiles", tags=[ENCODING], responses={200: THE_VIDEO})
def add_profiles(path: OfVideo, body: Profiles) -> VideoView:
    """Add outputs to a video. The current outputs keep playing."""
    return shown(actions.add_profiles(path.video_id, body.profile))


@api.delete("/videos/<video_id>/profiles/<name>", tags=[ENCODING], responses={200: THE_VIDEO})
def drop_profile(path: OfProfile) -> VideoView:
    """Delete one profile's output, and free its storage. The other outputs keep their URLs.

    If the deleted profile was the video's first profile, its URLs then serve the profile that now
    plays by default.
    """
    return shown(actions.change(path.video_id, lambda video: revisions.drop(video, path.name)))


@api.post("/videos/<video_id>/complete", tags=[ENCODING], responses={202: THE_VIDEO})
def complete_video(path: OfVideo) -> tuple[VideoView, int]:
    """Finish encoding an on-demand video, and make its downloadable file.

    An on-demand video is otherwise encoded only as viewers watch it.
    """
    return shown(actions.change(path.video_id, changes.make_whole)), 202


@api.post("/videos/<video_id>/cancel", tags=[ENCODING], responses={200: THE_VIDEO})
def cancel_video(path: OfVideo) -> VideoView:
    """Stop all work on a video.

    A pending source replacement, trim or re-encode is discarded. A video that had already finished
    stays finished.
    """
    return shown(actions.cancel(path.video_id))


@api.post("/videos/<video_id>/retry", tags=[ENCODING], responses={200: THE_VIDEO})
def retry_video(path: OfVideo) -> VideoView:
    """Retry a video's failed or cancelled work, and any work that is waiting for a retry.

    The parts of the video that are already encoded are kept.
    """
    return shown(actions.retry(path.video_id))


@api.post("/videos/<video_id>/profiles/<name>/cancel", tags=[ENCODING], responses={200: THE_VIDEO})
def cancel_profile(path: OfProfile) -> VideoView:
    """Stop work on one profile. The others go on."""
    return shown(actions.cancel(path.video_id, path.name))


@api.post("/videos/<video_id>/profiles/<name>/retry", tags=[ENCODING], responses={200: THE_VIDEO})
def retry_profile(path: OfProfile) -> VideoView:
    """Retry one failed or cancelled profile."""
    return shown(actions.retry(path.video_id, path.name))


@api.post("/retry-failed", tags=[ENCODING], responses={200: Retried})
@owners.for_owners
def retry_failed() -> Retried:
    """Retry every failed video, profile and revision (source replacement, trim or re-encode)."""
    return Retried(retried=actions.retry_failed(owners.of_token()))
