"""Save space by storing a downloadable MP4 without the media that its HLS segments already hold.

The stored file has only the bytes that no segment holds, which are mostly the MP4's index. After
them comes a "pattern": a table of the pieces from which the MP4 is put together again, byte for
byte, when it is downloaded. The pattern holds:

    the number of pieces      8 bytes
    for each piece            its end offset in the MP4, its track, the number of the file that
                              holds it, and its offset in that file
    the files' paths          one on each line. File 0 is the stored file, and the rest are segments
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
    # The number of the MP4 track that these bytes belong to, counting from 1. Bytes that no HLS
    # segment holds, such as the MP4's index, are stored in a separate file. For those, `track` is 0
    # and `path` is empty.
    track: int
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
    """One track's init segment and HLS segments, concatenated into the single MP4 `file`.

    `segments` gives the path and size in bytes of each of those HLS segments, in order.
    """

    file: Mp4
    segments: Sequence[tuple[str, int]]


class Apart(NamedTuple):
    # The length in bytes of the MP4's header: everything before the first sample. The file that
    # `take_apart` writes starts with that header.
    head: int
    pattern: bytes  # The table that says where each byte range of the MP4 is stored.


def take_apart(whole: Mp4, tracks: Sequence[JoinedTrack], stored: BinaryIO) -> Apart:
    """Write to `stored` only those bytes of the MP4 file `whole` that no HLS segment holds.

    Return the header's length and the "pattern": the table that says where to find each piece of
    `whole` again. `tracks[0]` holds the HLS segments of the first track of `whole`, and so on. Any
    further tracks of `whole` are written to `stored` in full.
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
    """Split an MP4 file into byte ranges that each hold consecutive samples of a single track.

    Yield (track, start, end) for each. Tracks count from 1, and 0 marks bytes that are not samples.
    """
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
        for table in whole.boxes(kind, box):
            # Skip the table's first 8 bytes, which hold its version, flags and entry count.
            entries = struct.iter_unpack(number_format, whole.read(table.start + 8, table.end))
            yield from (offset for (offset,) in entries)


class _Samples:
    """A cursor over the media bytes in one track's segments.

    It advances in the order in which the muxer copied those bytes into the downloadable MP4.
    """

    def __init__(self, number: int, track: JoinedTrack) -> None:
        self.number, self.read = number, track.file.read
        found = zip(track.file.boxes(b"mdat"), track.segments, strict=True)
        # `track.file` is the segments concatenated, and each segment ends with its `mdat` box. So
        # `size - box.end` converts an offset in that file to an offset in the segment's own file.
        self.segments = ((box, path, size - box.end) for box, (path, size) in found)
        self.path, self.shift, self.at, self.end = "", 0, 0, 0

    def take(self, data: bytes) -> list[Piece] | None:
        """Advance by `len(data)` bytes, and return where the segment files hold those bytes.

        Return None if the segments' bytes differ from `data`, or run out.
        """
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
        """Yield where to read each piece of the bytes `start` to `end` of the downloadable MP4.

        That file is not stored in one piece: its media is read from the HLS segments.
        """
        number = bisect.bisect_right(range(self.count), start, key=lambda n: self._row(n)[0])
        begins = self._row(number - 1)[0] if number else 0
        while start < end:
            ends, track, source, place = self._row(number)
            yield Piece(track, self.paths[source], place + start - begins, min(ends, end) - start)
            number, begins, start = number + 1, ends, ends
