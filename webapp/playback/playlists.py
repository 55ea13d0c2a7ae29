"""Serve playlists from an in-memory cache, so that each is built and compressed only once."""

import gzip
import hashlib
import threading
from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from cachetools import LRUCache, cached
from werkzeug.http import parse_accept_header

from reelq.auth import links
from reelq.playback import manifests
from reelq.storage import layout, offload
from reelq.workflow.video import Video
from webapp.playback import recent, replies
from webapp.playback.grants import PlaybackToken
from webapp.playback.replies import Reply

MOST_BYTES = 64 * 2**20
# Roughly the memory that a cached playlist's key and headers take, on top of its text.
_OVERHEAD_BYTES = 1000
_MOST_ADDRESSES = 20_000
# A text of at least this many bytes is gzipped. A shorter one fits in one packet anyway.
_WORTH_COMPRESSING = 1000


class Text(NamedTuple):
    plain: Reply
    compressed: Reply | None

    @classmethod
    def of(cls, name: str, data: bytes) -> "Text":
        tag, headers = hashlib.sha256(data).hexdigest()[:32], replies.typed(name)
        compressed = None
        if len(data) >= _WORTH_COMPRESSING:
            headers["Vary"] = "Accept-Encoding"
            packed = offload.call(gzip.compress, data, compresslevel=6, mtime=0)
            coding = {"ETag": f'"{tag}-gzip"', "Content-Encoding": "gzip"}
            compressed = Reply(headers | coding, packed, len(packed))
        return cls(Reply(headers | {"ETag": f'"{tag}"'}, data, len(data)), compressed)

    @property
    def size(self) -> int:
        return _OVERHEAD_BYTES + self.plain.size + (self.compressed.size if self.compressed else 0)

    def reply(self, accept_encoding: str, seconds: int, left: int | None) -> Reply:
        chosen = self.compressed if self.compressed and _takes_gzip(accept_encoding) else self.plain
        return chosen._replace(headers=chosen.headers | replies.caching(seconds, left))


class _Served(NamedTuple):
    """A cache entry that says which cached playlist (`key`) was last served for a URL.

    `commit` identifies the last change to the video's record at that time. The entry is valid only
    until the record changes again.
    """

    video_id: str
    commit: str
    key: Hashable
    seconds: int


_texts: LRUCache[Hashable, Text] = LRUCache(MOST_BYTES, getsizeof=lambda text: text.size)
_served: LRUCache[Hashable, _Served] = LRUCache(_MOST_ADDRESSES)


def cache_seconds(video: Video) -> int:
    return 0 if video.has_work or video.state.stopped else 60


def _key(video: Video, name: str, files_at: str) -> Hashable:
    return video.id, name, files_at, manifests.cache_key(video)


# `condition` prevents a cache stampede: while one request builds a playlist, other requests for the
# same playlist wait for that result.
@cached(_texts, key=_key, condition=threading.Condition())
def _text(video: Video, name: str, files_at: str) -> Text:
    if not (text := manifests.write(video, name, files_at)):
        raise replies.no_such_file()
    return Text.of(name, text.encode())


def _address(given: PlaybackToken, name: str) -> Hashable:
    """The cache key under which the playlist served for this token and file name is remembered.

    Signed and unsigned URLs get different keys, so a private playlist is never served unsigned.
    """
    at_cdn = links.segments_at_cdn(given.subject, given.expires)
    return given.subject, given.expires is not None, at_cdn, name


def reply(video: Video, given: PlaybackToken, name: str, accept_encoding: str) -> Reply:
    """Serve a playlist, and remember it so that the next request for it need not load the video.

    The caller must have checked that the token gives access to the video.
    """
    if video.private:
        files_at = links.segments_at_cdn(video.play_key, given.expires) or ""
    else:
        files_at = replies.on_cdn(layout.media(video)) or ""
    text, seconds = _text(video, name, files_at), cache_seconds(video)
    if commit := recent.commit_of(video):
        served = _Served(video.id, commit, _key(video, name, files_at), seconds)
        _served[_address(given, name)] = served
    return text.reply(accept_encoding, seconds, given.left)


def repeat(given: PlaybackToken, name: str, accept_encoding: str) -> Reply | None:
    """Serve the playlist that this process last served for the URL, without loading the video.

    Return None if the playlist is not in the cache, or the video has changed since.
    """
    served = _served.get(_address(given, name))
    if not served or recent.latest_commit(served.video_id) != served.commit:
        return None
    text = _texts.get(served.key)
    return text.reply(accept_encoding, served.seconds, given.left) if text else None


@lru_cache(64)
def _takes_gzip(accept_encoding: str) -> bool:
    return parse_accept_header(accept_encoding)["gzip"] > 0
