"""Read a video's crop, and whether its audio is ambisonic, from the MP4 or Matroska container.

ffprobe may not report either.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from reelq.packaging import mp4_index
from reelq.packaging.fmp4 import PICTURE_FIELDS
from reelq.packaging.mp4_index import Read
from reelq.planning.source import Margins

# An MP4 box or Matroska element: its type, and its content's start and end.
_Part = tuple[bytes, int, int]
_Lister = Callable[[Read, int, int], Iterator[_Part]]

# The most MP4 boxes or Matroska elements to read within one parent. If the file is in remote
# storage, each may cost an HTTP request.
_MOST_PARTS = 120
_SEGMENT, _SEEK_HEAD, _TRACKS, _CLUSTER = map(
    bytes.fromhex, ("18538067", "114d9b74", "1654ae6b", "1f43b675")
)
_SEEK_ID, _SEEK_PLACE, _TRACK, _VIDEO = map(bytes.fromhex, ("53ab", "53ac", "ae", "e0"))
# The ids of Matroska's PixelCrop elements, in the order left, top, right, bottom.
_CROPS = [bytes.fromhex(each) for each in ("54cc", "54bb", "54dd", "54aa")]


def margins(
    container: str, read: Read, size: int, index: int, picture: tuple[int, int]
) -> Margins | None:
    """The pixels that the container says to crop from each edge of the track with this index.

    `size` is the file's length in bytes, and `picture` is the uncropped frame's width and height.
    Returns None if the crop is absent or invalid.
    """
    found = None
    with suppress(StopIteration, IndexError, struct.error, ZeroDivisionError):
        if container == "mov":
            found = _clean_aperture(read, size, index, picture)
        elif container == "matroska":
            found = _pixel_crop(read, size, index)
    is_valid = found and any(found) and min(found) >= 0 and min(found.left_of(*picture)) >= 2
    return found if is_valid else None


def _inside(parts: _Lister, read: Read, span: tuple[int, int], *path: bytes) -> tuple[int, int]:
    for kind in path:
        span = next((start, end) for each, start, end in parts(read, *span) if each == kind)
    return span


def _boxes(read: Read, at: int, end: int) -> Iterator[_Part]:
    return islice(mp4_index.between(read, at, end), _MOST_PARTS)


def _description(read: Read, size: int, index: int) -> tuple[int, int]:
    """The start and end offsets of the first sample description (`stsd` entry) of an MP4 track."""
    movie = _boxes(read, *_inside(_boxes, read, (0, size), b"moov"))
    track = next(
        islice(((start, end) for kind, start, end in movie if kind == b"trak"), index, None)
    )
    start, end = _inside(_boxes, read, track, b"mdia", b"minf", b"stbl", b"stsd")
    return next(_boxes(read, start + 8, end))[1:]


def is_ambisonic(read: Read, size: int, index: int) -> bool:
    """Whether an MP4 audio track is ambisonic (360° sound), which an `SA3D` box declares.

    The box is in the track's sample description, after fields of varying length. So the
    description's bytes are searched for its name, not parsed.
    """
    with suppress(StopIteration, struct.error):
        start, end = _description(read, size, index)
        return b"SA3D" in read(start, min(end, start + 4096))
    return False


def _clean_aperture(read: Read, size: int, index: int, picture: tuple[int, int]) -> Margins:
    start, end = _description(read, size, index)
    start, _ = _inside(_boxes, read, (start + PICTURE_FIELDS, end), b"clap")
    # The `clap` box holds four fractions: the cropped area's width and height, and the horizontal
    # and vertical offset of its centre from the picture's centre.
    numbers = struct.unpack(">8i", read(start, start + 32))
    width, height, across, down = (a / b for a, b in zip(numbers[::2], numbers[1::2], strict=True))
    spare_x, spare_y = picture[0] - round(width), picture[1] - round(height)
    left, top = int(spare_x / 2 + across), int(spare_y / 2 + down)
    return Margins(left, top, spare_x - left, spare_y - top)


def _elements(read: Read, at: int, end: int) -> Iterator[_Part]:
    """Yield the Matroska (EBML) elements between two offsets.

    An element's id and size are variable-length integers. In each, the number of leading zero bits
    says how many more bytes follow the first byte.
    """
    for _ in range(_MOST_PARTS):
        if at >= end:
            return
        head = read(at, at + 12)
        id_length = 9 - head[0].bit_length()
        size_length = 9 - head[id_length].bit_length()
        size = int.from_bytes(head[id_length:][:size_length]) % 2 ** (7 * size_length)
        start = at + id_length + size_length
        at = min(start + size, end)
        yield head[:id_length], start, at


def _values(read: Read, start: int, end: int) -> dict[bytes, bytes]:
    return {kind: read(a, b) for kind, a, b in _elements(read, start, end) if 0 < b - a <= 8}


def _pixel_crop(read: Read, size: int, index: int) -> Margins:
    entries = _elements(read, *_tracks(read, *_inside(_elements, read, (0, size), _SEGMENT)))
    track = next(
        islice(((start, end) for kind, start, end in entries if kind == _TRACK), index, None)
    )
    values = _values(read, *_inside(_elements, read, track, _VIDEO))
    return Margins(*(int.from_bytes(values.get(kind, b"")) for kind in _CROPS))


def _tracks(read: Read, first: int, last: int) -> tuple[int, int]:
    """The byte range of Matroska's Tracks element, or (0, 0) if it is not found.

    A tool that adds a crop may move that element to the end of the file, so it is also looked up in
    the SeekHead, which is Matroska's index of top-level elements.
    """
    for kind, start, end in _elements(read, first, last):
        if kind == _TRACKS:
            return start, end
        if kind == _CLUSTER:
            break
        for _, *span in _elements(read, start, end) if kind == _SEEK_HEAD else ():
            if (entry := _values(read, *span)).get(_SEEK_ID) == _TRACKS:
                place = first + int.from_bytes(entry.get(_SEEK_PLACE, b""))
                return _inside(_elements, read, (place, last), _TRACKS)
    return 0, 0
