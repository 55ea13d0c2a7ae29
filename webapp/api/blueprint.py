"""What the API's routes share. flask-openapi3 checks and describes each by its annotations."""

from functools import cache
from typing import Any

from flask import request
from flask_openapi3 import APIBlueprint, Tag
from flask_openapi3.utils import parse_body
from pydantic import BaseModel, Field

from reelq.base.record import Record
from reelq.library import view
from reelq.library.schema import VideoView
from reelq.workflow.video import Video
from webapp.server.access import base_url

Json = dict[str, Any]

UPLOAD = Tag(name="Upload", description="Add a video: from a file, a URL or a user's browser.")
VIDEOS = Tag(name="Videos", description="Follow, list, change and delete videos.")
ENCODING = Tag(name="Encoding", description="Change what is made of a video, and from what.")
EXTRAS = Tag(name="Extras", description="Captions, the poster and chapters.")
WEBHOOKS = Tag(name="Webhooks", description="What has been sent to your site.")
TAGS = [UPLOAD, VIDEOS, ENCODING, EXTRAS, WEBHOOKS]


def reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def json_of(name: str, description: str) -> Json:
    """It stands for a model that is described once, since doing so for each route is slow."""
    return {
        "description": description,
        "content": {"application/json": {"schema": reference(name)}},
    }


THE_VIDEO = json_of("VideoView", "The video")
PROBLEM = json_of("Problem", "An error")
api = APIBlueprint(
    "api",
    __name__,
    url_prefix="/api",
    abp_responses={400: PROBLEM, "default": PROBLEM},
    operation_id_callback=lambda name, **_: name,
)


class OfVideo(Record):
    video_id: str = Field(description="The video's `id`.")


class Query(Record):
    @classmethod
    @cache
    def model_json_schema(cls, **options: Any) -> Json:  # type: ignore[override]
        """flask-openapi3 asks for it at every request."""
        return super().model_json_schema(**options)


def shown(video: Video) -> VideoView:
    return view.live(video, base_url())


def has_a_form() -> bool:
    return request.mimetype == "multipart/form-data"


def file_or(
    body: type[BaseModel] | None, fields: type[BaseModel] | None = None, about: str = "The video."
) -> Json:
    """Describes a request that is a form with a `file` and `fields`, or else JSON.

    Such a route reads its request itself: flask-openapi3 takes only one kind for each, and would
    read a file before the route has set its size limit.
    """
    schema = fields.model_json_schema() if fields else {"properties": {}}
    file = {"type": "string", "format": "binary", "description": about}
    form = {
        "type": "object",
        "required": ["file", *schema.get("required", [])],
        "properties": {"file": file} | {n: _as_text(s) for n, s in schema["properties"].items()},
    }
    content: Json = {"multipart/form-data": {"schema": form}}
    if body:
        described, models = parse_body(body)
        api.components_schemas |= models
        content |= described
    # openapi-python-client writes broken code for a required body of two kinds.
    return {"requestBody": {"required": not body, "content": content}}


def _as_text(field: Json) -> Json:
    """An empty field counts as left out. Without that default, the docs page sends "string"."""
    if "enum" in field or field.get("type") == "boolean":
        return field
    is_text = field.get("anyOf", [field])[0].get("type") == "string"
    note = "" if is_text and len(field.get("anyOf", [])) < 3 else " JSON goes in as text."
    return {"type": "string", "default": "", "description": field.get("description", "") + note}
