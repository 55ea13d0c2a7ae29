"""Request bodies that are too large for memory."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from flask import Request, request
from werkzeug.exceptions import ClientDisconnected

from reelq.base.errors import BadInput
from reelq.service import intake
from reelq.storage.scratch import scratch

IDLE_SECONDS = 60
FORM_OVERHEAD = 2 * 2**20
READ_BYTES = 2**20


class SpoolingRequest(Request):
    """A form's files are written straight to scratch, from where storage can take them whole."""

    max_form_parts = 50

    @cached_property
    def _cleanup(self) -> ExitStack:
        return ExitStack()

    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        folder = self._cleanup.enter_context(scratch())
        return self._cleanup.enter_context((folder / "upload").open("wb+"))

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._cleanup.close()


def _allow(size: int) -> None:
    """An upload that stalls must not hold its thread for ever."""
    request.max_content_length = size
    if connection := request.environ.get("gunicorn.socket"):
        connection.settimeout(IDLE_SECONDS)


def form_file(most_bytes: int) -> tuple[Path, str]:
    """The `file` of a multipart form, and its name."""
    _allow(most_bytes + FORM_OVERHEAD)
    intake.require_room(max(0, (request.content_length or 0) - FORM_OVERHEAD))
    if (file := request.files.get("file")) is None:
        message = "file: send the whole video as the form field `file`, or send JSON with a `url`"
        raise BadInput("invalid_request", message)
    file.stream.flush()
    path = Path(file.stream.name)
    intake.require_size(path.stat().st_size)
    return path, (file.filename or "").replace("\\", "/").rpartition("/")[2]


def body(most_bytes: int) -> Iterator[bytes]:
    """Ends early, without an error, if the client goes away: what has arrived still counts."""
    _allow(most_bytes + 1)
    try:
        while most_bytes and (data := request.stream.read(min(READ_BYTES, most_bytes))):
            most_bytes -= len(data)
            yield data
    except (ClientDisconnected, OSError):
        return
