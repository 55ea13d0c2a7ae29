"""Choose which bytes of a remote MP4 file to read."""

import itertools
import struct
from collections.abc import Callable, Sequence

Range = tuple[int, int]
MOST_BOXES = 16
LONGEST_READ = 8 * 2**20
WORTH_A_REQUEST = 256 * 1024


def index_ranges(size: int, read: Callable[[int, int], bytes]) -> list[Range] | None:
    """All but the content of `mdat`. None if the index is spread through the file, or odd."""
    ranges: list[Range] = []
    at = 0
    while at + 16 <= size:
        length, kind, long_length = struct.unpack(">I4sQ", read(at, at + 16))
        length = {0: size - at, 1: long_length}.get(length, length)
        if length < 8 or kind == b"moof" or len(ranges) == MOST_BOXES:
            return None
        ranges.append((at, at + 16 if kind == b"mdat" else min(at + length, size)))
        at += length
    return ranges


def reads(packets: Sequence[Range], size: int) -> list[list[Range]]:
    """Group a track's packets into as few requests as leave a good part of the file unread."""
    gaps = [after[0] - before[1] for before, after in itertools.pairwise(packets)]
    skipped, total = set(), 0
    for number in sorted(range(len(gaps)), key=gaps.__getitem__, reverse=True):
        if gaps[number] <= 0 or (total >= size / 2 and gaps[number] < WORTH_A_REQUEST):
            break
        skipped.add(number + 1)
        total += gaps[number]
    groups: list[list[Range]] = []
    for number, packet in enumerate(packets):
        if not groups or number in skipped or packet[1] - groups[-1][0][0] > LONGEST_READ:
            groups.append([])
        groups[-1].append(packet)
    return groups
