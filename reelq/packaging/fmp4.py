"""Read samples (packets) out of fragmented MP4, and write them as segments with exact timestamps.

Versions of ffmpeg disagree on the timestamps that they give a fragment. So the timestamps are
written here, and pieces of a video that different workers encoded join without a gap. ISO/IEC
14496-12 defines the boxes.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from mmap import mmap
from typing import NamedTuple

Data = bytes | mmap

# Values of an MP4 sample's flags: for a keyframe, for a frame that depends on others, and the
# single bit that means "not a keyframe".
_KEYFRAME, _DEPENDENT, _NOT_SYNC = 0x02000000, 0x01010000, 0x00010000
# Bits in the flags of an MP4 `tfhd` box, each of which says that an optional field is present.
_HAS_DESCRIPTION, _DEFAULT_DURATION, _DEFAULT_SIZE, _DEFAULT_FLAGS = 0x2, 0x8, 0x10, 0x20
_OFFSETS_FROM_MOOF = 0x020000
# Bits in the flags of an MP4 `trun` box that say which optional fields are present. These two
# fields occur once in the box, and the four on the next line occur once for each sample.
_HAS_OFFSET, _HAS_FIRST_FLAGS = 0x1, 0x4
_DURATIONS, _SIZES, _FLAGS, _DELAYS = 0x100, 0x200, 0x400, 0x800
_VERSION_1 = 1 << 24  # a `tfdt` box of this version has a 64-bit time
_DESCRIPTIONS = "moov/trak/mdia/minf/stbl/stsd"
# How many bytes of fixed fields an MP4 video sample description has before its child boxes.
PICTURE_FIELDS = 78


class Sample(NamedTuple):
    data: bytes
    time: int  # The decoding timestamp, in ticks of the track's timescale.
    duration: int
    delay: int  # the composition offset: presentation time minus `time`
    key: bool


def _boxes(data: Data, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield each box's type, and where its content starts and ends."""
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
    """The start of the file, up to the end of its `moov` box."""
    return data[: _find(data, "moov", 0, len(data))[1]]


def decoder_setup(init: bytes) -> bytes:
    """The decoder configuration in an init segment: its `avcC` or `av1C` box's content, or b"".

    All segments of a rendition share one init segment, so every job that encodes some of them must
    produce the same configuration.
    """
    start, end = _find(init, _DESCRIPTIONS, 0, len(init))
    # The 8 bytes that are skipped hold the `stsd` box's version, flags and entry count.
    kind, start, end = next(_boxes(init, start + 8, end))
    config = {b"avc1": "avcC", b"av01": "av1C"}.get(kind)
    return init[slice(*_find(init, config, start + PICTURE_FIELDS, end))] if config else b""


def samples(data: Data) -> Iterator[Sample]:
    """Read the samples of a fragmented MP4 file.

    The file must have only one track, and each fragment's data offset must be relative to the start
    of its `moof` box.
    """
    for kind, start, end in _boxes(data, 0, len(data)):
        if kind == b"moof":
            yield from _fragment(data, start, end)


def count(data: Data) -> int:
    """Count a file's samples without reading them."""
    fragments = (box[1:] for box in _boxes(data, 0, len(data)) if box[0] == b"moof")
    runs = (_find(data, "traf/trun", *fragment)[0] for fragment in fragments)
    return sum(int.from_bytes(data[run + 4 : run + 8]) for run in runs)


def size_holding(data: Data, samples: int) -> int | None:
    """The length of the shortest prefix of a fragmented MP4 file that holds `samples` samples.

    The length is rounded up to the end of a fragment. Return None if the file's complete fragments
    have too few samples. The file may be cut off in the middle of a box.
    """
    with suppress(ValueError):
        for kind, start, end in _boxes(data, 0, len(data)):
            if kind == b"moof":
                samples -= count(data[start - 8 : end])
            elif kind == b"mdat" and samples <= 0:
                return end
    return None


