"""Replies to playback requests, in a form that Flask and the Flask-free fast path can both send."""

import hashlib
import io
import itertools
import os
import time
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import quote
from wsgiref.handlers import format_date_time

from flask import Response, has_request_context, request, send_file
from werkzeug.exceptions import HTTPException, PreconditionFailed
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
_ABOUT_RANGES = ("REQUEST_METHOD", "HTTP_RANGE", "HTTP_IF_RANGE")


class Reply(NamedTuple):
    """An HTTP response with its entire body, before Range or If-* request headers are applied.

    If `body` is an open file, whoever sends the response must close it.
    """

    headers: dict[str, str]
    body: bytes | BinaryIO
    size: int
    status: HTTPStatus = HTTPStatus.OK


def no_such_file() -> NotFound:
    return NotFound("not_found", "The video has no such file, or not yet.")


def caching(seconds: int, left: int | None) -> dict[str, str]:
    """The Cache-Control header that lets a reply be cached for `seconds`.

    `left` is the seconds until a signed URL expires, or None if the URL is unsigned. A signed URL's
    reply may be cached only by the browser, and for no longer than `left`.
    """
    scope = (
        f"public, max-age={seconds}" if left is None else f"private, max-age={min(seconds, left)}"
    )
    return {"Cache-Control": f"{scope}, immutable" if seconds == YEAR else scope}


def shared_until(expires: float) -> dict[str, str]:
    """Caching headers that let a CDN serve its copy until the signed URL expires, and no longer."""
    left = max(0, int(expires - time.time()))
    control = f"public, max-age={left}, must-revalidate, immutable"
    return {"Cache-Control": control, "Expires": format_date_time(expires)}


def typed(name: str) -> dict[str, str]:
    return {"Content-Type": _type_of(name.rpartition(".")[2])}


@lru_cache(64)
def _type_of(extension: str) -> str:
    return get_content_type(content_type(f"file.{extension}"), "utf-8")


def on_cdn(key: str) -> str | None:
    cdn = settings().cdn_url
    return f"{cdn}/{key}" if cdn and key.startswith(layout.PUBLIC) else None


def stored(key: str, seconds: int, left: int | None, download_as: str | None = None) -> Reply:
    """A reply with the stored file `key`, or with a redirect to that file on the CDN or S3.

    The reply may be cached for up to `seconds`. `left` is the seconds until the request's signed
    URL expires, or None if the URL is unsigned.
    """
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
    """A reply with a stored file's headers and size, but no body.

    HEAD is answered with this, not with a redirect, as S3 refuses HEAD on a URL presigned for GET.
    """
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
    """A Flask response with the whole file, before any range or precondition is applied."""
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
    """Apply the request's If-* headers, then its Range, to the response.

    HTTP requires that order, but Werkzeug alone would apply the range first. A request for several
    ranges gets the whole file, as HTTP allows.
    """
    _apply_conditions(response)
    ranges = request.range.ranges if request.range else []
    if response.status_code == HTTPStatus.OK:
        # Werkzeug refuses a suffix range longer than the file. In HTTP, that means the whole file.
        whole = {"HTTP_RANGE": "bytes=0-"} if ranges and ranges[0][0] < -size else {}
        asked = {name: request.environ[name] for name in _ABOUT_RANGES if name in request.environ}
        response.make_conditional(
            asked | whole, accept_ranges=len(ranges) < 2, complete_length=size
        )


def _apply_conditions(response: Response) -> None:
    tag, changed_at = response.get_etag()[0] or "", response.last_modified
    if request.if_match:
        holds = request.if_match.contains(tag)
    else:
        since = request.if_unmodified_since
        holds = not (since and changed_at and changed_at > since)
    if not holds:
        raise PreconditionFailed("The file has changed since that version.")
    # Hide `If-Match`, which was checked above. If Werkzeug saw it, it would ignore `If-None-Match`.
    response.make_conditional({k: v for k, v in request.environ.items() if k != "HTTP_IF_MATCH"})


def respond(reply: Reply, download_as: str | None = None) -> Response:
    """Turn a `Reply` into a Flask response, honouring the request's If-* and Range headers.

    Range applies only if the body is a file.
    """
    if isinstance(reply.body, bytes):
        response = Response(reply.body, reply.status, reply.headers)
        response.content_length = reply.size
        if reply.status is HTTPStatus.OK:
            _apply_conditions(response)
        return response
    response = of_file(reply.body, reply.size, reply.headers, download_as)
    whole_file = response.response
    try:
        apply_request(response, reply.size)
    except HTTPException:
        response.close()
        raise
    if response.status_code == HTTPStatus.PARTIAL_CONTENT:
        # Seek to the range, since Werkzeug would read and discard the bytes before it. gunicorn
        # then sends Content-Length bytes from the file's position.
        reply.body.seek(response.content_range.start or 0)
        response.response = whole_file
    return response


def stitched(prefix: str, file: File, caching: dict[str, str], download_as: str | None) -> Response:
    # The content at `file.path` never changes, as each attempt at an encode writes to its own
    # folder. A hash of the path is therefore a valid ETag.
    tag = hashlib.sha256(file.path.encode()).hexdigest()[:32]
    headers = {**typed(file.name), **caching, "ETag": f'"{tag}"'}
    return _streamed(partial(stitches.read, prefix, file), file.size, headers, download_as)


def relayed(key: str, caching: dict[str, str]) -> Response:
    """Stream a stored file through this process, instead of redirecting the client to S3."""
    described = _described(key, 0, None)
    headers = described.headers | caching
    return _streamed(partial(storage().stream, key), described.size, headers, None)


def _streamed(
    read: Callable[[int, int | None], Iterator[bytes]],
    size: int,
    headers: dict[str, str],
    download_as: str | None,
) -> Response:
    response = of_file(io.BytesIO(), size, headers | {"Accept-Ranges": "bytes"}, download_as)
    apply_request(response, size)
    if response.status_code not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        return response
    blocks = read(response.content_range.start or 0, response.content_range.stop)
    try:
        # Read the first block now: once the headers are sent, a missing file cannot become a 404.
        first = next(blocks, b"")
    except NoSuchKey:
        raise no_such_file() from None
    response.response = _taking_turns(itertools.chain([first], blocks))
    return response


def _taking_turns(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the blocks, and let other greenlets run after each.

    gevent switches only when I/O would block. Sending from a local disk to a fast client never
    does, so that one download would starve all other requests.
    """
    for block in blocks:
        yield block
        time.sleep(0)
