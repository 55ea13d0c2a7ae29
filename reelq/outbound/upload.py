"""Send files to s3 URLs, or by HTTP PUT."""

import itertools
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from reelq.base.errors import Outage, StorageError
from reelq.base.mime import content_type
from reelq.base.s3_headers import as_parameters
from reelq.outbound import http
from reelq.outbound.limits import MinimumRate

AT_ONCE = 16
_PAUSES = (0.2, 1)  # Seconds before each retry of a file.
# The most bytes of an upload that are sent between two checks of its speed. The value is small, so
# that even on a slow link, progress is counted before the `MinimumRate` time limit expires.
PIECE_BYTES = 2**15


@dataclass
class _Body:
    """A streamed request body whose length is known in advance.

    The `requests` library sends Content-Length only if the body has a `len()`. Otherwise it uses
    chunked transfer encoding, which many servers refuse.
    """

    content: Iterator[bytes]
    size: int

    def __iter__(self) -> Iterator[bytes]:
        return self.content

    def __len__(self) -> int:
        return self.size


class Parcel(NamedTuple):
    url: str
    content: Callable[[], Iterator[bytes]]
    size: int
    # The file's place in the upload order: it is sent only after all files of a lower rank.
    rank: int


def upload_all(
    parcels: Sequence[Parcel], s3_headers: Mapping[str, str]
) -> Generator[None, None, None]:
    """Upload the files in parallel. Yield once for each uploaded file, in the order of `parcels`.

    The first file is sent alone, so that only one request is made if the server is down or refuses
    the uploads.
    """
    for first in parcels[:1]:
        _upload(first, s3_headers)
        yield
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        for _, equals in itertools.groupby(parcels[1:], key=lambda parcel: parcel.rank):
            yield from pool.map(partial(_upload_patiently, s3_headers=s3_headers), equals)
    finally:
        # Do not wait for uploads in flight: that would hold up a worker that is shutting down.
        pool.shutdown(wait=False, cancel_futures=True)


def _upload_patiently(parcel: Parcel, s3_headers: Mapping[str, str]) -> None:
    """Upload with retries: among thousands of requests, some fail transiently."""
    for pause in _PAUSES:
        with suppress(Outage, StorageError):
            return _upload(parcel, s3_headers)
        time.sleep(pause)
    return _upload(parcel, s3_headers)


def _upload(parcel: Parcel, s3_headers: Mapping[str, str]) -> None:
    url, content, size = parcel.url, parcel.content(), parcel.size
    if url.startswith("s3:"):
        from reelq.storage.s3 import S3Storage  # noqa: PLC0415 - boto3 takes 0.2 s to import

        bucket, key = S3Storage.holding(url)
        traits = as_parameters({"content-type": content_type(key), **s3_headers})
        bucket.upload(key, content, size, traits)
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
