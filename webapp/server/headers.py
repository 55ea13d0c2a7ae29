"""Security headers: CORS and the Content Security Policy."""

from collections.abc import Sequence
from functools import cache
from urllib.parse import urlsplit

from flask import Response, g, request

from reelq.settings import settings
from reelq.storage import storage

# The path prefixes for which CORS allows any origin. This is safe because the session cookie is not
# accepted from other sites, and Access-Control-Allow-Credentials is never sent. /static/ is listed
# because an embedded player in a sandboxed iframe has a null origin, so even its own scripts are
# cross-origin.
_CROSS_ORIGIN = (
    "/play/",
    "/embed/",
    "/static/",
    "/oembed",
    "/api/uploads",
    "/api/tickets/",
    "/api/v2/",
)
_EXPOSED = (
    "Location, Retry-After, Content-Range, Content-Length, Reelq-Video-Id, Upload-Offset, "
    "Upload-Length, Upload-Expires, Upload-Metadata, "
    "Tus-Resumable, Tus-Version, Tus-Extension, Tus-Max-Size"
)
# The Content-Security-Policy for rq-dashboard. It is looser than that of our own pages, because
# rq-dashboard uses inline scripts, and templates that it compiles in the browser.
_DASHBOARD_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data:; frame-ancestors 'none'"


@cache
def _media_origins() -> str:
    """The CSP sources for media: our own origin, and the bucket and CDNs that we redirect to."""
    places = [
        settings().public_url,
        settings().cdn_url,
        settings().private_cdn_url,
        storage().locate("media/"),
    ]
    parts = [urlsplit(place) for place in places if isinstance(place, str)]
    return " ".join(["'self'", *(f"{part.scheme}://{part.netloc}" for part in parts)])


def _policy(path: str, embed_sites: Sequence[str]) -> str:
    if path.startswith("/play/"):
        return "sandbox allow-same-origin allow-downloads; script-src 'none'"
    media = _media_origins()
    framing = "; frame-ancestors 'none'"
    if path.startswith("/embed/"):
        sources = (
            site if "://" in site else f"https://{site} http://{site}" for site in embed_sites
        )
        framing = f"; frame-ancestors {' '.join(sources)}" if embed_sites else ""
    return (
        f"default-src 'self'; img-src {media} data:; media-src {media} blob: data:; "
        # Media Chrome's elements use inline styles.
        "style-src 'self' 'unsafe-inline'; "
        f"connect-src {media}; object-src 'none'; base-uri 'none'; form-action 'self'{framing}"
    )


def for_path(path: str, embed_sites: Sequence[str] = ()) -> dict[str, str]:
    headers = {
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Content-Security-Policy": _policy(path, embed_sites),
    }
    if path.startswith(_CROSS_ORIGIN):
        headers["Access-Control-Allow-Origin"] = "*"
        headers["Access-Control-Expose-Headers"] = _EXPOSED
    return headers


def add(response: Response) -> Response:
    response.headers.update(for_path(request.path, g.get("embed_sites", ())))
    response.headers.setdefault("Cache-Control", "no-store")
    if request.blueprint == "rq_dashboard":
        response.headers["Content-Security-Policy"] = _DASHBOARD_POLICY
    if request.method == "OPTIONS" and request.path.startswith(_CROSS_ORIGIN):
        response.headers["Access-Control-Allow-Methods"] = "GET, HEAD, POST, PUT, PATCH, DELETE"
        response.headers["Access-Control-Allow-Headers"] = (
            "*, Authorization, Content-Type, Zencoder-Api-Key"
        )
        response.access_control_max_age = 86400
    return response
