"""/api/videos."""

import hashlib
import math
import time
from pathlib import Path

from flask import Blueprint, request
from pydantic import Field

from reelq.base import urls
from reelq.base.errors import BadInput
from reelq.base.record import Record
from reelq.planning.profile import Options
from reelq.service import actions, deletion, intake, records, recovery, status
from reelq.service.order import Choices, Order
from reelq.settings import settings
from reelq.state import listing, videos
from reelq.storage import offload
from reelq.view import VideoView
from reelq.workflow.output import State
from reelq.workflow.timeline import Event
from reelq.workflow.video import Once, Source, Video
from webapp import incoming
from webapp.access import base_url
from webapp.api.spec import route

blueprint = Blueprint("videos", __name__)
LONGEST_SIGNATURE = 366 * 24 * 3600


class UrlOrder(Order):
    url: str = Field(max_length=8000, description="http, https, or s3 in an allowed bucket.")


class Signing(Record):
    expires_in: int | None = Field(
        None, ge=1, le=LONGEST_SIGNATURE, description="Seconds that a private video's URLs work."
    )


class Filter(Record):
    state: State | None = None
    external_id: str | None = None
    search: str | None = Field(
        None, max_length=200, description="Parts of the name or external id, or a video's id."
    )
    cursor: str | None = Field(
        None, pattern=r"^[0-9a-f]{20}$", description="An earlier page's `next`."
    )
    limit: int = Field(50, ge=1, le=200)


class Page(Record):
    videos: list[VideoView]
    next: str | None


class Timeline(Record):
    events: list[Event]


class MoreProfiles(Options):
    profile: Choices


class Captions(Options):
    language: str = Field(max_length=35, description="A tag such as en or pt-BR.")
    label: str | None = Field(None, max_length=60)


class Retried(Record):
    retried: int


def _shown(video: Video) -> VideoView:
    return status.live(video, base_url())


def find_page(query: Filter) -> tuple[list[Video], str | None]:
    recovery.require_restored()
    return listing.page(records.find_many, **dict(query))


def once(order: Order, content: Path | str) -> Once | None:
    if not (key := request.headers.get("Idempotency-Key")):
        return None
    if isinstance(content, Path):
        with content.open("rb") as file:
            content = offload.call(hashlib.file_digest, file, "sha256").hexdigest()
    return Once(key=f"key:{intake.digest(key)}", request=intake.digest(f"{order!r} {content}"))


@route(
    blueprint,
    "POST /api/videos",
    body=UrlOrder,
    form=Order,
    returns=VideoView,
    status=201,
    headers={"Idempotency-Key": "Repeats of a request with this key give the same video."},
)
def create_video(body: UrlOrder | None = None) -> VideoView:
    """Upload a file, or give a URL to fetch."""
    if body:
        url = urls.check(body.url, "url", settings().allow_buckets)
        video, profiles = intake.draft(body, name=urls.file_name(url), base_url=base_url())
        return _shown(
            intake.accept(video.but(source=Source(url=url), once=once(body, url)), profiles)
        )
    file, name = incoming.form_file(settings().max_bytes)
    order = Order.model_validate({field: text for field, text in request.form.items() if text})
    video, profiles = intake.draft(order, name=name, base_url=base_url())
    return _shown(intake.accept(video.but(once=once(order, file)), profiles, file))


@route(blueprint, "GET /api/videos", query=Filter, returns=Page)
def list_videos(query: Filter) -> Page:
    """List videos, newest first."""
    found, cursor = find_page(query)
    return Page(videos=list(map(_shown, found)), next=cursor)


@route(blueprint, "GET /api/videos/<video_id>", query=Signing, returns=VideoView)
def get_video(video_id: str, query: Signing) -> VideoView:
    """Get a video."""
    expires = query.expires_in and math.ceil(time.time()) + query.expires_in
    return status.live(records.find_for_good(video_id), base_url(), expires)


@route(blueprint, "DELETE /api/videos/<video_id>", status=204)
def delete_video(video_id: str) -> None:
    """Delete a video, with its source and outputs."""
    deletion.delete(video_id)


@route(blueprint, "POST /api/videos/<video_id>/cancel", returns=VideoView)
def cancel_video(video_id: str) -> VideoView:
    """Stop all work on a video. If only added profiles were being made, it stays finished."""
    return _shown(actions.cancel(video_id))


@route(blueprint, "POST /api/videos/<video_id>/retry", returns=VideoView)
def retry_video(video_id: str) -> VideoView:
    """Retry whatever of a video has failed or been cancelled. Finished chunks are kept."""
    return _shown(actions.retry(video_id))


@route(blueprint, "POST /api/retry-failed", returns=Retried)
def retry_failed() -> Retried:
    """Retry every failed video."""
    return Retried(retried=actions.retry_failed())


@route(blueprint, "GET /api/videos/<video_id>/events", returns=Timeline)
def get_events(video_id: str) -> Timeline:
    """Get a video's latest states and attempts, oldest first."""
    return Timeline(events=videos.events(records.find(video_id)))


@route(blueprint, "POST /api/videos/<video_id>/profiles", body=MoreProfiles, returns=VideoView)
def add_profiles(video_id: str, body: MoreProfiles) -> VideoView:
    """Make more outputs of a video. The present ones keep playing."""
    return _shown(actions.add_profiles(video_id, body.profile))


@route(blueprint, "POST /api/videos/<video_id>/complete", returns=VideoView, status=202)
def complete_video(video_id: str) -> VideoView:
    """Encode what nobody has watched of a video on demand, and make its download."""
    return _shown(actions.make_whole(video_id))


@route(blueprint, "POST /api/videos/<video_id>/profiles/<name>/cancel", returns=VideoView)
def cancel_profile(video_id: str, name: str) -> VideoView:
    """Stop work on one profile. The others go on."""
    return _shown(actions.cancel(video_id, name))


@route(blueprint, "POST /api/videos/<video_id>/profiles/<name>/retry", returns=VideoView)
def retry_profile(video_id: str, name: str) -> VideoView:
    """Retry one failed or cancelled profile."""
    return _shown(actions.retry(video_id, name))


@route(
    blueprint, "POST /api/videos/<video_id>/captions", form=Captions, returns=VideoView, status=201
)
def add_captions(video_id: str) -> VideoView:
    """Add an SRT or WebVTT file, or replace the one added for that language."""
    if (file := request.files.get("file")) is None:
        raise BadInput("invalid_request", "file: send the captions as the form field `file`")
    form = Captions.model_validate(request.form.to_dict())
    return _shown(actions.add_captions(video_id, file.read(), form.language, form.label))
