"""boto3's clients, set up for Amazon S3 and for S3-compatible stores."""

import base64
import errno
import hashlib
import os
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import boto3
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.utils import determine_content_length
from cachetools.func import ttl_cache
from urllib3.exceptions import HTTPError

from reelq.base.errors import NoSuchKey, StorageError

# One boto3 session for the process and its forks, so that a forked job need not load boto3's model
# of the S3 API again.
SESSION = boto3.Session()
_REMEMBER_SECONDS = 600
_SMALL_BYTES = 4 * 2**20

# If no proxy environment variable is set, Python on macOS asks the system for its proxy settings,
# and that call crashes a forked process. Setting `no_proxy` prevents the call.
if not urllib.request.getproxies_environment():
    os.environ["no_proxy"] = "*"


def _with_content_md5(params: dict[str, Any], **_: Any) -> None:
    """Give a DeleteObjects request a Content-MD5 checksum instead of boto3's default, a CRC32.

    Every S3-compatible store accepts Content-MD5, but older ones refuse a CRC32.
    """
    digest = hashlib.md5(params["body"], usedforsecurity=False).digest()
    params["headers"]["Content-MD5"] = base64.b64encode(digest).decode()
    params["context"].pop("checksum", None)


def _without_waiting_for_leave(request: Any, **_: Any) -> None:
    """Drop `Expect: 100-continue` from a small upload, as that round trip would double its time."""
    if (determine_content_length(request.data) or 0) < _SMALL_BYTES:
        del request.headers["Expect"]


@cache
def _client(_process: int) -> Any:
    """One client for each process id, because connections must not be shared across a fork."""
    config = Config(
        signature_version="s3v4",
        connect_timeout=5,
        read_timeout=30,
        max_pool_connections=64,
        retries={"max_attempts": 2, "mode": "standard"},
        # Many stores that speak S3 reject the checksum trailers which are boto3's default.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    made = SESSION.client("s3", config=config)
    made.meta.events.register("before-call.s3.DeleteObjects", _with_content_md5)
    made.meta.events.register("request-created.s3.PutObject", _without_waiting_for_leave)
    return made


def client() -> Any:
    """This process's client.

    Call it before starting threads: creating a client is not thread-safe.
    """
    return _client(os.getpid())


@contextmanager
def calling() -> Iterator[Any]:
    """Yield the client, and turn boto3's errors within the block into `StorageError`."""
    try:
        yield client()
    except ClientError as error:
        code = error.response["Error"].get("Code")
        if code in ("404", "NoSuchKey"):
            raise NoSuchKey(errno.ENOENT, f"S3 said {code}") from None
        raise StorageError(errno.EIO, f"S3 said {code}") from None
    except (BotoCoreError, HTTPError) as error:
        raise StorageError(errno.EIO, f"S3 cannot be reached ({type(error).__name__})") from None


def _is_amazon() -> bool:
    return ".amazonaws.com" in urlsplit(client().meta.endpoint_url).netloc


@ttl_cache(ttl=_REMEMBER_SECONDS)
def region_of(bucket: str) -> str:
    """The region that the bucket is really in, which may differ from the configured one.

    boto3 follows Amazon's redirect from a wrong region, but a viewer's URL that is signed for the
    wrong region just fails.
    """
    reply: Any = {}
    if _is_amazon():
        try:
            reply = client().head_bucket(Bucket=bucket)
        except ClientError as refusal:  # The error's headers still name the region.
            reply = refusal.response
        except BotoCoreError:
            pass
    headers = reply.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    return str(headers.get("x-amz-bucket-region") or client().meta.region_name)


@cache
def bucket_url(bucket: str, region: str, endpoint: str | None) -> str:
    """The bucket's base URL, ending in a slash.

    On Amazon S3 the URL has the region's own host name. boto3 would default to the global host
    name, which does not work for newer regions.
    """
    style = {"addressing_style": "virtual"} if _is_amazon() and not endpoint else None
    config = Config(signature_version=UNSIGNED, s3=style)
    unsigned = SESSION.client("s3", region, endpoint_url=endpoint, config=config)
    return str(unsigned.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "-"})[:-1])
