"""What the installed ffmpeg can do."""

import re
from contextlib import suppress
from functools import cache

from reelq.base import urls
from reelq.base.errors import BadInput, Fault
from reelq.media import ffmpeg, process
from reelq.media.encode import encoders
from reelq.planning.profile import Profile
from reelq.settings import settings

OLDEST_VERSION = (5, 1)
OLDEST_QUICK_HEVC_ON_ARM = (7, 0)
OLDEST_QUICK_SVT_AV1 = (2, 3)
FILTERS = {  # Maps each ffmpeg filter that some builds lack to the feature of reelq that needs it.
    "yadif": "interlaced sources",
    "ebur128": "loudness",
    "palettegen": "the gif profile",
}


@cache
def _listing(option: str) -> str:
    lines: list[bytes] = []
    process.run([settings().ffmpeg, "-hide_banner", option], lines.append)
    return b"\n".join(lines).decode()


def preload(option: str) -> None:
    """Run `ffmpeg <option>`, such as `-encoders`, and cache its output so that no request waits.

    Errors, such as a missing ffmpeg, are ignored here. They are raised when the output is needed.
    """
    with suppress(Fault):
        _listing(option)


def version() -> str:
    return _listing("-version").split()[2]


def is_older_than(release: tuple[int, int]) -> bool:
    """Whether the installed ffmpeg is older than `release`, a major and a minor version.

    A development build has no version number, and counts as new enough.
    """
    numbers = re.match(r"n?(\d+)\.(\d+)", version())
    return bool(numbers and tuple(map(int, numbers.groups())) < release)


def svt_av1_version() -> tuple[int, ...] | None:
    """The version of ffmpeg's SVT-AV1 encoder, or None if it does not work or states no version.

    The library logs its version only when it encodes, so this encodes one frame.
    """
    one_frame = ["-f", "lavfi", "-i", "color=s=64x64", "-frames:v", "1"]
    try:
        log = ffmpeg.run([*one_frame, "-c:v", encoders.VIDEO_ENCODERS["av1"], "-f", "null", "-"])
    except process.ProgramFailed:
        return None
    numbers = re.search(r"Encoder Lib v?(\d+)\.(\d+)", log)
    return tuple(map(int, numbers.groups())) if numbers else None


def _lacks(option: str, name: str) -> bool:
    return not re.search(rf"^ \S+ +{re.escape(name)} ", _listing(option), re.MULTILINE)


def missing_encoders(profile: Profile) -> list[str]:
    return [name for name in encoders.needed(profile) if _lacks("-encoders", name)]


def missing_filters() -> list[str]:
    return [name for name in FILTERS if _lacks("-filters", name)]


def require(profile: Profile) -> None:
    """Raise BadInput if this server could never encode with the given profile's settings.

    The user then gets the error on submitting the video, rather than from a later job.
    """
    if name := " and ".join(missing_encoders(profile)):
        message = f"The profile {profile.name!r} needs the encoder {name}, which this ffmpeg lacks."
        raise BadInput("encoder_missing", message)
    if profile.watermark and profile.watermark.url:
        urls.check(profile.watermark.url, "profile.watermark.url", settings().allow_buckets)

    if profile.remote and not settings().remote_url:
        raise BadInput("invalid_profile", "profile.remote: REELQ_REMOTE_URL is not set")
