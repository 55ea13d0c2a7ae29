"""The OpenAPI document, completed with what flask-openapi3 cannot infer, and its Swagger UI."""

import copy
from datetime import datetime
from typing import get_args

from flask import Blueprint, current_app, render_template
from flask_openapi3.utils import get_model_schema
from pydantic import BaseModel, Field

from reelq.base.record import Record
from reelq.library.schema import VideoView
from reelq.planning.profile import Profile
from reelq.settings import settings
from reelq.workflow.events import Announcement
from reelq.workflow.task import Error
from webapp.api import tus_paths
from webapp.api.blueprint import TAGS, WEBHOOKS, Json, json_of, reference
from webapp.api.videos import Page
from webapp.server.access import base_url
from webapp.server.owners import for_owners

blueprint = Blueprint("docs", __name__)
ABOUT = "Upload a video, follow it, and play it. Zencoder's API is at `/api/v2/`."
_EVENTS = [f"video.{event}" for event in get_args(Announcement)]


class Problem(Record):
    error: Error


class WebhookEvent(Record):
    type: str = Field(json_schema_extra={"enum": list(_EVENTS)})
    timestamp: datetime
    data: VideoView = Field(description="The video at that moment.")


def _schemas_of(model: type[BaseModel]) -> Json:
    schema = get_model_schema(model, "serialization")
    return {model.__name__: schema, **schema.pop("$defs", {})}


def _profile_schemas() -> Json:
    schemas = _schemas_of(Profile)
    options = schemas["Profile"]["properties"]
    # `steps` names Python functions to run, so only the operator's profiles file may set it.
    del options["steps"]
    for option in options.values():
        # An omitted option takes its value from the base profile that `extends` names, so the
        # model's default would mislead.
        option.pop("default", None)
    options["extends"] = reference("ProfileName") | {"description": "The default is `web`."}
    return schemas | {"ProfileName": {"type": "string", "enum": list(settings().catalog)}}


def _fit_for_generators(schema: Json) -> None:
    """Adapt a schema for client generators, mainly by moving defaults into the descriptions.

    A generated client fills in omitted fields with the schema's defaults. Its PATCH requests would
    therefore reset fields that the caller meant to leave unchanged.
    """
    schema.pop("$defs", None)
    for name, field in schema.get("properties", {}).items():
        if (default := field.pop("default", None)) not in (None, []):
            field["description"] = (
                f"{field.get('description', '')} Initial value: `{default}`.".strip()
            )
        if name == "profile" and len(field.get("anyOf", [])) == 3:
            one = [reference("ProfileName"), reference("Profile")]
            field["anyOf"] = [*one, {"type": "array", "items": {"anyOf": one}}]


def _webhook() -> Json:
    headers = ("webhook-id", "webhook-timestamp", "webhook-signature")
    return {
        "summary": "What is sent to a video's `webhook_url`.",
        "description": "Verify it with a Standard Webhooks library and `reelq secret`.",
        "tags": [WEBHOOKS.name],
        "security": [],
        "parameters": [{"name": n, "in": "header", "schema": {"type": "string"}} for n in headers],
        "requestBody": json_of("WebhookEvent", "The event"),
        "responses": {"2XX": {"description": "After any other status, reelq retries for a day."}},
    }


@blueprint.get("/api/openapi.json")
@for_owners
def description() -> Json:
    document: Json = copy.deepcopy(current_app.api_doc)  # type: ignore[attr-defined]
    schemas = document["components"]["schemas"]
    del schemas["ValidationErrorModel"]
    schemas |= _schemas_of(Page) | _schemas_of(Problem) | _schemas_of(WebhookEvent)
    schemas |= _profile_schemas()
    for schema in schemas.values():
        _fit_for_generators(schema)
    paths = {"/api/videos": {}} | document["paths"] | tus_paths.PATHS
    return document | {
        "paths": paths,
        "servers": [{"url": base_url()}],
        "security": [{"token": []}],
        "tags": [tag.model_dump(exclude_none=True) for tag in TAGS],
        "webhooks": {"event": {"post": _webhook()}},
    }


@blueprint.get("/api/docs")
@for_owners
def page() -> str:
    return render_template("api_docs.html")
