"""Store an MP4 file without its samples, which the segments of its HLS hold already.

What is stored is the file's own bytes, which are mostly its index, and after them a pattern. The
pattern lists the pieces from which the file is stitched together again, byte for byte:

    the number of pieces      8 bytes
    for each piece            its end in the file, its track, its source, and its place there
    the segments' paths       a line each. Source 0 is the stored file, and the segments follow
"""

import bisect
import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, NamedTuple

from reelq.packaging import mp4_index
from reelq.packaging.mp4_index import Box, Read

_COUNT, _PIECE = struct.Struct(">Q"), struct.Struct(">QBIQ")
_OFFSET_FORMATS = {b"stco": ">I", b"co64": ">Q"}


class Piece(NamedTuple):
    track: int  # Counts from 1. A piece of the stored file itself has track 0, and no path.
    path: str
    start: int
    size: int


class Mp4(NamedTuple):
    read: Read
    size: int

    def boxes(self, kind: bytes, within: Box | None = None) -> Iterator[Box]:
        start, end = (within.start, within.end) if within else (0, self.size)
        return (box for box in mp4_index.between(self.read, start, end) if box.kind == kind)


class JoinedTrack(NamedTuple):
    """A track's init segment and segments in one file, and each segment's path and size."""

    file: Mp4
    segments: Sequence[tuple[str, int]]


class Apart(NamedTuple):
    head: int  # The length of the MP4 header, in bytes. The stored file starts with it.
    pattern: bytes


def take_apart(whole: Mp4, tracks: Sequence[JoinedTrack], stored: BinaryIO) -> Apart:
    """Write to `stored` the bytes of `whole` that no segment holds, and return the pattern.

    `tracks` must be the first tracks of `whole`, in the same order.
    """
    samples = {number: _Samples(number, track) for number, track in enumerate(tracks, 1)}
    runs, sources, rows, at = list(_runs(whole)), {"": 0}, [], 0
    for track, start, end in runs:
        data = whole.read(start, end)
        pieces = samples[track].take(data) if track in samples else None
        for piece in pieces or [Piece(0, "", stored.tell(), stored.write(data))]:
            at, source = at + piece.size, sources.setdefault(piece.path, len(sources))
            rows.append(_PIECE.pack(at, piece.track, source, piece.start))
    pattern = _COUNT.pack(len(rows)) + b"".join(rows) + "\n".join(sources).encode()
    return Apart(head=runs[0][2], pattern=pattern)


def _runs(whole: Mp4) -> Iterator[tuple[int, int, int]]:
    """Yield (track, start, end) for each run of one track's samples. Other bytes are track 0."""
    [movie], [data] = whole.boxes(b"moov"), whole.boxes(b"mdat")
    starts = {0: 0, data.end: 0}
    for number, track in enumerate(whole.boxes(b"trak", movie), 1):
        starts |= dict.fromkeys(_run_starts(whole, track), number)
    for start, end in itertools.pairwise(sorted({*starts, whole.size})):
        yield starts[start], start, end


def _run_starts(whole: Mp4, box: Box) -> Iterable[int]:
    for kind in (b"mdia", b"minf", b"stbl"):
        [box] = whole.boxes(kind, box)
    for kind, number_format in _OFFSET_FORMATS.items():
        for table in whole.boxes(kind, box):  # The table starts with a version and a count.
            entries = struct.iter_unpack(number_format, whole.read(table.start + 8, table.end))
            yield from (offset for (offset,) in entries)


class _Samples:
    """Goes through a track's samples in order, as the muxer did."""

    def __init__(self, number: int, track: JoinedTrack) -> None:
        self.number, self.read = number, track.file.read
        found = zip(track.file.boxes(b"mdat"), track.segments, strict=True)
        # A segment ends with its samples, which tells how far it is shifted in the joined file.
        self.segments = ((box, path, size - box.end) for box, (path, size) in found)
        self.path, self.shift, self.at, self.end = "", 0, 0, 0

    def take(self, data: bytes) -> list[Piece] | None:
        """Locate the track's next samples in its segments. None if they differ from `data`."""
        pieces, held, left = [], [], len(data)
        while left:
            if self.at == self.end:
                if not (following := next(self.segments, None)):
                    return None
                (_, self.at, self.end), self.path, self.shift = following
            size = min(left, self.end - self.at)
            pieces.append(Piece(self.number, self.path, self.at + self.shift, size))
            held.append(self.read(self.at, self.at + size))
            self.at, left = self.at + size, left - size
        return pieces if b"".join(held) == data else None


class Pattern:
    def __init__(self, data: bytes) -> None:
        (self.count,) = _COUNT.unpack_from(data)
        self.data = data
        self.paths = data[_COUNT.size + self.count * _PIECE.size :].decode().split("\n")

    def _row(self, number: int) -> tuple[int, ...]:
        return _PIECE.unpack_from(self.data, _COUNT.size + number * _PIECE.size)

    def pieces(self, start: int, end: int) -> Iterator[Piece]:
        """Yield the pieces that make up this byte range of the stitched file."""
        number = bisect.bisect_right(range(self.count), start, key=lambda n: self._row(n)[0])
        begins = self._row(number - 1)[0] if number else 0
        while start < end:
            ends, track, source, place = self._row(number)
            yield Piece(track, self.paths[source], place + start - begins, min(ends, end) - start)
            number, begins, start = number + 1, ends, ends
