"""Storage in a folder."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from reelq.base.errors import NoSuchKey, StorageError
from reelq.storage import offload
from reelq.storage.base import DRAFT_SUFFIX, READ_BYTES, Storage


@contextmanager
def _as_storage_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = NoSuchKey if isinstance(error, FileNotFoundError) else StorageError
        raise kind(error.errno, error.strerror, error.filename) from None


def _sync(paths: Iterable[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _raise_unless_missing(error: OSError) -> None:
    """The error handler for `os.walk`: an unreadable folder must not pass for an empty one."""
    if not isinstance(error, FileNotFoundError):
        raise error


def _link(file: Path, link: Path) -> bool:
    """Make a hard link. Return False if hard links are unsupported or would cross file systems."""
    try:
        link.hardlink_to(file)
    except OSError as error:
        if error.errno not in (errno.EXDEV, errno.EPERM, errno.ENOTSUP):
            raise
        return False
    return True


def version_of(facts: os.stat_result) -> str:
    return f'"{facts.st_mtime_ns:x}-{facts.st_size:x}"'


class LocalStorage(Storage):
    block_bytes = 2**30

    def __init__(self, root: Path) -> None:
        self.root = root

    def _path(self, key: str) -> Path:
        if key.startswith("/") or ".." in key.split("/"):
            raise NoSuchKey(errno.ENOENT, "No such file", key)
        return self.root / key

    def _sync_folders(self, keys: Iterable[str]) -> None:
        _sync({self.root / parent for key in keys for parent in Path(key).parents})

    @contextmanager
    def _drafting(self, key: str) -> Iterator[Path]:
        """Yield a temporary path, which is synced and renamed to the key if the block succeeds."""
        target = self._path(key)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f"{target.name}.{secrets.token_hex(6)}{DRAFT_SUFFIX}")
        try:
            yield draft
            _sync([draft])
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        self._sync_folders([key])

    @offload.always
    @_as_storage_error()
    def put(self, files: Mapping[str, Path]) -> None:
        _sync(files.values())
        for key, file in files.items():
            self._path(key).parent.mkdir(parents=True, exist_ok=True)
            try:
                file.replace(self._path(key))
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                with self._drafting(key) as draft:
                    shutil.copyfile(file, draft)
        self._sync_folders(files)

    @offload.always
    @_as_storage_error()
    def put_growing(self, key: str, file: Path) -> bool:
        if self._path(key).exists():
            _sync([file])
            return True
        with self._drafting(key) as draft:
            if not (is_linked := _link(file, draft)):
                shutil.copyfile(file, draft)
        return is_linked

    @offload.always
    @_as_storage_error()
    def write(self, key: str, data: bytes) -> None:
        with self._drafting(key) as draft:
            draft.write_bytes(data)

    @offload.always
    @_as_storage_error()
    def write_many(self, files: Mapping[str, bytes]) -> None:
        drafts = {self._path(key + DRAFT_SUFFIX): key for key in files}
        for draft, key in drafts.items():
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(files[key])
        os.sync()
        for draft, key in drafts.items():
            draft.replace(self._path(key))
        os.sync()

    @offload.always
    @_as_storage_error()
    def copy(self, keys: Mapping[str, str]) -> None:
        for old, new in keys.items():
            self._path(new).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError, FileExistsError):
                if not _link(self._path(old), self._path(new)):
                    with self._drafting(new) as draft:
                        shutil.copyfile(self._path(old), draft)
        self._sync_folders(keys.values())

    @offload.always
    @_as_storage_error()
    def join(self, parts: Mapping[str, int], key: str) -> None:
        with self._drafting(key) as draft:
            if len(parts) == 1:
                [(part, size)] = parts.items()
                if self.size(part) == size and _link(self._path(part), draft):
                    return
            with draft.open("wb") as joined:
                for part, size in parts.items():
                    joined.writelines(self.stream(part, 0, size))

    def stream(
        self, key: str, start: int = 0, end: int | None = None, *, at_once: int = READ_BYTES
    ) -> Iterator[bytes]:
        with _as_storage_error(), self._path(key).open("rb") as file:
            file.seek(start)
            while data := file.read(at_once if end is None else min(at_once, end - file.tell())):
                yield data

    @_as_storage_error()
    def size_and_version(self, key: str) -> tuple[int, str]:
        facts = self._path(key).stat()
        return facts.st_size, version_of(facts)

    def keys(self, prefix: str) -> Iterator[str]:
        return offload.in_batches(self._walk(prefix))

    def _walk(self, prefix: str) -> Iterator[str]:
        outside = len(str(self.root)) + 1
        with _as_storage_error():
            for folder, _, names in os.walk(self._path(prefix), onerror=_raise_unless_missing):
                yield from (f"{folder}/{name}"[outside:] for name in names)

    @offload.always
    def sizes(self, prefix: str) -> dict[str, int]:
        found = {}
        for key in self._walk(prefix):
            with suppress(NoSuchKey):
                found[key] = self.size(key)
        return found

    def folders(self, prefix: str) -> Iterator[str]:
        with suppress(NoSuchKey), _as_storage_error(), os.scandir(self._path(prefix)) as entries:
            yield from (entry.name for entry in entries if entry.is_dir())

    @offload.always
    @_as_storage_error()
    def delete(self, *keys: str) -> None:
        paths = {key: self._path(key) for key in keys}
        for key, path in paths.items():
            if not key.endswith("/"):
                path.unlink(missing_ok=True)
                continue
            # Repeat, because a worker that is being stopped may add a file during the removal.
            for _ in range(3):
                shutil.rmtree(path, ignore_errors=True)
            if path.exists():  # Try once more, to raise the error that blocks the removal.
                shutil.rmtree(path)
        for parent in {path.parent for path in paths.values()}:
            with suppress(FileNotFoundError):
                _sync([parent])

    @contextmanager
    def readable(self, key: str) -> Iterator[str]:
        # Raise now if the file is missing. Otherwise ffmpeg would fail on it, and that would be
        # reported as a broken video instead of a storage error.
        self.size(key)
        yield str(self._path(key))

    def locate(self, key: str, left: int | None = None, download_as: str | None = None) -> Path:
        return self._path(key)

    @_as_storage_error()
    def free_bytes(self) -> float:
        self.root.mkdir(parents=True, exist_ok=True)
        return shutil.disk_usage(self.root).free
