"""The URLs at which a video is played or fetched, and their signatures."""

import hmac
import math
import time
from enum import Enum
from typing import NamedTuple

from reelq.settings import settings
from reelq.workflow.output import Role
from reelq.workflow.version import Source
from reelq.workflow.video import Video

SOURCE_URL_SECONDS = 2 * 24 * 3600


class Right(Enum):
    """What a signed URL gives. The value is its mark in the URL, which the signature covers."""

    IMAGES = "i"
    ANIMATION = "a"  # The animated preview, of the range that it has by default.
    STORYBOARD = "p"
    TEXT = "t"
    SEGMENTS = "c"  # Stored segments, which a CDN may cache for all viewers.
    STREAMING = "s"
    DOWNLOAD = ""

    @classmethod
    def to_file(cls, role: Role, name: str) -> "Right":
        if role in ("poster", "still") or (role == "media" and name.endswith(".gif")):
            return cls.IMAGES
        if role in ("storyboard", "sheet"):
            return cls.STORYBOARD
        return cls.TEXT if role in ("captions", "chapters") else cls.DOWNLOAD

    def includes(self, other: "Right") -> bool:
        """A player needs the poster, the storyboard and the captions beside the stream."""
        if self is Right.STREAMING:
            return other is not Right.DOWNLOAD
        return self in (other, Right.DOWNLOAD)


def signature(subject: str, expires: int) -> str:
    message = f"{subject}.{expires}".encode()
    return hmac.digest(settings().key("playback"), message, "sha256").hex()[:32]


def signed(subject: str, expires: int) -> str:
    return f"{subject}.{expires}.{signature(subject, expires)}"


def segments_at_cdn(play_key: str, link_expires: float | None) -> str | None:
    """Where a private video's playlists put its segments, if it has a CDN.

    All links that end within one hour get the same URLs, so that the CDN caches each segment once.
    """
    if not ((cdn := settings().private_cdn_url) and link_expires):
        return None
    end_of_the_hour = 3600 * math.ceil(link_expires / 3600)
    return f"{cdn}/play/{signed(play_key + Right.SEGMENTS.value, end_of_the_hour)}/"


def _expiry(steps: int) -> int:
    """It moves on only so many times in a URL's life, so that a refreshed page keeps its URLs."""
    seconds = settings().signed_url_seconds
    expires = int(time.time()) + seconds
    return expires - expires % max(1, seconds // steps)


def usual_expiry() -> int:
    return _expiry(steps=60)


def steady_expiry() -> int:
    """For a player on an open page, which loads its tracks again whenever their URLs change."""
    return _expiry(steps=2)


class Links(NamedTuple):
    """A video's URLs. If it is private, each is signed for no more than it is for."""

    video: Video
    base_url: str | None = None
    expires: int | None = None
    download: bool = True  # Whether any URL may give a whole file.

    @property
    def base(self) -> str:
        chosen = settings().public_url or self.base_url or self.video.base_url
        return (chosen or settings().local_url).rstrip("/")

    def token(self, right: Right) -> str:
        """The part of a playback URL that grants access. In the path, relative links inherit it."""
        if not self.video.private:
            return self.video.play_key
        return signed(self.video.play_key + right.value, self.expires or usual_expiry())

    def play(self, name: str, right: Right) -> str:
        return f"{self.base}/play/{self.token(right)}/{name}"

    def embed(self) -> str:
        """The player needs the download of a video that has no stream, unless that is a GIF."""
        main = self.video.main_output
        plays_a_file = self.download and not main.hls and main.recipe.format != "gif"
        return (
            f"{self.base}/embed/{self.token(Right.DOWNLOAD if plays_a_file else Right.STREAMING)}"
        )

    def source(self, source: Source) -> str:
        """Where a remote encoder fetches this source, and none that replaces it."""
        subject, expires = self.video.id + source.id[:12], int(time.time()) + SOURCE_URL_SECONDS
        return f"{self.base}/source/{signed(subject, expires)}"
