"""Validate a Zencoder job's input URLs, and work out where its output files are uploaded to."""

from urllib.parse import urlsplit

from reelq.base import s3_headers, urls
from reelq.base.errors import BadInput
from reelq.settings import settings
from reelq.workflow.video import Destination, Part
from reelq.zencoder.schema import Grant, OutputRequest, Placed, Thumbnails
from reelq.zencoder.values import refusal

_EVERYONE = Grant(grantee="http://acs.amazonaws.com/groups/global/AllUsers", permission=["READ"])


def readable(url: str, field: str) -> str:
    """Validate an input URL, and return the URL to fetch.

    An unsigned HTTP URL of an Amazon S3 object is rewritten as s3:// if its bucket is in
    REELQ_ALLOW_BUCKETS, so that reelq reads it with its own credentials. Any other HTTP URL is
    fetched without them.
    """
    try:
        return urls.check(urls.as_s3(url), field, settings().allow_buckets)
    except BadInput:
        if url.startswith("s3"):
            raise
    return urls.check(url, field)


def file_name(output: OutputRequest) -> str:
    return urls.file_name(output.url or "") or output.filename or ""


def of_output(
    output: OutputRequest, profile: str, part: Part, name: str, field: str
) -> Destination | None:
    """Where to upload this output's files, or None if the request gives no URL for it.

    `name` is the file name to append if the URL is that of a folder.
    """
    if output.url:
        url = _file(output.url, name, f"{field}.url")
    elif output.base_url:
        url = _in_folder(output.base_url, name, f"{field}.base_url")
    else:
        return None
    second = output.secondary_url and _file(output.secondary_url, name, f"{field}.secondary_url")
    headers = _headers(output, field)
    return Destination(url=url, secondary_url=second, profile=profile, part=part, headers=headers)


def of_stills(asked: Thumbnails, profile: str, prefix: str, field: str) -> Destination | None:
    if not asked.base_url:
        return None
    name = asked.filename or asked.prefix + "_{{padded-number}}"
    _in_folder(asked.base_url, name, f"{field}.base_url")
    return Destination(
        url=_checked(asked.base_url, field),
        profile=profile,
        part="still",
        headers=_headers(asked, field),
        stills=prefix,
        still_name=name,
    )


def _checked(url: str, field: str) -> str:
    return urls.check_destination(url, field, settings().allow_buckets)


def _in_folder(url: str, name: str, field: str) -> str:
    """Join a folder's URL and a file name.

    The joined URL is validated again, as a crafted name could lead outside the folder.
    """
    return _checked(urls.under(_checked(url, field), name.lstrip("/")), field)


def _file(url: str, name: str, field: str) -> str:
    url = _checked(url, field)
    return _in_folder(url, name, field) if urlsplit(url).path[-1:] in ("/", "") else url


def _headers(asked: Placed, field: str) -> dict[str, str]:
    headers = {name.lower(): value for name, value in asked.headers.items()}
    if unknown := [name for name in headers if not s3_headers.is_known(name)]:
        raise refusal(f"{field}.headers", f"{unknown[0]} cannot be sent to S3")
    if asked.rrs:
        headers["x-amz-storage-class"] = "REDUCED_REDUNDANCY"
    if not asked.access_control:
        return headers | ({"x-amz-acl": "public-read"} if asked.public else {})
    # S3 takes a canned ACL or explicit grants, but not both. So the `public` option is sent as one
    # more grant, which lets everyone read the file.
    for grant in [*asked.access_control, _EVERYONE] if asked.public else asked.access_control:
        kind = "uri" if "://" in grant.grantee else "emailAddress" if "@" in grant.grantee else "id"
        for permission in sorted(set(grant.permission) - {"WRITE"}):  # S3 objects have no WRITE.
            name = f"x-amz-grant-{permission.lower().replace('_', '-')}"
            headers[name] = ", ".join(
                filter(None, (headers.get(name), f'{kind}="{grant.grantee}"'))
            )
    return headers
