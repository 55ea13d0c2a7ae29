"""The HTTP headers that may be sent with an upload to S3, and boto3's parameter for each."""

from collections.abc import Mapping
from typing import Any

_METADATA = "x-amz-meta-"
_ACCESS = ("x-amz-acl", "x-amz-grant-")
_PARAMETERS = {
    "cache-control": "CacheControl",
    "content-disposition": "ContentDisposition",
    "content-encoding": "ContentEncoding",
    "content-language": "ContentLanguage",
    "content-type": "ContentType",
    "expires": "Expires",
    "x-amz-acl": "ACL",
    "x-amz-grant-full-control": "GrantFullControl",
    "x-amz-grant-read": "GrantRead",
    "x-amz-grant-read-acp": "GrantReadACP",
    "x-amz-grant-write-acp": "GrantWriteACP",
    "x-amz-server-side-encryption": "ServerSideEncryption",
    "x-amz-storage-class": "StorageClass",
}


def is_known(name: str) -> bool:
    """Whether reelq supports this HTTP header on an upload to S3. `name` must be in lower case."""
    return name in _PARAMETERS or name.startswith(_METADATA)


def as_parameters(headers: Mapping[str, str]) -> dict[str, Any]:
    own = {n.removeprefix(_METADATA): v for n, v in headers.items() if n.startswith(_METADATA)}
    return {"Metadata": own, **{_PARAMETERS[n]: v for n, v in headers.items() if n in _PARAMETERS}}


def without_grants(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: v for name, v in headers.items() if not name.startswith(_ACCESS)}
