"""What every ffmpeg command shares."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from reelq.media import process
from reelq.settings import settings

Arguments = list[str | Path]
Options = Mapping[str, str | int]  # the names have no leading dash
Progress = Callable[[int, float], object]  # takes the frames and the seconds that are done so far

# Only formats that hold their own media are allowed. A playlist or a script could make ffmpeg open
# other files.
FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,rm,wtv,nut,ivf,yuv4mpegpipe,gif,apng,"
    "h264,hevc,m4v,mpegvideo,mp3,wav,w64,flac,aac,ac3,eac3,aiff,caf,amr"
)
NO_TAGS: Options = {
    "map_metadata": -1,  # a source's tags can name a place or a device
    "map_chapters": -1,
    "fflags": "+bitexact",  # leaves out ffmpeg's own version tag
}
# Every frame goes through as it is. By default ffmpeg repeats or drops frames to fit a rate.
EVERY_FRAME: Options = {"fps_mode": "passthrough"}
# This is the form of MP4 that `packaging.fmp4` reads.
FRAGMENTED: Options = {
    "f": "mp4",
    # The header has no samples, offsets count from each fragment, and no index follows at the end.
    "movflags": "empty_moov+default_base_moof+skip_trailer",
    "frag_duration": 4_000_000,  # microseconds; ffmpeg holds a whole fragment in memory
}
_EVERY_RUN: Options = {
    "progress": "pipe:1",
    "max_error_rate": 1,  # a damaged source is converted as far as it goes
    # Workers run side by side, so one thread is the default. A command may ask for more.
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
    """Input arguments for an uploaded file, which restrict ffmpeg's formats and protocols.

    A URL here is always storage's own, on loopback.
    """
    access = ["-protocol_whitelist", "file"]
    if is_remote(location):
        # With the default socket buffer, far more would be fetched than ffmpeg goes on to read.
        access = ["-protocol_whitelist", "http,tcp", "-recv_buffer_size", "65536"]
    return ["-format_whitelist", FORMATS, *access, "-i", location]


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

    Only certain messages count, as a seek into an open GOP of a good file logs errors too.
    """
    return bool(_DAMAGE.search(log))
