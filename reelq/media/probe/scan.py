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
# These keep ffprobe from looking inside the packets. They are for a copy of an MP4 file that has
# only its index: its packets are all zeros, which parsers and decoders would report as damage.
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
    """The byte ranges of some tracks' packets in an MP4 file, in the file's order.

    `hollow` is a copy of the file that needs only its index. Packets that a truncated file has lost
    are left out. The source has passed `scan` by now, which limits the number of packets.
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
    # ffmpeg seeks by the picture's keyframes, and ffprobe does the same if no track is selected.
    if since is None and len(indexes) == 1:
        options += ["-select_streams", *map(str, indexes)]
    _each_packet(hollow, "stream_index,size,pos", read, options)
    # Sorting the starts and the ends separately gives ranges that cover the same bytes.
    starts = array("q", ascending("q", starts))
    ends = array("q", ascending("q", ends))
    return Ranges(starts, ends)


def _each_packet(
    location: str | Path, fields: str, read: Callable[[bytes], None], options: Sequence[str]
) -> str:
    command = [settings().ffprobe, "-v", "error", "-show_entries", f"packet={fields}", *options]
    return process.run([*command, "-of", "csv=p=0", *ffmpeg.untrusted(location)], read)
