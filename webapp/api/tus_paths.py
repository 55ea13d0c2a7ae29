"""The OpenAPI description of the tus (resumable upload) routes.

It is written by hand, as these routes rely on headers and HEAD, which flask-openapi3 lacks.
"""

from webapp.api.blueprint import PROBLEM, UPLOAD, Json
from webapp.api.tus import VERSION
from webapp.api.upload import IDEMPOTENCY_KEY

_NUMBER, _TEXT = {"type": "integer"}, {"type": "string"}
_UPLOAD_ID = {"name": "upload_id", "in": "path", "required": True, "schema": _TEXT}
_STATE = {
    "Upload-Offset": {"description": "How many bytes are stored.", "schema": _NUMBER},
    "Reelq-Video-Id": {"description": "The resulting video's id.", "schema": _TEXT},
}
_LOCATION = {"Location": {"description": "The upload's URL.", "schema": _TEXT}}
_METADATA = (
    "Pairs of a key and a base64 value: `filename`, the options of `POST /api/videos`, "
    "or `replaces` with a video's id."
)


def _header(name: str, schema: Json, description: str, *, required: bool = True) -> Json:
    return {
        "name": name,
        "in": "header",
        "required": required,
        "schema": schema,
        "description": description,
    }


def _operation(name: str, summary: str, status: int, headers: Json, *parameters: Json) -> Json:
    version = _header("Tus-Resumable", _TEXT | {"default": VERSION}, "The protocol's version.")
    return {
        "operationId": name,
        "summary": summary,
        "tags": [UPLOAD.name],
        "parameters": [*parameters, version],
        "responses": {str(status): {"description": "Done", "headers": headers}, "default": PROBLEM},
    }


_BYTES = {"application/offset+octet-stream": {"schema": _TEXT | {"format": "binary"}}}
PATHS = {
    "/api/uploads": {
        "post": _operation(
            "begin_upload",
            "Begin a resumable upload. Any tus client can make these four requests.",
            201,
            _LOCATION | _STATE,
            _header("Upload-Length", _NUMBER, "The file's size."),
            _header("Upload-Metadata", _TEXT, _METADATA, required=False),
            IDEMPOTENCY_KEY,
        )
    },
    "/api/uploads/{upload_id}": {
        "patch": _operation(
            "append_to_upload",
            "Send more of the file. The last byte turns the upload into a video.",
            204,
            _STATE,
            _UPLOAD_ID,
            _header("Upload-Offset", _NUMBER, "Where these bytes go."),
        )
        | {"requestBody": {"required": True, "content": _BYTES}},
        "head": _operation("get_upload", "Ask how much has arrived.", 200, _STATE, _UPLOAD_ID),
        "delete": _operation("abandon_upload", "Abandon an upload.", 204, {}, _UPLOAD_ID),
    },
}
