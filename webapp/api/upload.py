"""Add a video from a file, a URL or another video."""

import hashlib
from pathlib import Path
from typing import Self

from flask import request
from pydantic import Field, model_validator

from reelq.base import text, urls
from reelq.base.record import example
from reelq.ingest import clips, intake
from reelq.ingest.options import Details, UploadOptions
from reelq.ingest.quotas import Reservation
from reelq.library.schema import VideoView
from reelq.settings import settings
from reelq.state.search import listing
from reelq.storage import offload
from reelq.workflow.version import Source
from reelq.workflow.video import IdempotencyKey, Video
from webapp.api.blueprint import THE_VIDEO, UPLOAD, api, file_or, has_a_form, shown
from webapp.server import incoming, owners
from webapp.server.access import base_url, for_uploaders, require

IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Repeats of a request with this key give the same video.",
    "schema": {"type": "string"},
}


class UrlOrder(UploadOptions):
    model_config = example(url="https://example.com/a.mp4")

    url: str = Field("", max_length=8000, description="http, https, or s3 in an allowed bucket.")
    parent: str = Field(
        "",
        alias="from",
        max_length=100,
        description="In place of `url`, the `id` of a video to cut a clip from. `trim` then counts "
        "from the start of that video as it plays, and its profile and privacy are the defaults.",
    )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.url) == bool(self.parent):
            raise ValueError("url: send exactly one of `url` and `from`")
        return self


def _idempotency_key(owner: str | None) -> str | None:
    """The request's Idempotency-Key, hashed and scoped to the owner, or None if there is none."""
    key = request.headers.get("Idempotency-Key")
    return f"key:{text.digest(key)} {owner or ''}".rstrip() if key else None


def once(options: UploadOptions, content: Path | str) -> IdempotencyKey | None:
    if not (key := _idempotency_key(options.owner)):
        return None
    if isinstance(content, Path):
        with content.open("rb") as file:
            content = offload.call(hashlib.file_digest, file, "sha256").hexdigest()
    return IdempotencyKey(key=key, request=text.digest(f"{options.described()} {content}"))


@api.post(
    "/videos",
    tags=[UPLOAD],
    responses={201: THE_VIDEO},
    openapi_extensions=file_or(UrlOrder, UploadOptions) | {"parameters": [IDEMPOTENCY_KEY]},
)
@for_uploaders
@owners.for_owners
def create_video() -> tuple[VideoView, int]:
    """Upload a file, give a URL to fetch, or cut a clip from another video.

    A clip also needs the scope `read`.
    """
    if has_a_form():
        return shown(_from_the_form()), 201
    body = UrlOrder.model_validate_json(request.get_json())
    if owner := owners.own(body.owner):
        body = body.but(owner=owner)
    if body.parent:
        return shown(_clip(body)), 201
    url = urls.check(body.url, "url", settings().allow_buckets)
    draft = intake.draft(body, Source(url=url), name=urls.file_name(url), base_url=base_url())
    return shown(intake.accept(draft.but(once=once(body, url)))), 201


def _from_the_form() -> Video:
    """Create a video from a multipart upload.

    The owner's quota is checked before the file is read, if the owner is known by then: from the
    API token, or from a form field `owner` that comes before the file.
    """
    incoming.expect_file(settings().max_bytes)
    owner = owners.of_token() or Details(owner=incoming.leading_field("owner") or None).owner
    is_repeat = (key := _idempotency_key(owner)) and listing.id_for_once(key)
    with Reservation(None if is_repeat else owner) as room:
        file, name = incoming.form_file(settings().max_bytes, room=room)
        options = UploadOptions.model_validate(incoming.form_fields())
        options = options.but(owner=owners.own(options.owner))
        draft = intake.draft(options, Source(), name=name, base_url=base_url())
        return intake.accept(draft.but(once=once(options, file)), file, reserved=room)


def _clip(body: UrlOrder) -> Video:
    """Create a video from a part of an existing one, `body.parent`.

    A repeated request with the same Idempotency-Key returns the same clip, even if the existing
    video has been deleted since.
    """
    require("read")
    key = once(body, f"{body.parent} {sorted(body.model_fields_set)}")
    return intake.earlier(key) or clips.accept(owners.find(body.parent), body, base_url(), key)
