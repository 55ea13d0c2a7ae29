"""Walk the boxes of an MP4 file that is too large, or too far away, to be held in memory."""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

Read = Callable[[int, int], bytes]  # The bytes from one place up to another.


class Box(NamedTuple):
    kind: bytes
    start: int  # Of its content.
    end: int  # If its stated length is malformed, this comes before `start`.


def between(read: Read, at: int, end: int) -> Iterator[Box]:
    """Each costs one read."""
    while at + 8 <= end:
        length, kind, long_length = struct.unpack(">I4sQ", read(at, at + 16).ljust(16, b"\0"))
        start = at + (16 if length == 1 else 8)
        # A length of 0 means "to the end", and 1 means that a 64-bit length follows.
        at += {0: end - at, 1: long_length}.get(length, length)
        yield Box(kind, start, at)
        at = max(at, start)
