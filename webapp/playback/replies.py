"""Answers to playback requests, in a form that both Flask and `shortcut` can send."""

import hashlib
import io
import itertools
import os
import time
from collections.abc import Iterator
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import quote
from wsgiref.handlers import format_date_time

from flask import Response, has_request_context, request, send_file
from werkzeug.exceptions import RequestedRangeNotSatisfiable
from werkzeug.urls import iri_to_uri
from werkzeug.utils import get_content_type

from reelq.base.errors import NoSuchKey, NotFound
from reelq.base.mime import content_type
from reelq.playback import stitches
from reelq.settings import settings
from reelq.storage import layout, storage
from reelq.storage.local import version_of
from reelq.workflow.output import File

YEAR, HOUR = 365 * 24 * 3600, 3600


class Reply(NamedTuple):
    """The whole answer, before any range or condition is applied. Its sender closes a file."""

    headers: dict[str, str]
    body: bytes | BinaryIO
    size: int
    status: HTTPStatus = HTTPStatus.OK


def no_such_file() -> NotFound:
    return NotFound("not_found", "The video has no such file, or not yet.")


def caching(seconds: int, left: int | None) -> dict[str, str]:
    """`left` is how long a signed link still works. No cache may keep its answer for longer."""
    scope = (
        f"public, max-age={seconds}" if left is None else f"private, max-age={min(seconds, left)}"
    )
    return {"Cache-Control": f"{scope}, immutable" if seconds == YEAR else scope}


def typed(name: str) -> dict[str, str]:
    return {"Content-Type": _type_of(name.rpartition(".")[2])}


@lru_cache(64)
def _type_of(extension: str) -> str:
    return get_content_type(content_type(f"file.{extension}"), "utf-8")


def on_cdn(key: str) -> str | None:
    cdn = settings().cdn_url
    return f"{cdn}/{key}" if cdn and key.startswith(layout.PUBLIC) else None


def stored(key: str, seconds: int, left: int | None, download_as: str | None = None) -> Reply:
    """A file from storage, or a redirect to it."""
    if left is None and not download_as and (url := on_cdn(key)):
        return _redirect(url, caching(min(seconds, HOUR), left))
    place = storage().locate(key, left, download_as)
    if not isinstance(place, Path):
        if has_request_context() and request.method == "HEAD":
            return _described(key, seconds, left)
        return _redirect(place, caching(min(seconds, 60), left))
    try:
        file = place.open("rb", buffering=0)
    except FileNotFoundError:
        raise no_such_file() from None
    facts = os.fstat(file.fileno())
    headers = {
        **typed(key),
        **caching(seconds, left),
        "Accept-Ranges": "bytes",
        "ETag": version_of(facts),
        "Last-Modified": format_date_time(facts.st_mtime),
    }
    return Reply(headers, file, facts.st_size)


def _described(key: str, seconds: int, left: int | None) -> Reply:
    """A bucket refuses HEAD at a URL that is signed for GET, so it is answered here."""
    try:
        size, version = storage().size_and_version(key)
    except FileNotFoundError:
        raise no_such_file() from None
    headers = {**typed(key), **caching(seconds, left), "Accept-Ranges": "bytes", "ETag": version}
    return Reply(headers, b"", size)


def _redirect(url: str, headers: dict[str, str]) -> Reply:
    headers = {"Location": iri_to_uri(url), "Content-Type": "text/plain", **headers}
    return Reply(headers, b"", 0, HTTPStatus.FOUND)


def of_file(
    body: BinaryIO, size: int, headers: dict[str, str], download_as: str | None
) -> Response:
    """Flask's response with all of it, before any range or condition is applied."""
    response = send_file(
        body,
        headers["Content-Type"],
        as_attachment=bool(download_as),
        download_name=download_as,
        conditional=False,
    )
    response.headers.update(headers)
    response.content_length = size
    return response


def as_attachment(response: Response, download_as: str | None) -> Response:
    if download_as:
        response.headers["Content-Disposition"] = (
            f"attachment; filename*=UTF-8''{quote(download_as)}"
        )
    return response


def apply_request(response: Response, size: int) -> None:
    """Its conditions and its range. A request for several ranges gets the whole, as HTTP allows."""
    has_several = bool(request.range and len(request.range.ranges) > 1)
    response.make_conditional(request, accept_ranges=not has_several, complete_length=size)


def respond(reply: Reply, download_as: str | None = None) -> Response:
    """Flask's response, with the current request's range and conditions applied."""
    if isinstance(reply.body, bytes):
        response = Response(reply.body, reply.status, reply.headers)
        response.content_length = reply.size
        if reply.status is HTTPStatus.OK:
            response.make_conditional(request)
        return response
    response = of_file(reply.body, reply.size, reply.headers, download_as)
    whole_file = response.response
    try:
        apply_request(response, reply.size)
    except RequestedRangeNotSatisfiable:
        response.close()
        raise
    if response.status_code == HTTPStatus.PARTIAL_CONTENT:
        # Werkzeug would read its way to the range. gunicorn sends Content-Length bytes from here.
        reply.body.seek(response.content_range.start or 0)
        response.response = whole_file
    return response


def stitched(prefix: str, file: File, caching: dict[str, str], download_as: str | None) -> Response:
    headers = {**typed(file.name), **caching, "Accept-Ranges": "bytes"}
    response = of_file(io.BytesIO(), file.size, headers, download_as)
    # Only one attempt ever writes to a path, so the path stands for the content.
    response.set_etag(hashlib.sha256(file.path.encode()).hexdigest()[:32])
    apply_request(response, file.size)
    if response.status_code not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        return response
    blocks = stitches.read(
        prefix, file, response.content_range.start or 0, response.content_range.stop
    )
    try:
        first = next(blocks)  # Once the reply has begun, it is too late to say what is wrong.
    except NoSuchKey:
        raise no_such_file() from None
    response.response = _taking_turns(itertools.chain([first], blocks))
    return response


def _taking_turns(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Neither a local disk nor a fast client ever makes this greenlet wait for the others."""
    for block in blocks:
        yield block
        time.sleep(0)
