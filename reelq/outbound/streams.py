"""Download an HLS stream: its best rendition, with that rendition's audio and subtitles.

reelq fetches every playlist and segment with its own HTTP client, so that each request is checked
for private IP addresses and is subject to the time limits.
"""

import functools
import itertools
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import urljoin, urlsplit

import m3u8

from reelq.base import languages, urls
from reelq.base.errors import BadInput, Fault, Outage
from reelq.outbound.download import download
from reelq.settings import settings

MOST_TEXT_BYTES, MOST_SEGMENTS = 32 * 2**20, 200_000
_AT_ONCE, _TRIES, _LINES_A_SEGMENT = 4, 3, 4


class Track(NamedTuple):
    kind: Literal["video", "audio", "subtitles"]
    url: str  # The URL of the track's media playlist.
    language: str = languages.UNKNOWN
    name: str = ""
    forced: bool = False


class _Part(NamedTuple):
    url: str
    start: int = 0
    end: int | None = None


def is_a_playlist(head: bytes) -> bool:
    """Whether these first bytes start an HLS playlist. Raises `BadInput` for a DASH manifest."""
    if head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<") and b"<MPD" in head:
        raise _refusal("is a DASH manifest. Give the HLS playlist or the video's file")
    return head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"#EXTM3U")


def _refusal(problem: str) -> BadInput:
    return BadInput("unsupported_stream", f"The URL {problem}.")


@contextmanager
def _naming(url: str) -> Iterator[None]:
    """Add the name of the file at `url` to any `Fault` raised in the `with` block.

    The user gave only the top playlist's URL, and could not tell which of its files failed.
    """
    try:
        yield
    except Fault as fault:
        message = f"Fetching {urls.file_name(url)[:100]!r} of the stream: {fault.message}"
        kind = Outage if isinstance(fault, Outage) else BadInput
        raise kind(fault.code, message, retry_after=fault.retry_after) from None


def _too_many_segments() -> BadInput:
    return _refusal(f"has a playlist of over {MOST_SEGMENTS:,} segments")


def _playlist(url: str) -> tuple[Any, str]:
    """Fetch and parse a playlist. Also return its URL after redirects, the base of its links."""
    if urlsplit(url).scheme not in ("http", "https"):
        raise _refusal("is an HLS playlist, which can be fetched only by http or https")
    with _naming(url), download(url) as remote:
        content = remote.at_most(MOST_TEXT_BYTES)
    if len(content) > MOST_TEXT_BYTES:
        raise _refusal(f"has a playlist of over {MOST_TEXT_BYTES // 2**20} MB")
    if content.count(b"\n") > _LINES_A_SEGMENT * MOST_SEGMENTS:  # Each line costs memory to parse.
        raise _too_many_segments()
    try:
        if is_a_playlist(content[:100]):
            return m3u8.M3U8(content.decode("utf-8-sig")), remote.url
    except (ValueError, KeyError, TypeError, IndexError, AttributeError):
        pass  # m3u8 has no exception type of its own for most malformed input.
    raise _refusal("leads to an HLS playlist that cannot be read")


def _link(base: str, target: str | None) -> str:
    """Resolve a link in a playlist, and accept it only if it is http or https.

    Playlists are untrusted, so a link must not be able to read our buckets through an s3 URL.
    """
    try:
        return urls.check(urljoin(base, target or ""), "url")
    except ValueError:
        raise _refusal("leads to an HLS playlist with a link that cannot be read") from None


def tracks(url: str) -> list[Track]:
    """List the tracks to download. The first is the video, which may include its own audio."""
    master, base = _playlist(url)
    if not master.is_variant:
        return [Track("video", base)]
    if not master.playlists:
        raise _refusal("is an HLS playlist without a rendition")

    def merit(variant: Any) -> tuple[int, int]:
        width, height = variant.stream_info.resolution or (0, 0)
        return width * height, variant.stream_info.bandwidth or 0

    best = max(master.playlists, key=merit)
    found = [Track("video", _link(base, best.uri))]
    groups = {("AUDIO", best.stream_info.audio), ("SUBTITLES", best.stream_info.subtitles)}
    for media in sorted(master.media, key=lambda media: media.default != "YES"):
        is_ordinary = "describes-video" not in (media.characteristics or "")
        if media.uri and (media.type, media.group_id) in groups and is_ordinary:
            kind: Any = media.type.lower()
            language = languages.tag(media.language or languages.UNKNOWN)
            own = Track(
                kind, _link(base, media.uri), language, media.name or "", media.forced == "YES"
            )
            found += [own] if own.url != found[0].url else []
    if len(found) > settings().max_tracks:
        message = f"The stream has {len(found)} tracks; the limit is {settings().max_tracks}."
        raise BadInput("too_many_tracks", message)
    return found


