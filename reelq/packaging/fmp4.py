"""Read samples out of fragmented MP4, and write them as segments at exact times.

ffmpeg's versions disagree on where a fragment sits on the timeline. Writing the timing here
makes chunks from any worker join without a seam.
"""

import struct
from collections.abc import Iterator, Sequence
from mmap import mmap
from typing import NamedTuple

Data = bytes | mmap
_KEYFRAME, _DEPENDENT, _NOT_SYNC = 0x02000000, 0x01010000, 0x00010000


class Sample(NamedTuple):
    data: bytes
    time: int  # when it is decoded, in ticks
    duration: int
    delay: int  # how much later it is shown
    key: bool


def _boxes(data: Data, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Each box's type, and where its content starts and ends."""
    while start + 8 <= end:
        size, kind = struct.unpack_from(">I4s", data, start)
        if size < 8 or start + size > end:
            raise ValueError("a box is cut short")
        yield kind, start + 8, start + size
        start += size


def _find(data: Data, path: str, start: int, end: int) -> tuple[int, int]:
    for name in path.encode().split(b"/"):
        found = next((box for box in _boxes(data, start, end) if box[0] == name), None)
        if not found:
            raise ValueError(f"no {path} box")
        _, start, end = found
    return start, end


def init_segment(data: Data) -> bytes:
    return data[: _find(data, "moov", 0, len(data))[1]]


def decoder_setup(init: bytes) -> bytes:
    """What every chunk of a rung must agree on; empty for sound."""
    start, end = _find(init, "moov/trak/mdia/minf/stbl/stsd", 0, len(init))
    kind, start, end = next(_boxes(init, start + 8, end))
    config = {b"avc1": "avcC", b"av01": "av1C"}.get(kind)
    return init[slice(*_find(init, config, start + 78, end))] if config else b""


def samples(data: Data) -> Iterator[Sample]:
    """Of a file with one track, whose offsets count from each fragment's start."""
    for kind, start, end in _boxes(data, 0, len(data)):
        if kind == b"moof":
            yield from _fragment(data, start, end)


def count(data: Data) -> int:
    fragments = (box[1:] for box in _boxes(data, 0, len(data)) if box[0] == b"moof")
    runs = (_find(data, "traf/trun", *fragment)[0] for fragment in fragments)
    return sum(int.from_bytes(data[run + 4 : run + 8]) for run in runs)


def _fragment(data: Data, start: int, end: int) -> Iterator[Sample]:
    def words(box: str) -> Iterator[int]:
        content = data[slice(*_find(data, f"traf/{box}", start, end))]
        return iter(struct.unpack(f">{len(content) // 4}I", content))

    def optional(source: Iterator[int], flags: int, bits: dict[int, int]) -> list[int]:
        return [next(source) if flags & bit else default for bit, default in bits.items()]

    header, decode_time, run = words("tfhd"), words("tfdt"), words("trun")
    flags, _track = next(header), next(header)
    _, *defaults = optional(header, flags, {0x2: 0, 0x8: 0, 0x10: 0, 0x20: 0})
    time = next(decode_time) << 32 if next(decode_time) >> 24 else 0
    time += next(decode_time)
    flags, count = next(run), next(run)
    offset, first_traits = optional(run, flags, {0x1: 0, 0x4: -1})
    at = start - 8 + offset
    fields = dict(zip((0x100, 0x200, 0x400, 0x800), (*defaults, 0), strict=True))
    for number in range(count):
        duration, size, traits, delay = optional(run, flags, fields)
        if number == 0 and first_traits >= 0:
            traits = first_traits
        yield Sample(data[at : at + size], time, duration, delay, not traits & _NOT_SYNC)
        at += size
        time += duration


def on_grid(frames: Sequence[Sample], start: int, ticks: int, reorder: int) -> list[Sample]:
    """Show the frames in their own order, `ticks` apart, from `start`."""
    shown = sorted(range(len(frames)), key=lambda n: frames[n].time + frames[n].delay)
    place = {number: rank for rank, number in enumerate(shown)}
    return [
        frame._replace(
            time=start + (number - reorder) * ticks,
            duration=ticks,
            delay=(place[number] - number + reorder) * ticks,
        )
        for number, frame in enumerate(frames)
    ]


def segment(content: Sequence[Sample]) -> bytes:
    def box(kind: bytes, *parts: bytes) -> bytes:
        return b"".join([struct.pack(">I4s", 8 + sum(map(len, parts)), kind), *parts])

    table = b"".join(
        struct.pack(">4I", s.duration, len(s.data), _KEYFRAME if s.key else _DEPENDENT, s.delay)
        for s in content
    )
    sequence = 1 + content[0].time // max(content[0].duration, 1)  # need only increase

    def header(data_offset: int) -> bytes:
        track = box(
            b"traf",
            box(b"tfhd", struct.pack(">II", 0x020000, 1)),  # offsets count from this moof
            box(b"tfdt", struct.pack(">IQ", 1 << 24, content[0].time)),
            box(b"trun", struct.pack(">III", 0xF01, len(content), data_offset), table),
        )
        return box(b"moof", box(b"mfhd", struct.pack(">II", 0, sequence)), track)

    return header(len(header(0)) + 8) + box(b"mdat", *(sample.data for sample in content))
