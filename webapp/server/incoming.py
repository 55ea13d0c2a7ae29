"""Receive request bodies that are too large for memory.

They are written to disk, and refused if that would leave less than `min_free_bytes` free.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, cast

from flask import Request, request
from werkzeug.exceptions import ClientDisconnected, RequestEntityTooLarge, RequestTimeout
from werkzeug.sansio import multipart

from reelq.base.bounded_json import require_few_values
from reelq.base.errors import BadInput, DiskFull
from reelq.ingest import intake
from reelq.ingest.quotas import Reservation
from reelq.settings import settings
from reelq.storage import offload, storage
from reelq.storage.scratch import scratch

FORM_OVERHEAD = 2 * 2**20
MOST_FIELD_BYTES = 4 * 2**20
# How many bytes of an upload's body are read at a time. A read blocks until that many bytes have
# arrived, so if a client pauses, up to this many bytes are received but not yet saved.
READ_BYTES = 2**16
ROOM_CHECK_BYTES = 2**20
# How many bytes of a multipart form are assumed to be text fields and framing, not the uploaded
# file. A form's text fields fit in this size, unless one holds a watermark image.
_USUAL_FIELD_BYTES = 2**15


class _Spool(io.BufferedRandom):
    """The temporary file on local disk that receives a multipart form's file.

    Free space is checked as the file grows, because the request may have no Content-Length, and
    other uploads may be filling the disk at the same time.
    """

    def __init__(self, path: Path, on_growth: Callable[[int], object]) -> None:
        file = offload.File(path, "wb+")
        super().__init__(file, file.claim_buffer())
        self.size = self._next_check = 0
        self._on_growth = on_growth
        # Storage, where the upload ends up, may be on a different disk from this temporary file.
        # That disk's free space does not shrink as the upload arrives, so it is read once here, and
        # the growing file's size is compared with it.
        self._room_in_storage = storage().free_bytes() - settings().min_free_bytes

    def write(self, data: Any) -> int:
        if self.size >= self._next_check:
            intake.require_room(0)
            self._on_growth(self.size)
            self._next_check = self.size + ROOM_CHECK_BYTES
        self.size += len(data)
        if self.size > self._room_in_storage:
            raise DiskFull
        return super().write(data)


class _FormStream:
    """Limits the total size of a form's in-memory fields. Werkzeug only limits each field."""

    def __init__(self, head: bytes, stream: IO[bytes], spools: list[_Spool]) -> None:
        """`head` is the start of the body, which has already been read from `stream`."""
        self._head, self._stream, self._spools, self._size = io.BytesIO(head), stream, spools, 0

    def read(self, size: int = -1) -> bytes:
        if self._size - sum(spool.size for spool in self._spools) > MOST_FIELD_BYTES:
            raise RequestEntityTooLarge("The form's fields are too large.")
        data = self._head.read(size) or self._stream.read(size)
        self._size += len(data)
        return data


class SpoolingRequest(Request):
    """A request that writes uploaded files straight to temporary folders on disk.

    The files can then be moved into storage. The folders are deleted when the request is closed.
    """

    max_form_parts = 50
    # The first bytes of a multipart body, if they were read early to peek at a field. The form
    # parser is given these before the rest of the stream.
    head = b""
    # Reserves bytes of the video owner's storage quota for the file while it is being uploaded.
    room = Reservation(None)

    @cached_property
    def _cleanup(self) -> ExitStack:
        return ExitStack()

    @cached_property
    def _spools(self) -> list[_Spool]:
        return []

    def _get_stream_for_parsing(self) -> Any:
        stream = super()._get_stream_for_parsing()
        if self.mimetype == "multipart/form-data":
            return _FormStream(self.head, stream, self._spools)
        return stream

    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        folder = self._cleanup.enter_context(scratch())
        spool = self._cleanup.enter_context(_Spool(folder / "upload", self.hold_room))
        self._spools.append(spool)
        return spool

    def hold_room(self, received: int = 0) -> None:
        self.room.hold(max(received, (self.content_length or 0) - _USUAL_FIELD_BYTES))

    def get_json(self, *_: Any, **__: Any) -> Any:
        """Return the body as text for pydantic to parse, whatever its Content-Type.

        A body with too many JSON values is refused first.
        """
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
    """The form's text fields. An empty field counts as omitted."""
    return {field: text for field, text in request.form.items() if text}


def expect_file(most_bytes: int) -> None:
    """Prepare to receive a file. Call this before reading the request's body.

    This sets the body's size limit, and refuses a Content-Length that is too large to store.
    """
    # Raise the limit only for a multipart form, as any other kind of form is read into memory.
    if request.mimetype == "multipart/form-data":
        request.max_content_length = min(most_bytes, settings().max_bytes) + FORM_OVERHEAD
    intake.require_room(max(0, (request.content_length or 0) - FORM_OVERHEAD))


def leading_field(name: str) -> str:
    """The value of the form field `name` if it comes before the file, or else "".

    This reads only the start of the body, and keeps those bytes so that the whole form can still be
    parsed later.
    """
    decoder = multipart.MultipartDecoder(request.mimetype_params.get("boundary", "").encode())
    form, field = cast(SpoolingRequest, request), None
    form.head = request.stream.read(_USUAL_FIELD_BYTES)
    decoder.receive_data(form.head)
    with suppress(ValueError):  # A malformed form is reported later, by the full parse.
        while not isinstance(event := decoder.next_event(), multipart.File | multipart.NeedData):
            if isinstance(event, multipart.Field):
                field = event.name
            elif isinstance(event, multipart.Data) and field == name and not event.more_data:
                return event.data.decode()
    return ""


def form_file(
    most_bytes: int, what: str = "the whole video", room: Reservation | None = None
) -> tuple[Path, str]:
    """Receive a multipart form's `file`, and return its temporary path and its file name.

    If `room` is given, it reserves part of the owner's storage quota while the file arrives.
    """
    expect_file(most_bytes)
    if room:
        form = cast(SpoolingRequest, request)
        form.room = room
        form.hold_room()
    if (file := request.files.get("file")) is None:
        message = f"file: send {what} as the form field `file`, or send JSON"
        raise BadInput("invalid_request", message)
    file.stream.flush()
    path = Path(file.stream.name)
    intake.require_size(path.stat().st_size)
    return path, (file.filename or "").replace("\\", "/").rpartition("/")[2]


def body(most_bytes: int) -> Iterator[bytes]:
    """Yield the request's body in blocks, up to `most_bytes`.

    If the client disconnects or stalls, this ends without an error, so that the caller keeps the
    bytes that did arrive.
    """
    request.max_content_length = most_bytes + 1
    try:
        while most_bytes and (data := request.stream.read(min(READ_BYTES, most_bytes))):
            most_bytes -= len(data)
            yield data
    except (ClientDisconnected, RequestTimeout, OSError):
        return
