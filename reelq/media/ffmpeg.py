"""What every ffmpeg command shares."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from reelq.media import process
from reelq.settings import settings

Arguments = list[str | Path]
# ffmpeg options and their values. The names have no leading dash.
Options = Mapping[str, str | int]
# A progress callback. It gets how many frames, and how many seconds of media, ffmpeg has written.
Progress = Callable[[int, float], object]

# The input formats that ffmpeg may open for an upload. They all hold their own media: playlists and
# scripts are left out, as they could make ffmpeg open other files.
FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,rm,wtv,nut,ivf,yuv4mpegpipe,gif,apng,"
    "h264,hevc,m4v,mpegvideo,mp3,wav,w64,flac,aac,ac3,eac3,aiff,caf,amr"
)
NO_TAGS: Options = {
    # A source's metadata can reveal where, and on what device, it was recorded.
    "map_metadata": -1,
    "map_chapters": -1,
    "fflags": "+bitexact",  # leaves out ffmpeg's own version tag
}
# An output option that writes each frame exactly once. By default ffmpeg may repeat or drop frames
# to get a constant frame rate.
EVERY_FRAME: Options = {"fps_mode": "passthrough"}
# ffmpeg's output options for fragmented MP4, in the form that `packaging.fmp4` can cut into
# segments.
FRAGMENTED: Options = {
    "f": "mp4",
    # The header (`moov`) lists no samples, data offsets are relative to their own fragment, and the
    # file has no index at its end.
    "movflags": "empty_moov+default_base_moof+skip_trailer",
    "frag_duration": 4_000_000,  # microseconds; ffmpeg holds a whole fragment in memory
}
_EVERY_RUN: Options = {
    "progress": "pipe:1",
    # Never give up because of decoding errors, so that a damaged source is converted as far as
    # possible.
    "max_error_rate": 1,
    # Several workers run ffmpeg on one machine at once, so each run gets one thread by default. A
    # command's own options may ask for more.
    "filter_threads": 1,
    "filter_complex_threads": 1,
    "threads": 1,
}
_DAMAGE = re.compile(
    "error while decoding|concealing|invalid nal|error splitting|corrupt|damaged|decoding error"
    "|error submitting packet|invalid data|partial file|ended prematurely|invalid as first byte",
    re.IGNORECASE,
)


def flags(options: Options) -> list[str]:
    return [word for name, value in options.items() for word in (f"-{name}", str(value))]


def is_remote(location: str | Path) -> bool:
    return str(location).startswith("http:")


def untrusted(location: str | Path) -> Arguments:
    """ffmpeg's input arguments for an uploaded file. They restrict its formats and protocols.

    `location` is a local path, or an http URL on loopback through which reelq serves a file from
    its own storage. It is never a URL that a user gave.
    """
    access = ["-protocol_whitelist", "file"]
    if is_remote(location):
        # With the default socket buffer, far more would be fetched than ffmpeg goes on to read.
        access = ["-protocol_whitelist", "http,tcp", "-recv_buffer_size", "65536"]
    return ["-format_whitelist", FORMATS, *access, "-i", location]


def seek(timestamp: float) -> list[str]:
    """ffmpeg's input options to start at the keyframe at or before `timestamp`, in seconds.

    The time is on the file's own clock, which need not start at 0. Frames between the keyframe and
    that time are kept, for the caller's filters to drop.
    """
    return ["-noaccurate_seek", "-seek_timestamp", "1", "-ss", f"{timestamp:.6f}"]


def run(
    arguments: Sequence[str | Path], progress: Progress | None = None, level: str = "error"
) -> str:
    """Run ffmpeg to its end, and return its log."""
    reported = {b"frame": 0, b"out_time_us": 0}

    def report(line: bytes) -> bool:
        name, _, value = line.partition(b"=")
        if name == b"progress" and progress:  # This line ends each of ffmpeg's reports.
            progress(reported[b"frame"], reported[b"out_time_us"] / 1e6)
        if not (name in reported and value.isdigit() and int(value) > reported[name]):
            return False
        reported[name] = int(value)
        return True

    unattended = ["-v", level, "-nostdin", "-hide_banner", "-nostats", "-y"]
    return process.run([settings().ffmpeg, *unattended, *flags(_EVERY_RUN), *arguments], report)


def shows_damage(log: str) -> bool:
    """Whether ffmpeg's log reports a damaged input.

    Only known messages about damage count, because ffmpeg also logs errors for an intact file when
    it seeks into an open GOP (one whose frames refer to the previous GOP).
    """
    return bool(_DAMAGE.search(log))
