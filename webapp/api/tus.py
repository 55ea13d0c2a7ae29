"""Resumable uploads: tus 1.0 with creation, termination and expiration."""

import base64

from flask import Blueprint, Response, abort, request
from werkzeug.exceptions import MethodNotAllowed
from werkzeug.http import http_date

from reelq.base.errors import BadInput, Conflict, TooLarge
from reelq.ingest import intake, uploads
from reelq.ingest.options import Replacement, UploadOptions
from reelq.ingest.uploads import Upload
from reelq.settings import settings
from reelq.workflow.version import Source
from webapp.api.upload import once
from webapp.server import incoming, owners
from webapp.server.access import authenticate, base_url, for_uploaders, public, require

blueprint = Blueprint("tus", __name__)
VERSION = "1.0.0"


@blueprint.after_app_request
def _announce(response: Response) -> Response:
    if request.path.startswith(("/api/uploads", "/api/tickets/")):
        response.headers["Tus-Resumable"] = response.headers["Tus-Version"] = VERSION
        if request.method == "OPTIONS":
            response.headers["Tus-Extension"] = "creation,termination,expiration"
            response.headers["Tus-Max-Size"] = str(settings().max_bytes)
    return response


def _require_version() -> None:
    if request.headers.get("Tus-Resumable") != VERSION:
        abort(412, f"Send Tus-Resumable: {VERSION}.")


def _number(header: str) -> int:
    text = request.headers.get(header, "")
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise BadInput("invalid_request", f"{header}: must be a number of bytes")
    return int(text)


def announced() -> tuple[int, str, dict[str, str]]:
    """Read a new upload's size, file name and metadata from the request's tus headers."""
    _require_version()
    pairs = (
        pair.strip().partition(" ")
        for pair in request.headers.get("Upload-Metadata", "").split(",")
    )
    try:
        metadata = {key: base64.b64decode(value, validate=True).decode() for key, _, value in pairs}
    except ValueError:
        raise BadInput(
            "invalid_request", "Upload-Metadata: values must be UTF-8 in base64"
        ) from None
    return _number("Upload-Length"), metadata.get("filename", ""), metadata


def _reply(upload: Upload, status: int) -> Response:
    upload = uploads.settle(upload)
    headers = {
        "Upload-Offset": str(upload.offset),
        "Upload-Length": str(upload.size),
        "Upload-Expires": http_date(upload.expires),
        "Reelq-Video-Id": upload.video_id or upload.target,
    }
    if upload.metadata and request.method == "HEAD":
        headers["Upload-Metadata"] = upload.metadata
    if status == 201:
        headers["Location"] = f"{base_url()}/api/uploads/{upload.id}"
    return Response(status=status, headers=headers)


def begin(upload: Upload) -> Response:
    metadata = request.headers.get("Upload-Metadata", "")
    return _reply(uploads.begin(upload.but(metadata=metadata)), 201)


@blueprint.post("/api/uploads", strict_slashes=False)
@for_uploaders
@owners.for_owners
def create() -> Response:
    """Create an upload. Its metadata may hold the fields of POST /api/videos.

    Unknown keys are ignored, because tus clients add their own.
    """
    size, name, metadata = announced()
    if video_id := metadata.get("replaces"):
        require("manage")
        trim = Replacement.model_validate({"trim": metadata.get("trim") or None}).trim
        return begin(Upload.of_replacement(owners.find(video_id).id, Source(size=size), trim))
    fields = {
        key: value for key, value in metadata.items() if key in UploadOptions.model_fields and value
    }
    options = UploadOptions.model_validate(fields)
    options = options.but(owner=owners.own(options.owner))
    draft = intake.draft(options, Source(size=size), name=name, base_url=base_url())
    draft = draft.but(once=once(options, f"{size} {name}"))
    # Refuse an idempotency key that was used for a different request, before any bytes are sent.
    intake.earlier(draft.video.once)
    return begin(Upload.of_new_video(draft))


@blueprint.route("/api/uploads/<upload_id>", methods=["HEAD", "PATCH", "DELETE", "POST"])
@public
def act(upload_id: str) -> Response:
    upload = uploads.load(upload_id)
    if not upload.ticket:
        authenticate("upload")
    if not owners.may_reach(upload.owner):
        raise uploads.no_such_upload()
    _require_version()
    match request.headers.get("X-HTTP-Method-Override", request.method):
        case "HEAD":
            return _reply(upload, 200)
        case "PATCH":
            return _reply(_append(upload), 204)
        case "DELETE":
            uploads.abandon(upload)
            return Response(status=204)
    raise MethodNotAllowed


def _append(upload: Upload) -> Upload:
    if request.mimetype != "application/offset+octet-stream":
        abort(415, "Send Content-Type: application/offset+octet-stream.")
    if _number("Upload-Offset") != upload.offset:
        raise Conflict("wrong_offset", f"The upload is at offset {upload.offset}.")
    left = upload.size - upload.offset
    if (request.content_length or 0) > left:
        raise TooLarge("too_large", f"The body exceeds Upload-Length: only {left} bytes remain.")
    return uploads.append(upload, incoming.body(left))
