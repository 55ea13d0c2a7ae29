"""Limits on how many videos and bytes an owner (a user or customer) may store.

An upload reserves its share of the quota before its bytes arrive.
"""

import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from pydantic import Field
from redis import RedisError

from reelq.base.errors import Forbidden
from reelq.base.record import Options, example
from reelq.durability import restore
from reelq.state import usage
from reelq.storage import layout, storage

# An upload that sends nothing for this long loses the room reserved for it in its owner's quota.
IDLE_SECONDS = 20 * 60


class Quota(Options):
    model_config = example(max_videos=100, max_stored_bytes=50 * 10**9)

    max_videos: int | None = Field(None, ge=0, le=10**12, description="Null means no limit.")
    max_stored_bytes: int | None = Field(None, ge=0, le=2**53, description="Null means no limit.")


def read(owner: str | None) -> Quota:
    data = owner and storage().read_if_there(layout.owner(owner, "quota"))
    return Quota.model_validate_json(data) if data else Quota()


def write(owner: str, quota: Quota) -> None:
    storage().write(layout.owner(owner, "quota"), quota.model_dump_json().encode())
    usage.note_owners([owner])


@dataclass
class Reservation:
    """Room reserved for one upload in its owner's quota, so concurrent uploads cannot overrun it.

    A `with` block releases the reservation on exit. If the video has no owner, or the owner has no
    quota, nothing is reserved.
    """

    owner: str | None
    name: str = field(default_factory=lambda: secrets.token_hex(8))
    is_new_video: bool = True
    # If the upload replaces a video's source, the bytes that the old source takes in storage.
    freed_bytes: int = 0
    # The owner's limits. If None, they are read from storage on first use.
    quota: Quota | None = None

    def hold(self, size: int, *, instead_of: "Reservation | None" = None) -> Self:
        """Reserve `size` bytes, or renew the reservation. Pass 0 if the size is not known yet."""
        self.quota = self.quota or read(self.owner)
        growth = size - self.freed_bytes
        if not self.owner or self.quota == Quota() or not (self.is_new_video or growth > 0):
            return self
        restore.require_restored()
        limits = self.quota.max_videos if self.is_new_video else None, self.quota.max_stored_bytes
        wanted, earlier = usage.Stored(int(self.is_new_video), growth), (instead_of or self).name
        match usage.reserve(
            self.owner, self.name, wanted, limits, seconds=IDLE_SECONDS, instead_of=earlier
        ):
            case "videos", used:
                problem = f"{used:,} of its {limits[0]:,} videos are used"
            case "bytes", used:
                problem = f"{used:,} of its {limits[1]:,} bytes are used"
                problem += f", and this needs at least {growth:,} more" if growth else ""
            case _:
                return self
        message = f"The owner's quota has no room: {problem}. Delete videos, or raise the quota."
        raise Forbidden("quota_exceeded", message)

    def release(self) -> None:
        if self.owner and self.quota != Quota():
            with suppress(RedisError):  # An unreleased reservation expires by itself.
                usage.release(self.owner, self.name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
