"""The API's description, and a page that shows it."""

from functools import cache

from flask import Blueprint, render_template

from webapp.api import openapi

blueprint = Blueprint("docs", __name__)
ABOUT = (
    "Upload a video, follow it, and play it. Besides these routes there are resumable uploads "
    "(tus 1.0) at `/api/uploads`, and Zencoder's API at `/api/v2/`."
)


@blueprint.get("/api/openapi.json")
@cache
def description() -> openapi.Json:
    return openapi.document("reelq", ABOUT)


@blueprint.get("/api/docs")
def page() -> str:
    return render_template("api_docs.html")
