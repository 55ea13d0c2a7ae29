"""Serve playlists and files. The URL is the permission: unguessable and, if private, signed."""

import hmac
import re

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from reelq.base import file_names
from reelq.base.errors import no_such_video
from reelq.packaging.listing import WATCH
from reelq.service import records, viewing
from reelq.settings import settings
from reelq.storage import layout, storage
from reelq.workflow.video import Video
from webapp import playlists, replies
from webapp.access import public
from webapp.clients import client_has_gone
from webapp.passes import find_video, granted
from webapp.replies import HOUR, YEAR, Reply, respond

blueprint = Blueprint("playback", __name__)
_SEGMENT = re.compile(r"[\w-]+-(chunk|sound)-[\d_]+-[0-9a-f]+/[\w-]+\.(m4s|mp4)", re.ASCII)


def quick_reply(access: str, name: str, accept_encoding: str) -> Reply | None:
    """Most requests are for a segment or a playlist, which need not load the video's record."""
    play_key, left = granted(access)
    if _SEGMENT.fullmatch(name):
        key = layout.media_of(play_key, private=left is not None) + name
        return replies.stored(key, YEAR, left)
    return playlists.repeat(play_key, name, left, accept_encoding)


@blueprint.get("/play/<access>/<path:name>")
@public
def play(access: str, name: str) -> ResponseReturnValue:
    accept_encoding = request.headers.get("Accept-Encoding", "")
    if reply := quick_reply(access, name, accept_encoding):
        return respond(reply)
    play_key, left = granted(access)
    video = find_video(play_key, left)
    if name.startswith(WATCH):
        path = viewing.locate(video, name, _viewer(), client_has_gone)
        return respond(replies.stored(layout.media(video) + path, HOUR, left))
    if not (file := next((file for file in video.published if file.name == name), None)):
        return respond(playlists.reply(video, name, left, accept_encoding))
    key = layout.media(video) + file.path
    if "download" in request.args:
        download_as = _download_name(video, name)
        return respond(replies.stored(key, HOUR, left, download_as), download_as)
    if name.endswith(".vtt"):  # A redirect would break its relative links.
        text = playlists.Text.of(name, storage().read(key))
        return respond(text.reply(accept_encoding, playlists.cache_seconds(video), left))
    return respond(replies.stored(key, HOUR, left))


def _viewer() -> str:
    """Playback has no cookie or account, so this is the best that tells one viewer from another."""
    traits = f"{request.remote_addr} {request.user_agent}"
    return hmac.digest(settings().key("viewers"), traits.encode(), "sha256").hex()[:12]


def _download_name(video: Video, name: str) -> str:
    stem = "".join(c for c in file_names.stem(video.name)[:100] if c.isprintable())
    return f"{stem or video.id}-{name}".replace("/", "-")


@blueprint.get("/source/<access>")
@public
def source(access: str) -> ResponseReturnValue:
    """The remote encoder fetches a video's source here."""
    video_id, left = granted(access)
    if left is None or not (key := records.find(video_id).source.key):
        raise no_such_video()
    return respond(replies.stored(key, 0, left))
