"""Request bodies that are too large for memory. They go to disk, and must leave its reserve."""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from flask import Request, request
from werkzeug.exceptions import ClientDisconnected, RequestEntityTooLarge, RequestTimeout

from reelq.base.bounded_json import require_few_values
from reelq.base.errors import BadInput, DiskFull
from reelq.ingest import intake
from reelq.settings import settings
from reelq.storage import offload, storage
from reelq.storage.scratch import scratch

FORM_OVERHEAD = 2 * 2**20
MOST_FIELD_BYTES = 4 * 2**20
READ_BYTES = 2**16  # A read waits until it is full, so a sender's pause holds back this much.
ROOM_CHECK_BYTES = 2**20


class _Spool(io.BufferedRandom):
    """A form's file. Free space is checked as it grows, since its size may not have been stated,
    and other uploads may be filling the disk at the same time."""

    def __init__(self, path: Path) -> None:
        file = offload.File(path, "wb+")
        super().__init__(file, file.claim_buffer())
        self.size = self._next_check = 0
        # Storage may be on another disk, which does not fill until the whole file is moved there.
        self._room_in_storage = storage().free_bytes() - settings().min_free_bytes

    def write(self, data: Any) -> int:
        if self.size >= self._next_check:
            intake.require_room(0)
            self._next_check = self.size + ROOM_CHECK_BYTES
        self.size += len(data)
        if self.size > self._room_in_storage:
            raise DiskFull
        return super().write(data)


class _FormStream:
    """Limits the total of a form's fields, which are held in memory. Werkzeug limits each alone."""

    def __init__(self, stream: IO[bytes], spools: list[_Spool]) -> None:
        self._stream, self._spools, self._size = stream, spools, 0

    def read(self, size: int = -1) -> bytes:
        if self._size - sum(spool.size for spool in self._spools) > MOST_FIELD_BYTES:
            raise RequestEntityTooLarge("The form's fields are too large.")
        data = self._stream.read(size)
        self._size += len(data)
        return data


class SpoolingRequest(Request):
    """A form's files are written straight to scratch, from where storage can take them whole."""

    max_form_parts = 50

    @cached_property
    def _cleanup(self) -> ExitStack:
        return ExitStack()

    @cached_property
    def _spools(self) -> list[_Spool]:
        return []

    def _get_stream_for_parsing(self) -> Any:
        stream = super()._get_stream_for_parsing()
        if self.mimetype == "multipart/form-data":
            return _FormStream(stream, self._spools)
        return stream

    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        folder = self._cleanup.enter_context(scratch())
        spool = self._cleanup.enter_context(_Spool(folder / "upload"))
        self._spools.append(spool)
        return spool

    def get_json(self, *_: Any, **__: Any) -> Any:
        """The text, whatever its stated type. pydantic parses it, once it is known to be small."""
        try:
            return require_few_values(self.get_data() or b"{}").decode()
        except UnicodeDecodeError:
            raise BadInput("invalid_request", "The body must be JSON, in UTF-8.") from None

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._cleanup.close()


def form_fields() -> dict[str, str]:
    """An empty one counts as left out."""
    return {field: text for field, text in request.form.items() if text}


def form_file(most_bytes: int, what: str = "the whole video") -> tuple[Path, str]:
    """The `file` of a multipart form, and its name."""
    if request.mimetype == "multipart/form-data":  # Any other form would be read into memory.
        request.max_content_length = min(most_bytes, settings().max_bytes) + FORM_OVERHEAD
    intake.require_room(max(0, (request.content_length or 0) - FORM_OVERHEAD))
    if (file := request.files.get("file")) is None:
        message = f"file: send {what} as the form field `file`, or send JSON"
        raise BadInput("invalid_request", message)
    file.stream.flush()
    path = Path(file.stream.name)
    intake.require_size(path.stat().st_size)
    return path, (file.filename or "").replace("\\", "/").rpartition("/")[2]


def body(most_bytes: int) -> Iterator[bytes]:
    """It ends early, without an error, if the client goes away, so that what came is kept."""
    request.max_content_length = most_bytes + 1
    try:
        while most_bytes and (data := request.stream.read(min(READ_BYTES, most_bytes))):
            most_bytes -= len(data)
            yield data
    except (ClientDisconnected, RequestTimeout, OSError):
        return
