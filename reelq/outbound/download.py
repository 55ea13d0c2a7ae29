"""Read a source from an http(s) or s3 URL, resuming an earlier download where that is safe."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from werkzeug.http import parse_options_header

from reelq.base.errors import BadInput, Outage
from reelq.outbound import http
from reelq.outbound.limits import MinimumRate

_TRY_AGAIN = (408, 425, 429)
# The number of digits is limited because int() raises ValueError if a header has thousands of them.
_NUMBER = r"\d{1,30}"
_CONTENT_RANGE = rf"bytes ({_NUMBER})-{_NUMBER}/({_NUMBER})"


class Download(NamedTuple):
    # The offset in the file at which `content` starts. It is 0, even if a later offset was
    # requested, when the file has changed or the server cannot resume.
    start: int
    size: int | None
    version: str | None
    content: Iterator[bytes]
    url: str  # After any redirect.
    name: str = ""  # What the server calls the file, if it says.

    def at_most(self, most_bytes: int) -> bytes:
        """Read the body into memory, and stop as soon as more than `most_bytes` have arrived.

        A result longer than `most_bytes` may be truncated, so the caller must check the length.
        """
        content = bytearray()
        for part in self.content:
            content += part
            if len(content) > most_bytes:
                break
        return bytes(content)


@contextmanager
def download(
    url: str,
    start: int = 0,
    version: str | None = None,
    trusting: str = "",
    end: int | None = None,
) -> Iterator[Download]:
    """Open an http(s) or s3 URL for reading.

    Reading resumes at byte `start` if the file's ETag or Last-Modified still equals `version`. With
    `end`, fetch exactly the bytes from `start` up to `end`, from an http(s) URL only.
    """
    if url.startswith("s3:"):
        yield _from_s3(url, start, version)
        return
    headers = {"Accept-Encoding": "identity"}
    if end:
        headers["Range"] = f"bytes={start}-{end - 1}"
    elif start and version:
        headers |= {"Range": f"bytes={start}-", "If-Range": version}
    with http.request("GET", url, MinimumRate(), headers=headers, trusting=trusting) as response:
        status, reply = response.status, response.headers
        problem = f"The source's server answered {status}"
        if status >= 500 or status in _TRY_AGAIN:
            raise Outage("source_unavailable", f"{problem}.", retry_after=response.retry_after)
        if status in (404, 410):
            raise BadInput("source_not_found", f"{problem}: there is no file at that URL.")
        if status == 416 and reply.get("Content-Range") == f"bytes */{start}":
            yield Download(start, start, version, iter(()), url)
            return
        if status not in (200, 206):
            raise BadInput("source_refused", f"{problem}: check the URL and its credentials.")
        tag = reply.get("ETag", "W/")
        version = reply.get("Last-Modified") if tag.startswith("W/") else tag
        length = reply.get("Content-Length", "") if "Content-Encoding" not in reply else ""
        size, offset = int(length) if re.fullmatch(_NUMBER, length) else None, 0
        if status == 206:
            part = re.fullmatch(_CONTENT_RANGE, reply.get("Content-Range", ""))
            if not part or int(part[1]) not in (0, start):
                raise Outage("source_unavailable", f"{problem}, with the wrong part of the file.")
            offset, size = int(part[1]), int(part[2])
        if end and (offset, length) != (start, str(end - start)):
            raise BadInput(
                "source_refused", f"{problem}, and not with the range that was asked for."
            )
        name = parse_options_header(reply.get("Content-Disposition"))[1].get("filename", "")
        yield Download(offset, size, version, response.content, response.url, _base_name(name))


def _base_name(name: str) -> str:
    """Clean a Content-Disposition file name: no folders, and no unprintable characters.

    The HTTP client has decoded the header as Latin-1, but many servers send UTF-8. So the name is
    decoded again as UTF-8, if its bytes allow that.
    """
    with suppress(UnicodeError):
        name = name.encode("latin-1").decode()
    return "".join(filter(str.isprintable, re.split(r"[/\\]", name)[-1]))[:500]


def small_file(url: str, most_bytes: int) -> bytes:
    """Download a file into memory, and stop as soon as more than `most_bytes` have arrived.

    A result longer than `most_bytes` may be truncated, so the caller must check the length.
    """
    with download(url) as remote:
        return remote.at_most(most_bytes)


def _from_s3(url: str, start: int, version: str | None) -> Download:
    from reelq.storage.s3 import S3Storage  # noqa: PLC0415 - boto3 takes 0.2 s to import

    bucket, key = S3Storage.holding(url)
    try:
        size, current = bucket.size_and_version(key)
    except FileNotFoundError:
        raise BadInput("source_not_found", "The bucket has no file with that key.") from None
    start = start if current == version else 0
    content = bucket.stream(key, start) if start < size else iter(())
    return Download(start, size, current, content, url)
