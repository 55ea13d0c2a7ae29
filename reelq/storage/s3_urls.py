"""The URLs at which viewers fetch files from an S3 bucket.

A file's presigned URL stays the same for hours, so that browsers can cache the file.
"""

import time
from typing import Any
from urllib.parse import quote, urlencode
from wsgiref.handlers import format_date_time

from botocore.auth import SIGV4_TIMESTAMP, S3SigV4QueryAuth
from botocore.awsrequest import AWSRequest

from reelq.settings import settings
from reelq.storage import s3_client
from reelq.storage.base import FOR_EVER

# Time is divided into windows of this many seconds. Within one window, every request for a file
# gets the same presigned URL, so that caches work. The URL stays valid through the next window too,
# because a player keeps requesting ranges of a file from one URL while it plays.
WINDOW_SECONDS = 6 * 3600


class _SignedAt(S3SigV4QueryAuth):  # type: ignore[misc]
    """A signer that dates a presigned URL at the Unix time `moment`.

    botocore's own signer uses the current time, so its URLs change every second and cannot be
    cached.
    """

    moment: int

    def _modify_request_before_signing(self, request: Any) -> None:
        request.context["timestamp"] = time.strftime(SIGV4_TIMESTAMP, time.gmtime(self.moment))
        super()._modify_request_before_signing(request)


def plain(bucket: str, key: str) -> str:
    """The object's unsigned URL, which works only if the object is public."""
    region = s3_client.region_of(bucket)
    return s3_client.bucket_url(bucket, region, settings().s3_public_url) + quote(key, "/~")


def presigned(bucket: str, key: str, left: int | None, download_as: str | None) -> str:
    """A presigned GET URL for the object.

    If the viewer came through an expiring reelq link, `left` is the seconds until that link
    expires. Neither the S3 URL nor a cached response outlasts it.
    """
    now = int(time.time())
    start = now - now % WINDOW_SECONDS
    end = start + 2 * WINDOW_SECONDS
    reply = {"response-cache-control": FOR_EVER}
    if left is not None:
        end = min(end, now + left)
        reply = {"response-cache-control": "private", "response-expires": format_date_time(end)}
    if download_as:
        reply["response-content-disposition"] = f"attachment; filename*=UTF-8''{quote(download_as)}"
    with s3_client.calling():
        request = AWSRequest("GET", f"{plain(bucket, key)}?{urlencode(reply, quote_via=quote)}")
        keys = s3_client.SESSION.get_credentials()
        frozen = keys and keys.get_frozen_credentials()
        signer = _SignedAt(frozen, "s3", s3_client.region_of(bucket), end - start)
        signer.moment = start
        signer.add_auth(request)
    return str(request.url)