def _fragment(data: Data, start: int, end: int) -> Iterator[Sample]:
    def words(box: str) -> Iterator[int]:
        content = data[slice(*_find(data, f"traf/{box}", start, end))]
        return iter(struct.unpack(f">{len(content) // 4}I", content))

    def optional(source: Iterator[int], flags: int, bits: dict[int, int]) -> list[int]:
        """Read a box's optional fields from `source`.

        `bits` maps each field's flag bit to a default, which is used if `flags` lacks that bit.
        """
        return [next(source) if flags & bit else default for bit, default in bits.items()]

    header, decode_time, run = words("tfhd"), words("tfdt"), words("trun")
    flags, _track = next(header), next(header)
    header_fields = (_HAS_DESCRIPTION, _DEFAULT_DURATION, _DEFAULT_SIZE, _DEFAULT_FLAGS)
    _, *defaults = optional(header, flags, dict.fromkeys(header_fields, 0))
    is_64_bit = next(decode_time) & _VERSION_1
    time = next(decode_time) << 32 if is_64_bit else 0
    time += next(decode_time)
    flags, count = next(run), next(run)
    offset, first_traits = optional(run, flags, {_HAS_OFFSET: 0, _HAS_FIRST_FLAGS: -1})
    # `offset` counts from the first byte of the `moof` box, which is 8 bytes before `start`.
    at = start - 8 + offset
    fields = dict(zip((_DURATIONS, _SIZES, _FLAGS, _DELAYS), (*defaults, 0), strict=True))
    for number in range(count):
        duration, size, traits, delay = optional(run, flags, fields)
        if number == 0 and first_traits >= 0:
            traits = first_traits
        yield Sample(data[at : at + size], time, duration, delay, not traits & _NOT_SYNC)
        at += size
        time += duration


def on_grid(frames: Sequence[Sample], start: int, ticks: int, reorder: int) -> list[Sample]:
    """Retime frames so that the first is shown at `start`, and the rest at intervals of `ticks`.

    Their display order does not change. Decoding starts `reorder` frames before `start`, so that
    each frame is decoded before it is shown.
    """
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


def box(kind: bytes, *parts: bytes) -> bytes:
    return b"".join([struct.pack(">I4s", 8 + sum(map(len, parts)), kind), *parts])


def described_with(init: bytes, boxes: bytes) -> bytes:
    """Return the init segment with `boxes` appended to its sample description (`stsd` entry).

    The size field of every enclosing box is increased to match.
    """
    grown, span, around = bytearray(init), (0, len(init)), []
    for name in _DESCRIPTIONS.split("/"):
        around.append(span := _find(init, name, *span))
    around.append(next(_boxes(init, span[0] + 8, span[1]))[1:])
    for start, end in around:
        struct.pack_into(">I", grown, start - 8, 8 + end - start + len(boxes))
    grown[end:end] = boxes
    return bytes(grown)


def segment(content: Sequence[Sample]) -> bytes:
    """Write the samples as one fragment, which starts at the first sample's time."""
    table = b"".join(
        struct.pack(">4I", s.duration, len(s.data), _KEYFRAME if s.key else _DEPENDENT, s.delay)
        for s in content
    )
    # Fragments' sequence numbers need only increase. Deriving the number from the timestamp lets a
    # worker write it without knowing how many segments come before.
    sequence = 1 + content[0].time // max(content[0].duration, 1)
    run_flags = _HAS_OFFSET | _DURATIONS | _SIZES | _FLAGS | _DELAYS

    def header(data_offset: int) -> bytes:
        track = box(
            b"traf",
            box(b"tfhd", struct.pack(">II", _OFFSETS_FROM_MOOF, 1)),  # The 1 is the track's id.
            box(b"tfdt", struct.pack(">IQ", _VERSION_1, content[0].time)),
            box(b"trun", struct.pack(">III", run_flags, len(content), data_offset), table),
        )
        return box(b"moof", box(b"mfhd", struct.pack(">II", 0, sequence)), track)

    # The `moof` box holds the offset of the sample data that follows it, which depends on the box's
    # own length. So it is first built with an offset of 0, only to measure that length.
    return header(len(header(0)) + 8) + box(b"mdat", *(sample.data for sample in content))
