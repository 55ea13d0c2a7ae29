"""Read every packet's timestamp, because a file's headers are often wrong about its timing."""

import re
from array import array
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from reelq.media import ffmpeg, process
from reelq.media.probe import headers
from reelq.media.probe.packets import Packets
from reelq.packaging.mp4_index import Ranges
from reelq.planning.arrays import ascending
from reelq.settings import settings

_PACKETS_BETWEEN_CHECKS = 1000
# Options that keep ffprobe from looking inside packets. They are for a sparse copy of an MP4 file,
# which has the real index but zeros for the media. A decoder would report the zeros as damage.
_INDEX_ONLY = ["-fflags", "+noparse+nofillin", "-nofind_stream_info"]


def scan(location: str, *, index_only: bool = False) -> tuple[dict[int, Packets], bool]:
    """Return each track's packets, and whether the file is damaged."""
    tracks: dict[int, Packets] = {}
    file_size = None if ffmpeg.is_remote(location) else Path(location).stat().st_size
    frames = packets = 0

    def read(line: bytes) -> None:
        nonlocal frames, packets
        fields = line.split(b",", 7)
        if len(fields) < 7 or not fields[1].isdigit():  # side data gets lines of its own
            return
        is_sound, index = fields[0] == b"audio", int(fields[1])
        if index not in tracks:
            tracks[index] = Packets(is_sound=is_sound, first_place=packets)
        tracks[index].last_places.append(packets)
        tracks[index].add(*fields[2:7])
        packets += 1
        if fields[0] == b"video":
            frames += 1
        if packets % _PACKETS_BETWEEN_CHECKS == 0:
            headers.check_counts(frames, packets, file_size)

    fields = "codec_type,stream_index,pts_time,dts_time,duration_time,size,flags"
    log = _each_packet(location, fields, read, _INDEX_ONLY if index_only else [])
    return tracks, ffmpeg.shows_damage(log)


def places(
    hollow: Path, indexes: Collection[int], since: float | None, until: float | None
) -> Ranges:
    """The byte ranges of the packets of the tracks `indexes` in an MP4 file, in the file's order.

    `since` and `until` limit the time range, in seconds. `hollow` is a copy of the file in which
    only the index needs to be real. Packets beyond the end of a truncated file are left out. The
    number of packets is not limited here, as `scan` has already refused a file with too many.
    """
    starts, ends, file_size = array("q"), array("q"), hollow.stat().st_size

    def read(line: bytes) -> None:
        if numbers := re.match(rb"(\d+),(\d+),(\d+)", line):
            track, size, start = map(int, numbers.groups())
            if track in indexes and start + size <= file_size:
                starts.append(start)
                ends.append(start + size)

    interval = "%".join("" if time is None else f"{time:.3f}" for time in (since, until))
    options = [*_INDEX_ONLY, "-read_intervals", interval]
    # The listed packets must include those that ffmpeg will read after the same seek. ffmpeg seeks
    # to a video keyframe, and ffprobe does the same only without `-select_streams`. So that option,
    # which is quicker, is used only when there is no seek.
    if since is None and len(indexes) == 1:
        options += ["-select_streams", *map(str, indexes)]
    _each_packet(hollow, "stream_index,size,pos", read, options)
    # Sorting the starts and the ends separately may pair them differently if packets overlap, but
    # the ranges together still cover the same bytes.
    starts = array("q", ascending("q", starts))
    ends = array("q", ascending("q", ends))
    return Ranges(starts, ends)


def _each_packet(
    location: str | Path, fields: str, read: Callable[[bytes], None], options: Sequence[str]
) -> str:
    command = [settings().ffprobe, "-v", "error", "-show_entries", f"packet={fields}", *options]
    return process.run([*command, "-of", "csv=p=0", *ffmpeg.untrusted(location)], read)
