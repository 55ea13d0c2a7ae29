"""Serve thumbnails and animated previews, limited to the times that a link was signed for."""

from collections.abc import Hashable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl

from cachetools import TTLCache

from reelq.auth.links import Right
from reelq.base.errors import Forbidden, NotFound
from reelq.planning.images import Thumbnail
from reelq.playback import images
from reelq.playback.images import Asked
from reelq.state import cache
from reelq.workflow import published
from reelq.workflow.video import Video
from webapp.playback import recent, replies
from webapp.playback.grants import PlaybackToken, find_video
from webapp.playback.replies import HOUR, Reply
from webapp.server.clients import client_has_gone


class _Served(NamedTuple):
    """A cache entry that says which image in storage (`key`) was last served for a URL.

    `commit` identifies the last change to the video's record at that time. The entry is valid only
    until the record changes again.
    """

    video_id: str
    commit: str
    key: str
    seconds: int


# Remembers the image last served for each URL, so that a repeated request need not load the video.
# The TTL is short because only a request that misses this cache marks its image as recently used.
# With a long TTL, a popular image would look unused and be evicted from storage.
_served: TTLCache[Hashable, _Served] = TTLCache(20_000, ttl=10)


def _address(given: PlaybackToken, name: str, query: str) -> Hashable:
    return given._replace(expires=given.expires and 1), name, query


def reply(video: Video, given: PlaybackToken, name: str, query: str, viewer: str) -> Reply | None:
    """Serve a thumbnail or animated preview, and generate it first if it is not stored yet.

    Return None if the file name `name` is not that of such an image.
    """
    parameters = {key: value for key, value in parse_qsl(query) if key != "v"}
    if not (asked := images.parse(name, parameters)):
        return None
    asked = _as_allowed(asked, given)
    for _ in range(2):
        key = images.locate(video, asked, viewer, client_has_gone)
        # Load the video again, since making the image may have taken a while. This raises if the
        # video has been made private meanwhile and the link is unsigned.
        is_unchanged = find_video(given) == video
        is_versioned = is_unchanged and ("v", published.images_version(video)) in parse_qsl(query)
        seconds = HOUR if is_versioned else 0
        if is_unchanged and (commit := recent.commit_of(video)):
            _served[_address(given, name, query)] = _Served(video.id, commit, key, seconds)
        with suppress(NotFound):
            return replies.stored(key, seconds, given.left)
        cache.remove(video.id, [key])  # The file has gone from storage, so it is made again.
    raise replies.no_such_file()


def repeat(given: PlaybackToken, name: str, query: str) -> Reply | None:
    """Serve the image that this process last served for the same URL, without loading the video.

    Return None if no image is remembered, the video has changed since, or the file is gone.
    """
    served = _served.get(_address(given, name, query))
    if served and recent.latest_commit(served.video_id) == served.commit:
        with suppress(NotFound):  # The image may have been evicted from storage.
            return replies.stored(served.key, served.seconds, given.left)
    return None


def _as_allowed(asked: Asked, given: PlaybackToken) -> Asked:
    """Limit an image request to the times that the token permits.

    If any time were allowed, an images-only link would give away the whole video, frame by frame.
    """
    if given.right.includes(Right.STREAMING):
        return asked
    fixed = given.times
    if isinstance(asked, Thumbnail):
        given.require(Right.IMAGES)
        if asked.time in (None, fixed.time):
            return asked.but(time=fixed.time)
    elif given.right is not Right.ANIMATION and fixed.start is None:
        given.require(Right.ANIMATION)
    elif asked.start in (None, fixed.start) and asked.end in (None, fixed.end):
        return asked.but(start=fixed.start, end=fixed.end)
    raise Forbidden("time_not_signed", "This link was not signed for that time.")