def _parts(url: str) -> list[_Part]:
    """List the init segment, if any, and the segments. Adjacent byte ranges are merged."""
    playlist, base = _playlist(url)
    segments = playlist.segments
    if not (playlist.is_endlist or playlist.playlist_type == "vod"):
        raise _refusal("is a live stream. Give its recording once it has ended")
    if any(key and key.method != "NONE" for key in playlist.keys):
        raise _refusal("is an encrypted stream. Ask its host for the video's file")
    if not segments:
        raise _refusal("leads to an HLS playlist without segments")
    if len(segments) > MOST_SEGMENTS:
        raise _too_many_segments()
    inits = {(i.uri, i.byterange) for i in (s.init_section for s in segments) if i}
    if len(inits) > 1:
        raise _refusal("is a stream that is joined from several videos, as with advertisements")
    parts: list[_Part] = []
    for target, byterange in (*inits, *((s.uri, s.byterange) for s in segments if not s.gap_tag)):
        part, last = _Part(_link(base, target)), parts[-1] if parts else None
        if byterange:
            length, _, offset = byterange.strip('"').partition("@")
            if not (length.isdecimal() and (offset or "0").isdecimal()):
                raise _refusal("leads to an HLS playlist with a byte range that cannot be read")
            start = int(offset) if offset else (last and last.end) or 0
            part = part._replace(start=start, end=start + int(length))
            if last and (last.url, last.end) == (part.url, start):
                part = parts.pop()._replace(end=part.end)
        parts.append(part)
    return parts


def save(track: Track, target: Path, on_bytes: Callable[[int], None]) -> None:
    """Download the track's segments, and concatenate them into the file `target`.

    `on_bytes` is called with each count of bytes received, or with a negative count when a failed
    request's bytes are discarded. It may raise to stop the download.
    """
    parts = _parts(track.url)
    fetch = functools.partial(_fetch, target, on_bytes)
    with target.open("wb") as whole, ThreadPool(_AT_ONCE) as pool:
        for batch in _batches(parts):
            for piece in pool.map(fetch, batch):
                with piece.open("rb") as content:
                    shutil.copyfileobj(content, whole)
                # A WebVTT segment may end without a line break.
                whole.write(b"\n\n" if track.kind == "subtitles" else b"")
                piece.unlink()
                if track.kind == "subtitles" and whole.tell() > MOST_TEXT_BYTES:
                    raise _refusal(f"has subtitles of over {MOST_TEXT_BYTES // 2**20} MB")


def _batches(parts: Sequence[_Part]) -> Iterator[list[tuple[int, _Part]]]:
    numbered = enumerate(parts)
    while batch := list(itertools.islice(numbered, 4 * _AT_ONCE)):
        yield batch


def _fetch(target: Path, on_bytes: Callable[[int], None], numbered: tuple[int, _Part]) -> Path:
    """Download one segment or byte range into a file next to `target`, and return that file.

    A transient failure (`Outage`) is retried here. Among a stream's thousands of requests one may
    well fail, and that must not restart the whole download.
    """
    number, part = numbered
    piece = target.with_name(f"{target.name}-{number}")
    for tries_left in reversed(range(_TRIES)):
        try:
            with (
                piece.open("wb") as file,
                _naming(part.url),
                download(part.url, part.start, end=part.end) as remote,
            ):
                for data in remote.content:
                    on_bytes(file.write(data))
            break
        except Outage as outage:
            if not tries_left:
                raise
            on_bytes(-piece.stat().st_size)
            time.sleep(min(outage.retry_after or 1, 30))
    return piece
