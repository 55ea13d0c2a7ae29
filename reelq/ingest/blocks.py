"""Write an upload to storage as it arrives, so that an interruption loses few bytes.

The upload is stored as a series of files, called blocks, each with the next range of its bytes.
"""

import io
import secrets
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from reelq.ingest import intake
from reelq.storage import offload, storage
from reelq.workflow.version import Block

# Free space is checked again after this many bytes, as other uploads may be filling the disk too.
_ROOM_CHECK_BYTES = 4 * 2**20


def receive(
    content: Iterable[bytes],
    prefix: str,
    folder: Path,
    on_stored: Callable[[Block], object],
    every: float,
) -> None:
    """Write an upload's incoming bytes to storage, as a series of files (blocks) under `prefix`.

    `every` is the interval in seconds at which received bytes are flushed, even while the sender is
    silent. `on_stored` is called after each flush. In local storage a block can be appended to, so
    `on_stored` may get the same block key again, with a larger size.
    """
    spool, over = _Spool(prefix, folder / "block", on_stored), threading.Event()
    failures: list[Exception] = []

    def store_from_time_to_time() -> None:
        try:
            while not over.wait(every):
                spool.store()
        except Exception as error:
            failures.append(error)

    timer = threading.Thread(target=store_from_time_to_time, daemon=True)
    timer.start()
    try:
        for data in content:
            if failures:
                break
            spool.append(data)
        over.set()
        timer.join()
        if failures:
            raise failures[0]
        spool.store()
    finally:
        over.set()
        spool.close()


class _Spool:
    """Buffers an upload's bytes on local disk, and flushes them to storage as files (blocks).

    Two threads share this object: one receives the upload, and the other flushes on a timer.
    """

    def __init__(self, prefix: str, path: Path, on_stored: Callable[[Block], object]) -> None:
        self.prefix, self.path, self.on_stored = prefix, path, on_stored
        self.lock = threading.RLock()
        self.unchecked = _ROOM_CHECK_BYTES
        self._begin_block()

    def _begin_block(self) -> None:
        self.key = f"{self.prefix}block-{secrets.token_hex(6)}"
        file = offload.File(self.path, "wb")
        self.file = io.BufferedWriter(file, file.claim_buffer())
        self.stored = 0

    def append(self, data: bytes) -> None:
        with self.lock:
            if self.unchecked >= _ROOM_CHECK_BYTES:
                intake.require_room(0)
                self.unchecked = 0
            self.unchecked += self.file.write(data)
            if self.file.tell() - self.stored >= storage().block_bytes:
                self.store()

    def store(self) -> None:
        with self.lock:
            if self.file.closed or self.file.tell() == self.stored:
                return
            self.file.flush()
            self.stored = self.file.tell()
            may_grow = storage().put_growing(self.key, self.path)
            self.on_stored(Block(key=self.key, size=self.stored))
            if not may_grow:
                self.file.close()
                self._begin_block()

    def close(self) -> None:
        with self.lock:
            self.file.close()
