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
FILTERS = {  # the filters that some builds lack, and what needs each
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
    """Cache an ffmpeg listing before a request needs it. A missing ffmpeg is reported later."""
    with suppress(Fault):
        _listing(option)


def version() -> str:
    return _listing("-version").split()[2]


def is_older_than(release: tuple[int, int]) -> bool:
    """A build from a development branch has no version number, and counts as new enough."""
    numbers = re.match(r"n?(\d+)\.(\d+)", version())
    return bool(numbers and tuple(map(int, numbers.groups())) < release)


def svt_av1_version() -> tuple[int, ...] | None:
    """The version of SVT-AV1, or None if it fails. Only an encode logs the version."""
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
    """Refuse a profile that this server could never make, so that the error comes at submission."""
    if name := " and ".join(missing_encoders(profile)):
        message = f"The profile {profile.name!r} needs the encoder {name}, which this ffmpeg lacks."
        raise BadInput("encoder_missing", message)
    if profile.watermark and profile.watermark.url:
        urls.check(profile.watermark.url, "profile.watermark.url", settings().allow_buckets)

    if profile.remote and not settings().remote_url:
        raise BadInput("invalid_profile", "profile.remote: REELQ_REMOTE_URL is not set")
