"""Serve playlists and files. The URL is the permission: unguessable and, if private, signed."""

import hmac
import re
import time
from pathlib import Path, PurePosixPath

from flask import Blueprint, Response, make_response, redirect, render_template, request, send_file
from flask.typing import ResponseReturnValue

from reelq import links, view
from reelq.base.errors import NotFound, no_such_video
from reelq.base.mime import content_type
from reelq.packaging.listing import WATCH
from reelq.service import deployment, manifests, records, recovery, viewing
from reelq.settings import settings
from reelq.state import listing
from reelq.storage import layout, storage
from reelq.workflow.video import Video
from webapp.access import Forbidden, base_url, public

blueprint = Blueprint("playback", __name__)
YEAR, HOUR = 365 * 24 * 3600, 3600
_ACCESS = re.compile(r"([0-9a-f]{20,32})(?:\.(\d{1,12})\.([0-9a-f]{32}))?", re.ASCII)
_SEGMENT = re.compile(r"[\w-]+-(chunk|sound)-[\d_]+-[0-9a-f]+/[\w-]+\.(m4s|mp4)", re.ASCII)


def _granted(access: str) -> tuple[str, int | None]:
    """What the URL names and, if it is signed, for how many more seconds."""
    if not (parts := _ACCESS.fullmatch(access)):
        raise no_such_video()
    subject, expires, signature = parts.groups()
    if not expires:
        return subject, None
    if not hmac.compare_digest(signature, links.signature(subject, int(expires))):
        raise Forbidden("bad_signature", "This link is not valid.")
    if (left := int(expires) - time.time()) <= 0:
        raise Forbidden("link_expired", "This link has expired.")
    return subject, int(left) + 1


def _video(play_key: str, left: int | None) -> Video:
    deployment.require()
    if not (video_id := listing.id_for_play_key(play_key)):
        recovery.require_restored()
        video_id = listing.id_for_play_key(play_key)
    if not video_id:
        raise no_such_video()
    video = records.find(video_id)
    if video.private and left is None:
        raise Forbidden("signature_needed", "This video is private, so its link must be signed.")
    return video


def _cached(response: Response, seconds: int, left: int | None) -> Response:
    scope = (
        f"public, max-age={seconds}" if left is None else f"private, max-age={min(seconds, left)}"
    )
    response.headers["Cache-Control"] = f"{scope}, immutable" if seconds == YEAR else scope
    return response


def _send(key: str, seconds: int, left: int | None, download_as: str | None = None) -> Response:
    if (cdn := settings().cdn_url) and left is None and not download_as:
        return _cached(make_response(redirect(f"{cdn.rstrip('/')}/{key}")), HOUR, left)
    # A player keeps asking the same address for ranges of one file while it plays.
    place = storage().locate(key, min(left or 6 * HOUR, 6 * HOUR), download_as)
    if not isinstance(place, Path):
        return _cached(make_response(redirect(place)), 60, left)
    try:
        response = send_file(
            place, content_type(key), as_attachment=bool(download_as), download_name=download_as
        )
    except FileNotFoundError:
        raise _no_such_file() from None
    return _cached(response, seconds, left)


def _no_such_file() -> NotFound:
    return NotFound("not_found", "The video has no such file, or not yet.")


@blueprint.get("/play/<access>/<path:name>")
@public
def play(access: str, name: str) -> ResponseReturnValue:
    play_key, left = _granted(access)
    if _SEGMENT.fullmatch(name):  # These are most requests, and they need no Redis.
        return _send(layout.media_of(play_key, private=left is not None) + name, YEAR, left)
    video = _video(play_key, left)
    if name.startswith(WATCH):
        path = viewing.locate(video, name, _viewer(), lambda: False)
        return _send(layout.media(video) + path, HOUR, left)
    if output := next((output for output in video.published if output.name == name), None):
        key = layout.media(video) + output.path
        if "download" in request.args:
            return _send(key, HOUR, left, _download_name(video, name))
        if not name.endswith(".vtt"):
            return _send(key, HOUR, left)
        text = storage().read(key).decode()  # A redirect would break its relative links.
    elif not (text := manifests.write(video, name) or ""):
        raise _no_such_file()
    response = Response(text, mimetype=content_type(name))
    response.add_etag()
    response.make_conditional(request)
    return _cached(response, 0 if video.has_work or video.state.stopped else 60, left)


def _viewer() -> str:
    """Playback has no cookie or account, so this is the best that tells one viewer from another."""
    traits = f"{request.remote_addr} {request.user_agent}"
    return hmac.digest(settings().key("viewers"), traits.encode(), "sha256").hex()[:12]


def _download_name(video: Video, name: str) -> str:
    stem = "".join(c for c in PurePosixPath(video.name).stem[:100] if c.isprintable())
    return f"{stem or video.id}-{name}".replace("/", "-")


@blueprint.get("/embed/<access>")
@public
def embed(access: str) -> ResponseReturnValue:
    """The link's own expiry is passed on, never a fresh one."""
    play_key, left = _granted(access)
    shown = view.show(
        _video(play_key, left), base_url(), expires=left and int(access.split(".")[1])
    )
    return render_template("embed.html", video=shown)


@blueprint.get("/source/<access>")
@public
def source(access: str) -> ResponseReturnValue:
    """For the remote encoder."""
    video_id, left = _granted(access)
    if left is None or not (key := records.find(video_id).source.key):
        raise no_such_video()
    return _send(key, 0, left)
