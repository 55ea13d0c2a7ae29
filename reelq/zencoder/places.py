"""Where a job's files come from and go to."""

from urllib.parse import urlsplit

from reelq.base import s3_headers, urls
from reelq.base.errors import BadInput
from reelq.settings import settings
from reelq.workflow.video import Destination, Part
from reelq.zencoder.schema import Grant, OutputRequest, Placed, Thumbnails
from reelq.zencoder.values import refusal

_EVERYONE = Grant(grantee="http://acs.amazonaws.com/groups/global/AllUsers", permission=["READ"])


def readable(url: str, field: str) -> str:
    """An HTTP URL of Amazon's is read with our keys if its bucket is allowed, or else without."""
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
    """`name` is for the file, wherever only a folder is given."""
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
    """The name is checked too, as it could lead out of the folder."""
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
    # S3 takes either a named ACL or grants.
    for grant in [*asked.access_control, _EVERYONE] if asked.public else asked.access_control:
        kind = "uri" if "://" in grant.grantee else "emailAddress" if "@" in grant.grantee else "id"
        for permission in sorted(set(grant.permission) - {"WRITE"}):  # Objects have no such right.
            name = f"x-amz-grant-{permission.lower().replace('_', '-')}"
            headers[name] = ", ".join(
                filter(None, (headers.get(name), f'{kind}="{grant.grantee}"'))
            )
    return headers
