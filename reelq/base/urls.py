"""Validate and rewrite URLs, and decide which IP addresses outbound requests may reach."""

import ipaddress
import re
from contextvars import ContextVar
from ipaddress import IPv4Address, IPv6Address
from urllib.parse import quote, unquote, urlsplit

from reelq.base import file_names
from reelq.base.errors import BadInput

# Whether the current request may name s3:// URLs, which reelq opens with its own credentials. False
# if the request's token is limited to one user's videos, as those buckets may hold other users'
# files.
may_use_buckets = ContextVar("may_use_buckets", default=True)

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
# Matches a URL of Amazon S3. The bucket is in the host name or at the start of the path. The host
# name may have a region after "s3." or "s3-".
_AMAZON = re.compile(
    r"(?P<scheme>https?|s3)://(?:(?P<bucket>[\w.-]+)\.)?s3(?:[.-][a-z0-9.-]+)?\.amazonaws\.com"
    r"(?:/(?P<path>[^?]*))?",
    re.IGNORECASE,
)


# Matches the names of the query parameters that sign a URL at Amazon, Google, Azure, the large CDNs
# and nginx.
_SIGNATURE = re.compile(
    r"sig(nature)?|hmac|exp(ires|iry)?|x-(amz|goog|oss)-.*|(aws|oss)accesskeyid|googleaccessid"
    r"|policy|key-?pair-?id|keyname|hdn(ts|ea)|auth_key|verify",
    re.IGNORECASE,
)
_MAYBE_A_SIGNATURE = re.compile(
    r".*token.*|auth(orization)?|md5|hash|ts?|timestamp|e|s|s[eprtv]|spr|sip|sk(oid|tid|[estv])",
    re.IGNORECASE,
)


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address inside a NAT64, IPv4-mapped or 6to4 address, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address


def may_connect(host: str, address: str, allowed: str) -> bool:
    """Whether an outbound request may go to the IP `address`, which the name `host` resolved to.

    It may if the address is public, or if the address or host name matches `allowed`: a
    comma-separated list of host names, IP addresses and CIDR networks.
    """
    ip = _unwrapped(ipaddress.ip_address(address.partition("%")[0]))
    for entry in filter(None, (entry.strip().lower() for entry in allowed.split(","))):
        try:
            if ip in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
        except ValueError:
            if entry == host.lower().rstrip("."):
                return True
    return ip.is_global and not ip.is_multicast and (ip.version == 4 or ip in _GLOBAL_UNICAST)


def redacted(url: str) -> str:
    """The URL without its user, password and query, which may hold credentials."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def unsigned(url: str) -> str:
    """The URL without its credentials and signature, so that two links to one file are equal.

    A query parameter such as `token` may be a signature, or may identify the file. Such a parameter
    is dropped only if the path ends in a media extension, as the path then identifies the file.
    """
    parts = urlsplit(url)
    names_a_file = file_names.stem(parts.path) != parts.path
    kept = [
        pair
        for pair in parts.query.split("&")
        if not _SIGNATURE.fullmatch(name := pair.partition("=")[0])
        and not (names_a_file and _MAYBE_A_SIGNATURE.fullmatch(name))
    ]
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="&".join(kept)).geturl()


def check(url: str, field: str, buckets: str | None = None) -> str:
    """Validate and return an http(s) URL, or an s3:// URL in an allowed bucket.

    `buckets` is a comma-separated list of the allowed buckets, each with an optional key prefix. If
    it is None, s3:// URLs are refused. `field` names the request's field in error messages.
    """
    url = url.strip()
    try:
        parts = urlsplit(url)
        valid = bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if valid and parts.scheme == "s3" and buckets is not None:
        if parts.password is not None:
            raise BadInput("invalid_url", f"{field}: leave the keys out, as reelq uses its own")
        if not may_use_buckets.get():
            message = f"{field}: an owner's token cannot use reelq's buckets; give a presigned URL"
            raise BadInput("bucket_not_allowed", message)
        place = url.partition("://")[2]
        allowed = [entry.strip().removeprefix("s3://").strip("/") for entry in buckets.split(",")]
        if ".." not in place.split("/") and any(
            f"{place}/".startswith(f"{a}/") for a in allowed if a
        ):
            return url
        raise BadInput("bucket_not_allowed", f"{field}: the bucket is not in REELQ_ALLOW_BUCKETS")
    if not valid or parts.scheme not in ("http", "https"):
        raise BadInput("invalid_url", f"{field}: must be an http or https URL")
    return url


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def as_s3(url: str) -> str:
    """Rewrite any form of an Amazon S3 URL as s3://bucket/key. Other URLs are unchanged.

    An amazonaws.com URL with a query is unchanged too, as the query may be its signature.
    """
    url = re.sub(r"^s3\+[a-z0-9-]+://", "s3://", url.strip())
    if not (parts := _AMAZON.fullmatch(url)):
        return url
    path = parts["path"] or ""
    key = path if parts["scheme"] == "s3" else unquote(path)
    return f"s3://{parts['bucket']}/{key}" if parts["bucket"] else f"s3://{key}"


def check_destination(url: str, field: str, buckets: str) -> str:
    """Validate a URL to which finished files will be uploaded, and return it.

    An amazonaws.com URL without a query is rewritten as s3://, so that reelq signs the upload with
    its own credentials.
    """
    return check(as_s3(url), field, buckets)


def under(folder_url: str, name: str) -> str:
    """The URL of the file `name` in a folder.

    The folder URL's query is kept, as it may hold a signature that permits uploads there.
    """
    if folder_url.startswith("s3:"):
        return f"{folder_url.rstrip('/')}/{name}"
    parts = urlsplit(folder_url)
    return parts._replace(path=f"{parts.path.rstrip('/')}/{quote(name)}").geturl()


def folder_and_name(url: str) -> tuple[str, str]:
    """Split a file's URL into the URL of its folder, with any query, and the file's name."""
    if url.startswith("s3:"):
        folder, _, name = url.rpartition("/")
        return folder, name
    parts = urlsplit(url)
    return parts._replace(path=parts.path.rpartition("/")[0]).geturl(), file_name(url)
