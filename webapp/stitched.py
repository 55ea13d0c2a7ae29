"""Send a download that is stitched together from segments, as if it were a stored file."""

import hashlib
import io
import itertools
import time
from collections.abc import Iterator
from http import HTTPStatus

from flask import Response

from reelq.base.errors import NoSuchKey
from reelq.service import stitches
from reelq.workflow.file import File
from webapp import replies


def respond(prefix: str, file: File, caching: dict[str, str], download_as: str | None) -> Response:
    headers = {**replies.typed(file.name), **caching, "Accept-Ranges": "bytes"}
    response = replies.of_file(io.BytesIO(), file.size, headers, download_as)
    # Only one attempt ever writes to a path, so the path stands for the content.
    response.set_etag(hashlib.sha256(file.path.encode()).hexdigest()[:32])
    replies.apply_request(response, file.size)
    if response.status_code not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
        return response
    blocks = stitches.read(
        prefix, file, response.content_range.start or 0, response.content_range.stop
    )
    try:
        first = next(blocks)  # Once the reply has begun, it is too late to say what is wrong.
    except NoSuchKey:
        raise replies.no_such_file() from None
    response.response = _taking_turns(itertools.chain([first], blocks))
    return response


def _taking_turns(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Neither a local disk nor a fast client ever makes this greenlet wait for the others."""
    for block in blocks:
        yield block
        time.sleep(0)
