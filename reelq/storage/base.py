"""The interface that both kinds of storage keep."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from reelq.base.errors import NoSuchKey

READ_BYTES = 2**20
FOR_EVER = "public, max-age=31536000, immutable"  # As a `Cache-Control` header.
DRAFT_SUFFIX = ".part"  # Ends the key of a file that is being written, or whose writer was killed.


class Storage(Protocol):
    """Keys are paths with slashes; a prefix ends in one. Failures are `StorageError`.

    A file appears whole or not at all, and survives a power cut once the call has returned.
    """

    block_bytes: int  # The most of an arriving source that is gathered before it is stored.

    def put(self, files: Mapping[str, Path]) -> None:
        """Store local files, which may be moved away."""

    def write(self, key: str, data: bytes) -> None: ...

    def write_many(self, files: Mapping[str, bytes]) -> None:
        """For thousands of small files, which one by one would each wait for the disk."""

    def copy(self, keys: Mapping[str, str]) -> None:
        """Give each file the second key too. One that is no longer there is no error."""

    def put_growing(self, key: str, file: Path) -> bool:
        """Store a file that is still being appended to.

        True means that the key now names that very file: it may grow, and each further call makes
        what was added safe. After False, what follows must go under another key.
        """

    def join(self, parts: Mapping[str, int], key: str) -> None:
        """Store so many bytes from the start of each part, one after another, as a new file."""

    def stream(
        self, key: str, start: int = 0, end: int | None = None, *, at_once: int = READ_BYTES
    ) -> Iterator[bytes]: ...

    def size_and_version(self, key: str) -> tuple[int, str]:
        """The version is an HTTP entity tag."""

    def keys(self, prefix: str) -> Iterator[str]:
        """Every key under the prefix, at any depth."""

    def sizes(self, prefix: str) -> dict[str, int]:
        """The size of every file under the prefix, by its key."""

    def folders(self, prefix: str) -> Iterator[str]:
        """The names directly under the prefix."""

    def delete(self, *keys: str) -> None:
        """Remove files, and all under each prefix. What is not there is no error."""

    def readable(self, key: str) -> AbstractContextManager[str]:
        """A path or loopback URL at which ffmpeg can read and seek in the file."""

    def locate(
        self, key: str, left: int | None = None, download_as: str | None = None
    ) -> Path | str:
        """A path to send, or a URL to redirect a GET to that works for `left` seconds at most."""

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
