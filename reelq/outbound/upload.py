"""Send one file to an s3 URL, or by HTTP PUT."""

from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from reelq.base.errors import Outage
from reelq.base.mime import content_type
from reelq.outbound import http


@dataclass
class _Body:
    """With a length, so that it is not sent chunked, which many servers refuse."""

    content: Iterator[bytes]
    size: int

    def __iter__(self) -> Iterator[bytes]:
        return self.content

    def __len__(self) -> int:
        return self.size


def under(folder_url: str, name: str) -> str:
    """A query, which may be the permission to write, stays at the end."""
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
    with http.request(
        "PUT", url, data=_Body(content, size) if size else b"", headers=headers
    ) as response:
        if not 200 <= response.status_code < 300:
            raise Outage("delivery_failed", f"The server answered {response.status_code}.")
