"""The interface that local storage and S3 storage both implement."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from reelq.base.errors import NoSuchKey

READ_BYTES = 2**20
FOR_EVER = "public, max-age=31536000, immutable"  # As a `Cache-Control` header.
# The suffix of a temporary file that is still being written, or whose writer was killed.
DRAFT_SUFFIX = ".part"


class Storage(Protocol):
    """A file store. Keys are paths with slashes, and a prefix ends in a slash.

    A stored file appears whole or not at all, and survives a power cut once the method that wrote
    it has returned. Failures raise `StorageError`.
    """

    # The most bytes of an incoming video file to gather on local disk before storing them.
    block_bytes: int

    def put(self, files: Mapping[str, Path]) -> None:
        """Store local files under their keys. This may move the files, so do not reuse them."""

    def write(self, key: str, data: bytes) -> None: ...

    def write_many(self, files: Mapping[str, bytes]) -> None:
        """Write many small files. Local storage syncs the disk per batch, not per file."""

    def copy(self, keys: Mapping[str, str]) -> None:
        """Copy files, given as a map from old key to new key. A missing file is not an error."""

    def put_growing(self, key: str, file: Path) -> bool:
        """Store a local file that is still being appended to.

        Returns True if the stored file is a hard link to the local one. It then grows with the
        local file, and calling this again flushes the new bytes to disk. Returns False if a copy
        was stored, in which case later bytes must be stored under another key.
        """

    def join(self, parts: Mapping[str, int], key: str) -> None:
        """Concatenate stored files, and store the result as `key`.

        `parts` maps each file's key, in order, to the number of bytes to take from its start.
        """

    def stream(
        self, key: str, start: int = 0, end: int | None = None, *, at_once: int = READ_BYTES
    ) -> Iterator[bytes]: ...

    def size_and_version(self, key: str) -> tuple[int, str]:
        """The file's size in bytes, and its version as an HTTP entity tag."""

    def keys(self, prefix: str) -> Iterator[str]:
        """Every key under the prefix, at any depth."""

    def sizes(self, prefix: str) -> dict[str, int]:
        """Map the key of every file under the prefix to the file's size in bytes."""

    def folders(self, prefix: str) -> Iterator[str]:
        """The names of the folders directly under the prefix."""

    def delete(self, *keys: str) -> None:
        """Remove files. A missing file is not an error.

        A key that ends in a slash is a prefix, and everything under it is removed.
        """

    def readable(self, key: str) -> AbstractContextManager[str]:
        """A path or loopback URL at which ffmpeg can read and seek in the file."""

    def locate(
        self, key: str, left: int | None = None, download_as: str | None = None
    ) -> Path | str:
        """Where to serve a stored file from: a local path, or a URL to redirect the client to.

        If `left` is given, the URL works for at most that many seconds.
        """

    def has_short_lived_urls(self) -> bool:
        """Whether a URL from `locate` may stop working within minutes."""
        return False

    def free_bytes(self) -> float: ...

    def size(self, key: str) -> int:
        return self.size_and_version(key)[0]

    def read(self, key: str, start: int = 0, end: int | None = None) -> bytes:
        return b"".join(self.stream(key, start, end))

    def read_if_there(self, key: str) -> bytes | None:
        try:
            return self.read(key)
        except NoSuchKey:
            return None
