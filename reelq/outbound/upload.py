"""Send one file to an s3 URL, or by HTTP PUT."""

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from reelq.base.errors import Outage
from reelq.base.mime import content_type
from reelq.outbound import http
from reelq.outbound.limits import MinimumRate

# The rate is measured after each piece, so a piece must be small enough for a slow link.
PIECE_BYTES = 2**15


@dataclass
class _Body:
    """A stream with a length. Without one it would be sent chunked, which many servers refuse."""

    content: Iterator[bytes]
    size: int

    def __iter__(self) -> Iterator[bytes]:
        return self.content

    def __len__(self) -> int:
        return self.size


def under(folder_url: str, name: str) -> str:
    """The URL of a file in a folder. The query is kept, as it may be the permission to write."""
    if folder_url.startswith("s3:"):
        return f"{folder_url.rstrip('/')}/{name}"
    parts = urlsplit(folder_url)
    return parts._replace(path=f"{parts.path.rstrip('/')}/{quote(name)}").geturl()


def folder_of(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rpartition("/")[0]).geturl()


def upload(url: str, content: Iterator[bytes], size: int) -> None:
    if url.startswith("s3:"):
        from reelq.storage.s3 import S3Storage  # noqa: PLC0415 - boto3 takes 0.2 s to import

        bucket, key = S3Storage.holding(url)
        bucket.upload(key, content, size)
        return
    headers = {"Content-Type": content_type(urlsplit(url).path)}
    limit = MinimumRate()
    body = _Body(_measured(content, limit), size) if size else b""
    with http.request("PUT", url, limit, data=body, headers=headers) as reply:
        if not 200 <= reply.status < 300:
            raise Outage("delivery_failed", f"The server answered {reply.status}.")


def _measured(content: Iterator[bytes], limit: MinimumRate) -> Iterator[bytes]:
    while True:
        with limit.paused():
            data = next(content, None)
        if data is None:
            return
        for start in range(0, len(data), PIECE_BYTES):
            piece = data[start : start + PIECE_BYTES]
            yield piece
            limit.moved(len(piece))
