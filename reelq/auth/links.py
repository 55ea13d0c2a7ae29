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
    """What a signed playback URL allows its holder to fetch.

    The value is the letter that stands for the right in the URL. The signature covers that letter.
    """

    IMAGES = "i"
    # Allows the animated preview, but only of its default time range. The URL cannot ask for
    # another range.
    ANIMATION = "a"
    STORYBOARD = "p"
    TEXT = "t"
    # Allows only segments that are already in storage, so it never starts an encode. A CDN may
    # cache these segments for all viewers.
    SEGMENTS = "c"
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
        """Whether a URL signed with this right also grants the right `other`.

        `DOWNLOAD` grants every right. `STREAMING` grants every right except `DOWNLOAD`, because a
        player also needs the poster, the storyboard (seek-preview images) and the captions.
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
    """The signed base URL for a private video's segments at the CDN.

    `link_expires` is when the viewer's own link expires. It is rounded up to the hour, so that many
    viewers get the same segment URLs and the CDN caches each segment once for them all. None if no
    CDN is set for private videos, or the viewer's link is unsigned.
    """
    if not ((cdn := settings().private_cdn_url) and link_expires):
        return None
    end_of_the_hour = 3600 * math.ceil(link_expires / 3600)
    return f"{cdn}/play/{signed(play_key + Right.SEGMENTS.value, end_of_the_hour)}/"


def _expiry(steps: int) -> int:
    """The Unix time at which a URL signed now expires.

    It is rounded down, so that it changes only `steps` times in `signed_url_seconds`. A page that
    is refreshed in between gets the same URLs as before.
    """
    seconds = settings().signed_url_seconds
    expires = int(time.time()) + seconds
    return expires - expires % max(1, seconds // steps)


def usual_expiry() -> int:
    return _expiry(steps=60)


def steady_expiry() -> int:
    """The Unix time at which a URL signed now expires, rounded so that it rarely changes.

    This is for a page that polls for a video's URLs while playing it. A new expiry changes the
    URLs, which makes the player reload its text tracks.
    """
    return _expiry(steps=2)


class Links(NamedTuple):
    """A video's URLs. For a private video, each is signed with only the right that it needs."""

    video: Video
    base_url: str | None = None
    expires: int | None = None
    # If False, the API leaves out the URLs that need the right to download, and the embed's URL
    # does not grant that right.
    download: bool = True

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

        The URL grants the right to download only if the player cannot do without it: when the video
        has no HLS stream and is not a GIF, the player has to fetch the video's file.
        """
        main = self.video.main_output
        plays_a_file = self.download and not main.hls and main.recipe.format != "gif"
        return (
            f"{self.base}/embed/{self.token(Right.DOWNLOAD if plays_a_file else Right.STREAMING)}"
        )

    def source(self, source: Source) -> str:
        """A signed URL from which an external encoding service fetches the video's source file.

        The URL includes the source's id, so it never gives a file that later replaces this source.
        """
        subject, expires = self.video.id + source.id[:12], int(time.time()) + SOURCE_URL_SECONDS
        return f"{self.base}/source/{signed(subject, expires)}"
