"""Read a video's downloadable MP4 by assembling (stitching) it from the HLS segments.

The two share their media bytes, so storage keeps only the rest of the MP4, and a table (the
pattern) that says where each byte range comes from.
"""

import errno
from collections.abc import Iterator

from cachetools import LRUCache, cached

from reelq.base.errors import StorageError
from reelq.packaging.stitching import Pattern
from reelq.storage import storage
from reelq.workflow.output import File

# How many bytes are read from storage at a time. While a client pauses its download, this much
# stays in memory for each audio or video track.
_BLOCK_BYTES = 2**16
# The size in bytes of the in-memory cache of patterns. A pattern is the table that maps a
# downloadable MP4's byte ranges to stored segments, and takes 0.4 MB per hour of video.
_CACHED_BYTES = 16 * 2**20


def read(prefix: str, file: File, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """Yield bytes `start` to `end` of a downloadable MP4 that is assembled from HLS segments.

    `prefix` is the video's media folder in storage.
    """
    assert file.stitches
    stored, end = prefix + file.stored_path, file.size if end is None else end
    # The MP4's header is stored in one piece, so read it directly. Only the later bytes need the
    # table (the pattern) that maps the MP4's byte ranges to segments.
    if start < (head := min(file.stitches.head, end)):
        yield from _Reader(stored, start).take(head - start)
    if (start := max(start, head)) == end:
        return
    # Keep one open reader for each audio or video track. The MP4 uses a track's bytes in the order
    # in which its segments hold them, so each segment takes only one request to storage.
    readers: dict[int, _Reader] = {}
    for piece in _pattern(stored, file.stitches.pattern_at).pieces(start, end):
        key = prefix + piece.path if piece.path else stored
        reader = readers.get(piece.track)
        if not reader or (reader.key, reader.at) != (key, piece.start):
            reader = readers[piece.track] = _Reader(key, piece.start)
        yield from reader.take(piece.size)


@cached(LRUCache(_CACHED_BYTES, getsizeof=lambda pattern: len(pattern.data)))
def _pattern(key: str, start: int) -> Pattern:
    return Pattern(storage().read(key, start))


class _Reader:
    """Reads a stored file sequentially from a byte offset."""

    def __init__(self, key: str, at: int) -> None:
        self.key, self.at = key, at
        self._blocks, self._held = _blocks_from(key, at), b""

    def take(self, size: int) -> Iterator[bytes]:
        while size:
            block = self._held or next(self._blocks)
            block, self._held = block[:size], block[size:]
            self.at, size = self.at + len(block), size - len(block)
            yield block


def _blocks_from(key: str, at: int) -> Iterator[bytes]:
    """Stream a stored file from offset `at`, reconnecting if the stream breaks after some bytes.

    Reconnecting is needed because S3 drops our idle connection while a client pauses its download.
    Callers stop reading once they have the bytes that they expect. So reaching the end of the file
    means that the file is too short, and raises `StorageError`.
    """
    while True:
        began = at
        try:
            for block in storage().stream(key, at, at_once=_BLOCK_BYTES):
                at += len(block)
                yield block
        except StorageError:
            if at == began:
                raise
        else:
            raise StorageError(errno.EIO, "A stored file is shorter than it was")
