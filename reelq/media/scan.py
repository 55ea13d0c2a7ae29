"""Read every packet's timestamp. Headers lie; packets don't."""

import bisect
import itertools
import math
import re
import statistics
from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from reelq.base.errors import BadInput
from reelq.media import ffmpeg, process
from reelq.planning.source import Frames
from reelq.settings import settings

MOST_PACKETS_PER_SECOND = 1000
# For a file whose packets are blanks, which parsers and decoders would complain of
_INDEX_ONLY = ["-fflags", "+noparse+nofillin", "-nofind_stream_info"]


@dataclass
class Packets:
    """One track's packets, in decoding order."""

    times: "array[float]" = field(default_factory=lambda: array("d"))  # NaN where there is none
    decode_times: "array[float]" = field(default_factory=lambda: array("d"))
    keys: "array[int]" = field(default_factory=lambda: array("q"))
    key_offsets: "array[int]" = field(default_factory=lambda: array("q"))  # bytes before each
    hidden: set[int] = field(default_factory=set)  # by an edit list
    size: int = 0
    duration: float = 0  # of the packet shown last
    latest: float = -math.inf

    def add(self, time: bytes, decoded: bytes, duration: bytes, size: bytes, flags: bytes) -> None:
        number, shown = len(self.times), math.nan if time == b"N/A" else float(time)
        self.times.append(shown)
        self.decode_times.append(math.nan if decoded == b"N/A" else float(decoded))
        if b"K" in flags:
            self.keys.append(number)
            self.key_offsets.append(self.size)
        self.size += int(size)
        if b"D" in flags:
            self.hidden.add(number)
        elif not shown < self.latest:
            self.latest, self.duration = shown, 0 if duration == b"N/A" else float(duration)

    @property
    def untimed_step(self) -> float | None:
        untimed = math.isnan(self.times[0]) and all(map(math.isnan, self.decode_times))
        return (self.duration or 1 / 25) if untimed else None

    def timeline(self, delay: int = 0) -> list[float]:
        """When each packet is shown. AVI and raw streams don't say, so decoders count."""
        if not any(map(math.isnan, self.times)):
            return list(self.times)
        if step := self.untimed_step:
            return [number * step for number in range(len(self.times))]
        step = self.duration or 1 / 25
        times: list[float] = []
        for time in self.decode_times:
            times.append((times[-1] + step if times else 0) if math.isnan(time) else time)
        return [time + delay * step for time in times]

    def frames(self, delay: int) -> Frames | None:
        first = self.keys[0] if self.keys else 0
        times = self.timeline(delay)
        shown = sorted(
            time
            for number, time in enumerate(times)
            if number >= first and time >= times[first] and number not in self.hidden
        )
        if not shown:
            return None
        gaps = [b - a for a, b in itertools.pairwise(shown[-50:])]
        usual = statistics.median(gaps) if gaps else 0
        seekable = [key for key in self.keys if not math.isnan(self.decode_times[key])]
        gops = itertools.pairwise([*self.keys, len(times)])
        return Frames(
            times=shown,
            keyframes=sorted({times[first], *(times[key] for key in seekable)}),
            end=shown[-1] + (self.duration if self.duration > usual / 2 else usual or 1 / 25),
            gop_bytes=[b - a for a, b in itertools.pairwise([*self.key_offsets, self.size])],
            self_contained=len(shown) == len(times)
            and not any(map(math.isnan, self.times))
            and all(min(times[key:end]) == times[key] for key, end in gops),
            reorder=max(n - bisect.bisect_left(shown, time) for n, time in enumerate(times)),
        )


def scan(location: str, *, index_only: bool = False) -> tuple[dict[int, Packets], bool]:
    """Each track's packets, and whether the file is damaged."""
    tracks: dict[int, Packets] = defaultdict(Packets)
    count = itertools.count()
    most = settings().max_seconds * MOST_PACKETS_PER_SECOND

    def read(line: bytes) -> None:
        fields = line.split(b",", 6)
        if len(fields) >= 6 and fields[0].isdigit():
            tracks[int(fields[0])].add(*fields[1:6])
            if next(count) > most:
                raise too_long()

    fields = "stream_index,pts_time,dts_time,duration_time,size,flags"
    log = _packets(location, fields, read, *_INDEX_ONLY * index_only)
    return tracks, ffmpeg.shows_damage(log)


def places(hollow: Path, index: int, until: float | None) -> list[tuple[int, int]]:
    """Where in an MP4 file one track's packets start and end."""
    found = []

    def read(line: bytes) -> None:
        if numbers := re.match(rb"(\d+),(\d+)", line):
            found.append((int(numbers[2]), int(numbers[2]) + int(numbers[1])))

    stop = ["-read_intervals", f"%{until:.3f}"] if until else []
    _packets(hollow, "size,pos", read, *_INDEX_ONLY, "-select_streams", str(index), *stop)
    return sorted(found)


def _packets(
    location: str | Path, fields: str, read: Callable[[bytes], None], *options: str
) -> str:
    command = [settings().ffprobe, "-v", "error", "-show_entries", f"packet={fields}", *options]
    return process.run([*command, "-of", "csv=p=0", *ffmpeg.untrusted(location)], read)


def too_long() -> BadInput:
    hours = settings().max_seconds / 3600
    return BadInput("too_long", f"The video is longer than the limit of {hours:g} hours.")
