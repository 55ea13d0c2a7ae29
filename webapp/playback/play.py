"""Serve playlists and files. The URL is the permission: unguessable and, if private, signed."""

import hmac
import re

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue

from reelq.auth.links import Right
from reelq.base import file_names
from reelq.base.errors import no_such_video
from reelq.durability import records
from reelq.library import spoken
from reelq.library.schema import TRANSCRIPT
from reelq.packaging.listing import WATCH
from reelq.playback import manifests, viewing
from reelq.settings import settings
from reelq.storage import layout, storage
from reelq.workflow import published
from reelq.workflow.file import File
from reelq.workflow.output import Output
from reelq.workflow.video import Video
from webapp.playback import playlists, replies
from webapp.playback.grants import PlaybackToken, find_video, granted, media_prefix
from webapp.playback.replies import HOUR, YEAR, Reply, respond
from webapp.server.access import public
from webapp.server.clients import client_has_gone

blueprint = Blueprint("playback", __name__)
_SEGMENT = re.compile(r"[\w-]+-(chunk|sound)-[\d_]+-[0-9a-f]+/[\w-]+\.(m4s|mp4)", re.ASCII)


def quick_reply(access: str, name: str, accept_encoding: str) -> Reply | None:
    """Most requests are for a segment or a playlist, which need not load the video's record."""
    given = granted(access)
    if not given.right.includes(Right.STREAMING):
        return None
    if _SEGMENT.fullmatch(name):
        return replies.stored(media_prefix(given) + name, YEAR, given.left)
    return playlists.repeat(given.subject, name, given.left, accept_encoding)


@blueprint.get("/play/<access>/<path:name>")
@public
def play(access: str, name: str) -> ResponseReturnValue:
    accept_encoding = request.headers.get("Accept-Encoding", "")
    if reply := quick_reply(access, name, accept_encoding):
        return respond(reply)
    given = granted(access)
    video = find_video(given)
    if name.startswith(WATCH):
        given.require(Right.STREAMING)
        path = viewing.locate(video, name, _viewer(), client_has_gone)
        # The files may have moved during the wait.
        return respond(replies.stored(media_prefix(given) + path, HOUR, given.left))
    output, public_name = manifests.edition_in(video, name)
    if file := published.named(video, public_name, output):
        return _send(video, file, given, accept_encoding, output)
    if name == TRANSCRIPT and (transcript := spoken.transcript(video)):
        given.require(Right.TEXT)
        text = playlists.Text.of(name, transcript.encode())
        return respond(text.reply(accept_encoding, 0, given.left))
    given.require(Right.STREAMING)
    return respond(playlists.reply(video, name, given.left, accept_encoding))


def _send(
    video: Video, file: File, given: PlaybackToken, accept_encoding: str, edition: Output | None
) -> Response:
    """Another file may take its name, so caches must ask again: at once, or soon if it is large."""
    given.require(Right.to_file(file.role, file.name))
    key, seconds = layout.media(video) + file.path, 0 if file.is_for_streaming else 60
    download_as = _download_name(video, file.name) if "download" in request.args else None
    if file.stitches:
        caching = replies.caching(seconds, given.left)
        return replies.stitched(layout.media(video), file, caching, download_as)
    if download_as:
        return respond(replies.stored(key, seconds, given.left, download_as), download_as)
    if file.name.endswith((".vtt", ".m3u8")):  # A redirect would break its relative links.
        content = storage().read(key)
        if file.role == "media":  # Its byte ranges would be wrong for a stream that replaces it.
            stream = file.name.removesuffix(".m3u8") + ".ts"
            lasting = manifests.in_edition(edition or video.outputs[file.profile], stream)
            content = content.replace(stream.encode(), lasting.encode())
        text = playlists.Text.of(file.name, content)
        return respond(text.reply(accept_encoding, seconds, given.left))
    return respond(replies.stored(key, seconds, given.left))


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
    video_id, left, _ = granted(access)
    if left is None or not (key := records.find(video_id).source_of("").key):
        raise no_such_video()
    return respond(replies.stored(key, 0, left))
