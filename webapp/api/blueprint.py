"""The blueprint, models and helpers that the API's routes share.

flask-openapi3 validates each route's input, and documents it, from the view's type annotations.
"""

import math
import time
from functools import cache
from typing import Any

from flask import current_app, request
from flask_openapi3 import APIBlueprint, Tag
from flask_openapi3.utils import parse_body
from pydantic import BaseModel, Field

from reelq.auth.links import Links
from reelq.base.errors import BadInput
from reelq.base.record import Record
from reelq.library import view
from reelq.library.schema import VideoView
from reelq.workflow.video import Video
from webapp.server import owners
from webapp.server.access import base_url

Json = dict[str, Any]
LONGEST_SIGNATURE = 366 * 24 * 3600

UPLOAD = Tag(name="Upload", description="Add a video: from a file, a URL or a user's browser.")
VIDEOS = Tag(name="Videos", description="Follow, list, change and delete videos.")
ENCODING = Tag(name="Encoding", description="Change what is made of a video, and from what.")
EXTRAS = Tag(name="Extras", description="Captions, the poster and chapters.")
WEBHOOKS = Tag(name="Webhooks", description="What has been sent to your site.")
OWNERS = Tag(name="Owners", description="What each of your users stores, and may store.")
TAGS = [UPLOAD, VIDEOS, ENCODING, EXTRAS, WEBHOOKS, OWNERS]


def reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def json_of(name: str, description: str) -> Json:
    """An OpenAPI JSON body that refers to a model by name.

    The model's schema is built once, in `docs.py`, because building it for each route is slow.
    """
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
        """Return the model's JSON schema, cached because flask-openapi3 asks on every request."""
        return super().model_json_schema(**options)


class Signing(Query):
    expires_in: int | None = Field(
        None, ge=1, le=LONGEST_SIGNATURE, description="Seconds that a private video's URLs work."
    )
    download: bool = Field(True, description="If false, no URL gives a private video's files.")


def shown(video: Video, signing: Signing | None = None) -> VideoView:
    signing = signing or Signing()
    expires = signing.expires_in and math.ceil(time.time()) + signing.expires_in
    return view.live(owners.reach(video), Links(video, base_url(), expires, signing.download))


def has_a_form() -> bool:
    return request.mimetype == "multipart/form-data"


def file_or(
    body: type[BaseModel] | None, fields: type[BaseModel] | None = None, about: str = "The video."
) -> Json:
    """The OpenAPI request body of a route that takes either a multipart form or JSON.

    The form has a `file` and the fields of the model `fields`. `body` is the JSON's model, if any.
    Such a route parses its request itself, because flask-openapi3 allows only one content type per
    route, and would read the file before the route has set its size limit.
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
    # openapi-python-client generates broken code for a required body with two content types.
    return {"requestBody": {"required": not body, "content": content}}


def _as_text(field: Json) -> Json:
    """The OpenAPI schema of a field as it appears in a multipart form, where values are text.

    The default is "", which the server treats as an omitted field. Without a default, Swagger UI
    would fill the field with the word "string" and send that.
    """
    if "enum" in field or field.get("type") == "boolean":
        return field
    is_text = field.get("anyOf", [field])[0].get("type") == "string"
    note = "" if is_text and len(field.get("anyOf", [])) < 3 else " JSON goes in as text."
    return {"type": "string", "default": "", "description": field.get("description", "") + note}


@api.before_request
def _refuse_unknown_parameters() -> None:
    """Refuse unknown or repeated query parameters.

    Ignoring a misspelt filter or option would return more than the caller asked for.
    """
    query = current_app.view_functions[request.endpoint or ""].__annotations__.get("query")
    known = query.model_fields if query else ()
    for name, values in request.args.lists():
        if name not in known:
            offered = f"; use {', '.join(known)}" if known else " in this route's URL"
            raise BadInput("invalid_request", f"{name:.60}: is not supported{offered}")
        if len(values) > 1:
            raise BadInput("invalid_request", f"{name}: may be given only once")
