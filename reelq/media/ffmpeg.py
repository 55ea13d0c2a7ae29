"""What every ffmpeg command shares."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from reelq.media import process
from reelq.settings import settings

Arguments = list[str | Path]
Progress = Callable[[int, float], object]  # frames and seconds so far

# Formats that hold their own media. Playlists and scripts, which name other files, are absent.
FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,rm,wtv,nut,ivf,yuv4mpegpipe,gif,apng,"
    "h264,hevc,m4v,mpegvideo,mp3,wav,w64,flac,aac,ac3,eac3,aiff,caf,amr"
)
NO_TAGS = ["-map_metadata", "-1", "-map_chapters", "-1", "-fflags", "+bitexact"]
FRAGMENTED = ["-f", "mp4", "-movflags", "empty_moov+default_base_moof+skip_trailer"]
_DAMAGE = re.compile(
    "error while decoding|concealing|invalid nal|error splitting|corrupt|damaged|decoding error"
    "|error submitting packet|invalid data|partial file|ended prematurely|invalid as first byte",
    re.IGNORECASE,
)


def is_remote(location: str | Path) -> bool:
    return str(location).startswith("http:")


def untrusted(location: str | Path) -> Arguments:
    """An uploaded file as input. A URL here is always storage's own, on loopback."""
    access = ["-protocol_whitelist", "file"]
    if is_remote(location):  # a small buffer, or far more would be fetched than is read
        access = ["-protocol_whitelist", "http,tcp", "-recv_buffer_size", "65536"]
    return ["-format_whitelist", FORMATS, *access, "-i", location]


def run(
    arguments: Sequence[str | Path], progress: Progress | None = None, level: str = "error"
) -> str:
    """Return its log. Parallel work comes from workers, so one thread is the default."""
    reported = {b"frame": 0, b"out_time_us": 0}

    def report(line: bytes) -> bool:
        name, _, value = line.partition(b"=")
        if not (name in reported and value.isdigit() and int(value) > reported[name]):
            return False
        reported[name] = int(value)
        if progress:
            progress(reported[b"frame"], reported[b"out_time_us"] / 1e6)
        return True

    common = "-nostdin -hide_banner -nostats -y -progress pipe:1 -max_error_rate 1"
    threads = "-filter_threads 1 -filter_complex_threads 1 -threads 1"
    command = [settings().ffmpeg, "-v", level, *common.split(), *threads.split(), *arguments]
    return process.run(command, report)


def shows_damage(log: str) -> bool:
    """Seeking into an open GOP draws complaints too, but not these."""
    return bool(_DAMAGE.search(log))
