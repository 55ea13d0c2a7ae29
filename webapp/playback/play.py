"""Serve playlists and files. The URL is the credential: unguessable and, if private, signed."""

import hmac
import re
from functools import partial

from flask import Blueprint, Response, request
from flask.typing import ResponseReturnValue

from reelq.auth.links import Right
from reelq.base import file_names, ids
from reelq.base.errors import no_such_video
from reelq.durability import records
from reelq.packaging.listing import WATCH
from reelq.playback import manifests, tracks, viewing
from reelq.settings import settings
from reelq.storage import layout, storage
from reelq.workflow import published
from reelq.workflow.output import File
from reelq.workflow.published import Offer
from reelq.workflow.video import Video
from webapp.playback import images, playlists, replies
from webapp.playback.grants import PlaybackToken, find_video, granted, media_prefix
from webapp.playback.replies import HOUR, YEAR, Reply, respond
from webapp.server.access import public
from webapp.server.clients import client_has_gone

blueprint = Blueprint("playback", __name__)
ROUTE = "/play/<access>/<path:name>"
_SEGMENT = re.compile(
    r"(?:(?P<output>[0-9a-f]{16})|[\w-]+)-(chunk|sound)-[\d_]+-[0-9a-f]+/[\w-]+\.(m4s|mp4)",
    re.ASCII,
)


def quick_reply(access: str, name: str, query: str, accept_encoding: str) -> Reply | None:
    """Serve a segment, or a cached playlist or image, without loading the video's record.

    This covers most playback requests. None means that the request cannot be answered this way, and
    the caller must load the video and handle it in full.
    """
    given = granted(access)
    if image := images.repeat(given, name, query):
        return image
    if not given.right.includes(Right.STREAMING):
        return None
    if segment := _SEGMENT.fullmatch(name):
        return replies.stored(media_prefix(given, segment["output"]) + name, YEAR, given.left)
    return playlists.repeat(given, name, accept_encoding)


@blueprint.get(ROUTE)
@public
def play(access: str, name: str) -> ResponseReturnValue:
    accept_encoding = request.headers.get("Accept-Encoding", "")
    query = request.query_string.decode("latin-1")
    if reply := quick_reply(access, name, query, accept_encoding):
        return respond(reply)
    given = granted(access)
    if given.right is Right.SEGMENTS and given.expires and (segment := _SEGMENT.fullmatch(name)):
        key = media_prefix(given, segment["output"]) + name
        return replies.relayed(key, replies.shared_until(given.expires))
    video = find_video(given)
    if name.startswith(WATCH):
        given.require(Right.STREAMING)
        key = viewing.locate(video, name, _viewer(), client_has_gone)
        # Check access again: the video may have been made private while the line above waited for
        # the segment to be encoded.
        media_prefix(given)
        return respond(replies.stored(key, HOUR, given.left))
    if offer := published.named(video, name):
        return _send(video, offer, given, accept_encoding)
    if reply := images.reply(video, given, name, query, _viewer()):
        return respond(reply)
    if name == published.TRANSCRIPT and (transcript := tracks.transcript(video)):
        given.require(Right.TEXT)
        text = playlists.Text.of(name, transcript)
        return respond(text.reply(accept_encoding, 0, given.left))
    given.require(Right.STREAMING)
    return respond(playlists.reply(video, given, name, accept_encoding))


def _send(video: Video, offer: Offer, given: PlaybackToken, accept_encoding: str) -> Response:
    """Serve one of the video's named files, such as its download, poster or captions.

    After a trim or a new encode, a different file can have the same name, so HTTP caches must
    revalidate. Kinds of file that may be large can be cached for a minute first. The others must be
    revalidated on every request.
    """
    name, item, _ = offer
    given.require(Right.to_file(item.role, name))
    seconds = 60 if item.role in ("media", "still", "extra") else 0
    download_as = (
        _download_name(video, name.rpartition("~")[2]) if "download" in request.args else None
    )
    if content := _as_text(video, offer):
        response = respond(
            playlists.Text.of(name, content).reply(accept_encoding, seconds, given.left)
        )
        return replies.as_attachment(response, download_as)
    if not isinstance(item, File):
        key = layout.home(video.id) + item.path
    elif item.stitches:
        caching = replies.caching(seconds, given.left)
        return replies.stitched(layout.media(video), item, caching, download_as)
    else:
        key = layout.media(video) + item.path
        # A player that is redirected to a presigned S3 URL keeps using that URL for as long as it
        # plays. If such URLs may expire within minutes, send the file through this process instead.
        is_played = item.role == "media" and not download_as and not replies.on_cdn(key)
        if is_played and storage().has_short_lived_urls():
            return replies.relayed(key, replies.caching(seconds, given.left))
    return respond(replies.stored(key, seconds, given.left, download_as), download_as)


def _as_text(video: Video, offer: Offer) -> bytes | None:
    """The content of a text file that this process must send itself, not by a redirect to storage.

    Captions and chapters are sent this way because they are computed on request. Playlists and
    storyboards are too, because a redirect would break their relative links. For any other file,
    return None: the stored file can be sent as it is.
    """
    name, item, output = offer
    if not isinstance(item, File):
        return None if item.role == "poster" else tracks.webvtt(video, item, output)
    # Rewrite the links in a playlist or storyboard to include the id of the encode that made it.
    # Without the id, a link could lead to a later encode's file, which would not match the
    # playlist's byte ranges or the storyboard's image coordinates.
    if content := manifests.linking(video, item, partial(published.with_id, output)):
        return content
    return (
        storage().read(layout.media(video) + item.path)
        if name.endswith((".vtt", ".m3u8"))
        else None
    )


def _viewer() -> str:
    """Identify a viewer by IP address and user agent, since playback has no cookie or login."""
    traits = f"{request.remote_addr} {request.user_agent}"
    return hmac.digest(settings().key("viewers"), traits.encode(), "sha256").hex()[:12]


def _download_name(video: Video, name: str) -> str:
    stem = "".join(c for c in file_names.stem(video.name)[:100] if c.isprintable())
    return f"{stem or video.id}-{name}".replace("/", "-")


@blueprint.get("/source/<access>")
@public
def source(access: str) -> ResponseReturnValue:
    """Serve a video's original file to an external encoding service, which has a signed URL."""
    given = granted(access)
    video_id, source_id = given.subject[: ids.LENGTH], given.subject[ids.LENGTH :]
    left = given.left
    sources = records.find(video_id).sources.values() if left is not None else ()
    if not (key := next((each.key for each in sources if each.id.startswith(source_id)), None)):
        raise no_such_video()
    return respond(replies.stored(key, 0, left))
