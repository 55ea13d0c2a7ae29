"""Add a video from a file, a URL or another video."""

import hashlib
from contextlib import suppress
from pathlib import Path

from flask import request
from pydantic import ConfigDict, Field

from reelq.base import bounded_json, text, urls
from reelq.durability import records
from reelq.ingest import clips, intake
from reelq.ingest.options import UploadOptions
from reelq.library.schema import VideoView
from reelq.settings import settings
from reelq.storage import offload
from reelq.workflow.version import Source
from reelq.workflow.video import IdempotencyKey
from webapp.api.blueprint import THE_VIDEO, UPLOAD, api, file_or, has_a_form, shown
from webapp.server import incoming
from webapp.server.access import base_url, for_uploaders, require

IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Repeats of a request with this key give the same video.",
    "schema": {"type": "string"},
}


class UrlOrder(UploadOptions):
    model_config = ConfigDict(json_schema_extra={"example": {"url": "https://example.com/a.mp4"}})

    url: str = Field(max_length=8000, description="http, https, or s3 in an allowed bucket.")


class ClipOrder(UploadOptions):
    """`trim` counts from the start of what plays. The profile and privacy are the parent's."""

    model_config = ConfigDict(
        json_schema_extra={"example": {"from": "0" * 20, "trim": {"start": 60, "end": 90}}}
    )

    parent: str = Field(alias="from", max_length=100, description="The `id` of the video to cut.")


def once(options: UploadOptions, content: Path | str) -> IdempotencyKey | None:
    if not (key := request.headers.get("Idempotency-Key")):
        return None
    if isinstance(content, Path):
        with content.open("rb") as file:
            content = offload.call(hashlib.file_digest, file, "sha256").hexdigest()
    return IdempotencyKey(
        key=f"key:{text.digest(key)}", request=text.digest(f"{options.described()} {content}")
    )


def _is_for_a_clip() -> bool:
    with suppress(ValueError):
        body = bounded_json.parse(request.get_data())
        return isinstance(body, dict) and "from" in body
    return False


@api.post(
    "/videos",
    tags=[UPLOAD],
    responses={201: THE_VIDEO},
    openapi_extensions=file_or(UrlOrder, UploadOptions) | {"parameters": [IDEMPOTENCY_KEY]},
)
@for_uploaders
def create_video() -> tuple[VideoView, int]:
    """Upload a file, give a URL to fetch, or cut a clip from another video.

    For a clip, send `from` with that video's id in place of `url`, and its `trim`. That also needs
    the scope `read`.
    """
    if not has_a_form() and _is_for_a_clip():
        require("read")
        clip = ClipOrder.model_validate_json(request.get_json())
        key = once(clip, f"{clip.parent} {sorted(clip.model_fields_set)}")
        if repeat := intake.earlier(key):  # The parent may have been deleted since.
            return shown(repeat), 201
        return shown(clips.accept(records.find(clip.parent), clip, base_url(), key)), 201
    if not has_a_form():
        body = UrlOrder.model_validate_json(request.get_json())
        url = urls.check(body.url, "url", settings().allow_buckets)
        draft = intake.draft(body, Source(url=url), name=urls.file_name(url), base_url=base_url())
        return shown(intake.accept(draft.but(once=once(body, url)))), 201
    file, name = incoming.form_file(settings().max_bytes)
    options = UploadOptions.model_validate(incoming.form_fields())
    draft = intake.draft(options, Source(), name=name, base_url=base_url())
    return shown(intake.accept(draft.but(once=once(options, file)), file)), 201
