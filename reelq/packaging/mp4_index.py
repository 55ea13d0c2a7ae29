"""Choose which bytes of a remote MP4 file to read."""

import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reelq.planning.arrays import ascending

# A byte range in a file: its start offset (inclusive) and its end offset (exclusive).
Range = tuple[int, int]
# The most top-level boxes to read in a remote MP4 file, as each costs an HTTP request.
MOST_BOXES = 16
LONGEST_READ = 8 * 2**20
# A gap between two wanted byte ranges is worth skipping with a new HTTP request if it has at least
# this many bytes. A smaller gap is cheaper to download and discard.
WORTH_A_REQUEST = 256 * 1024


Read = Callable[[int, int], bytes]  # Returns the bytes from a start offset up to an end offset.


class Box(NamedTuple):
    kind: bytes
    start: int  # Where the box's content starts.
    # The offset just after the box. If the box's stated length is malformed, this is below `start`.
    end: int


def between(read: Read, at: int, end: int) -> Iterator[Box]:
    """Yield the boxes between two offsets. Each box costs one read."""
    while at + 8 <= end:
        length, kind, long_length = struct.unpack(">I4sQ", read(at, at + 16).ljust(16, b"\0"))
        start = at + (16 if length == 1 else 8)
        # A length of 0 means "to the end", and 1 means that a 64-bit length follows.
        at += {0: end - at, 1: long_length}.get(length, length)
        yield Box(kind, start, at)
        at = max(at, start)


@dataclass(frozen=True)
class Ranges:
    """A list of byte ranges in ascending order.

    The starts and ends are kept in two arrays, because millions of tuples would take far more
    memory.
    """

    starts: Sequence[int]
    ends: Sequence[int]

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[Range]:
        return zip(self.starts, self.ends, strict=True)

    def __getitem__(self, number: int) -> Range:
        return self.starts[number], self.ends[number]

    def part(self, first: int, end: int) -> "Ranges":
        return Ranges(self.starts[first:end], self.ends[first:end])

    def gaps(self) -> Iterator[int]:
        """The number of bytes between each range and the next."""
        return (after[0] - before[1] for before, after in itertools.pairwise(self))


def index_ranges(size: int, read: Read) -> list[Range] | None:
    """The byte ranges of an MP4 file that hold its headers and index: all but `mdat`'s content.

    Return None if the file is fragmented, as its index is then spread all through it, or if its
    boxes are malformed or too many.
    """
    ranges: list[Range] = []
    at = 0
    for kind, start, end in between(read, 0, size):
        if end < start or kind == b"moof" or len(ranges) == MOST_BOXES:
            return None
        ranges.append((at, min(at + 16 if kind == b"mdat" else end, size)))
        at = end
    return ranges


def reads(packets: Ranges, size: int) -> Iterator[Ranges]:
    """Group the byte ranges of wanted packets, so that each group is fetched by one range request.

    A request covers its group from the first packet to the last, with the gaps between them. `size`
    is the size of the whole file.
    """
    shortest, ties = _gaps_to_skip(packets, size)
    first = 0
    for number, gap in enumerate(packets.gaps(), start=1):
        is_skipped = gap > shortest
        if gap == shortest and ties:
            is_skipped, ties = True, ties - 1
        if is_skipped or packets.ends[number] - packets.starts[first] > LONGEST_READ:
            yield packets.part(first, number)
            first = number
    if packets:
        yield packets.part(first, len(packets))


def _gaps_to_skip(packets: Ranges, size: int) -> tuple[int, int]:
    """Choose which gaps between the wanted packets of a remote file not to download.

    Return `(shortest, ties)`: skip every gap of more than `shortest` bytes, and also `ties` gaps of
    exactly that length. Each skip costs a new request, so the longest gaps are chosen first. Gaps
    shorter than `WORTH_A_REQUEST` are chosen only until the skipped bytes reach half of `size`, the
    file's length.
    """
    shortest, ties, unread = size, 0, 0
    for negated in ascending("q", (-gap for gap in packets.gaps() if gap > 0)):
        gap = -negated
        if unread >= size / 2 and gap < WORTH_A_REQUEST:
            break
        ties = ties + 1 if gap == shortest else 1
        shortest = gap
        unread += gap
    return shortest, ties
