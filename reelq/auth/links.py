"""The URLs at which a video is played or fetched, and their signatures."""

import hmac
import time

from reelq.settings import settings
from reelq.workflow.video import Video

SOURCE_URL_SECONDS = 2 * 24 * 3600


def signature(subject: str, expires: int) -> str:
    message = f"{subject}.{expires}".encode()
    return hmac.digest(settings().key("playback"), message, "sha256").hex()[:32]


def subject(play_key: str, *, download: bool) -> str:
    """What a pass signs. One for streaming only has a mark that cannot be taken off."""
    return play_key if download else f"{play_key}s"


def play_pass(video: Video, expires: int | None = None, *, download: bool = True) -> str:
    """The part of a playback URL that grants access. In the path, relative links inherit it."""
    if not video.private:
        return video.play_key
    if not expires:  # It is rounded, so that a refreshed page keeps its URLs for a while.
        seconds = settings().signed_url_seconds
        expires = int(time.time()) + seconds
        expires -= expires % max(1, seconds // 60)
    signed = subject(video.play_key, download=download)
    return f"{signed}.{expires}.{signature(signed, expires)}"


def steady_expiry() -> int:
    """For a player on an open page, which loads its tracks again whenever their URLs change."""
    seconds = settings().signed_url_seconds
    expires = int(time.time()) + seconds
    return expires - expires % max(1, seconds // 2)


def _base(video: Video, base_url: str | None) -> str:
    return (settings().public_url or base_url or video.base_url or settings().local_url).rstrip("/")


def play_url(
    video: Video, base_url: str | None = None, expires: int | None = None, *, download: bool = True
) -> str:
    return f"{_base(video, base_url)}/play/{play_pass(video, expires, download=download)}"


def embed_url(play: str) -> str:
    return "/embed/".join(play.rsplit("/play/", 1))


def source_url(video: Video) -> str:
    """Where a remote encoder fetches the source."""
    expires = int(time.time()) + SOURCE_URL_SECONDS
    return f"{_base(video, None)}/source/{video.id}.{expires}.{signature(video.id, expires)}"
