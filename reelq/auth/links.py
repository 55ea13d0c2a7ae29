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
    ANIMATION = "a"  # The animated preview, with its default time range only.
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
        """Whether a URL signed with this right also grants `other`.

        Streaming grants all but downloads, as a player needs the poster, storyboard and captions.
        """
        if self is Right.STREAMING:
            return other is not Right.DOWNLOAD
        return self in (other, Right.DOWNLOAD)


def signature(subject: str, expires: int) -> str:
    message = f"{subject}.{expires}".encode()
    return hmac.digest(settings().key("playback"), message, "sha256").hex()[:32]


def signed(subject: str, expires: int) -> str:
    return f"{subject}.{expires}.{signature(subject, expires)}"


def segments_at_cdn(play_key: str, link_expires: float | None) -> str | None:
    """The signed base URL for a private video's segments at the CDN. None if there is no CDN.

    All links that expire in the same hour share URLs, so that the CDN caches each segment once.
    """
    if not ((cdn := settings().private_cdn_url) and link_expires):
        return None
    end_of_the_hour = 3600 * math.ceil(link_expires / 3600)
    return f"{cdn}/play/{signed(play_key + Right.SEGMENTS.value, end_of_the_hour)}/"


def _expiry(steps: int) -> int:
    """An expiry time, rounded down so that it changes only `steps` times in a URL's lifetime.

    The rounding lets a refreshed page keep its URLs.
    """
    seconds = settings().signed_url_seconds
    expires = int(time.time()) + seconds
    return expires - expires % max(1, seconds // steps)


def usual_expiry() -> int:
    return _expiry(steps=60)


def steady_expiry() -> int:
    """An expiry that rarely changes, as a player reloads its tracks whenever their URLs change."""
    return _expiry(steps=2)


class Links(NamedTuple):
    """A video's URLs. For a private video, each is signed with only the right that it needs."""

    video: Video
    base_url: str | None = None
    expires: int | None = None
    download: bool = True  # Whether any URL may give a whole file.

    @property
    def base(self) -> str:
        chosen = settings().public_url or self.base_url or self.video.base_url
        return (chosen or settings().local_url).rstrip("/")

    def token(self, right: Right) -> str:
        """The part of a playback URL that grants access.

        It goes in the path, not the query, so that a playlist's relative links inherit it.
        """
        if not self.video.private:
            return self.video.play_key
        return signed(self.video.play_key + right.value, self.expires or usual_expiry())

    def play(self, name: str, right: Right) -> str:
        return f"{self.base}/play/{self.token(right)}/{name}"

    def embed(self) -> str:
        """The embedded player's URL.

        It grants downloads only if the player needs them: the video has no stream, and is not a
        GIF.
        """
        main = self.video.main_output
        plays_a_file = self.download and not main.hls and main.recipe.format != "gif"
        return (
            f"{self.base}/embed/{self.token(Right.DOWNLOAD if plays_a_file else Right.STREAMING)}"
        )

    def source(self, source: Source) -> str:
        """A signed URL for the remote encoder, valid for this source but not for a replacement."""
        subject, expires = self.video.id + source.id[:12], int(time.time()) + SOURCE_URL_SECONDS
        return f"{self.base}/source/{signed(subject, expires)}"
