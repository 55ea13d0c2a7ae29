"""Read a download that is not stored whole, by stitching it together from segments."""

import errno
from collections.abc import Iterator

from cachetools import LRUCache, cached

from reelq.base.errors import StorageError
from reelq.packaging.stitching import Pattern
from reelq.storage import storage
from reelq.workflow.output import File

_BLOCK_BYTES = 2**16  # A paused download holds one block in memory for each track.
_CACHED_BYTES = 16 * 2**20  # A stitching pattern takes 0.4 MB per hour of video.


def read(prefix: str, file: File, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """Yield bytes `start` to `end` of a stitched download. `prefix` is the video's media folder."""
    assert file.stitches
    stored, end = prefix + file.stored_path, file.size if end is None else end
    if start < (head := min(file.stitches.head, end)):  # The MP4 header needs no pattern.
        yield from _Reader(stored, start).take(head - start)
    if (start := max(start, head)) == end:
        return
    # A track's pieces follow each other in its segments, so each segment takes one request.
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
    """Stream a stored file from offset `at`, reconnecting if the stream breaks after progress.

    S3 drops the connection while a client pauses its download. Callers never read past the end, so
    reaching the end is an error.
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
