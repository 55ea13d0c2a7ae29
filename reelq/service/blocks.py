"""Store a source in blocks as it arrives, so that an interruption loses little of it."""

import secrets
from collections.abc import Iterator
from pathlib import Path

from reelq.service import intake
from reelq.storage import layout, storage
from reelq.workflow.video import Block

_ROOM_CHECK_BYTES = 64 * 2**20


def receive(video_id: str, content: Iterator[bytes], folder: Path) -> Iterator[Block]:
    """Yield each block once it is stored. A stream that breaks should simply end."""
    spool = folder / "block"
    while size := _fill(spool, content):
        key = f"{layout.home(video_id)}upload/block-{secrets.token_hex(6)}"
        storage().put({key: spool})
        yield Block(key=key, size=size)


def _fill(spool: Path, content: Iterator[bytes]) -> int:
    limit = storage().block_bytes
    with spool.open("wb") as file:
        for data in content:
            file.write(data)
            if file.tell() >= limit:
                break
            if file.tell() % _ROOM_CHECK_BYTES < len(data):
                intake.require_room(0)
        return file.tell()
