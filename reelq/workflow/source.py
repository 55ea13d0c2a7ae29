"""The file that a video is made from."""

from typing import Any

from pydantic import Field

from reelq.base.record import Record


class Block(Record):
    """A stored part of a source that is still arriving. Only the first `size` bytes count."""

    key: str
    size: int


class Source(Record):
    key: str | None = None  # In storage. None until the whole file is there, and once it expires.
    size: int = 0
    expired: bool = False
    url: str | None = None  # It may hold credentials, so it is never shown as it is.
    version: str | None = None  # The ETag or date that `blocks` were fetched under.
    blocks: tuple[Block, ...] = ()
    upload: str | None = None  # The resumable upload that it came from.
    facts: dict[str, Any] = Field(default_factory=dict)
