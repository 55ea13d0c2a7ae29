"""A version of a video: a source, a trim, and an output for each profile."""

from enum import StrEnum
from typing import Any

from pydantic import Field

from reelq.base.record import Record
from reelq.planning.trim import WHOLE, Trim
from reelq.workflow.output import Output
from reelq.workflow.task import Workflow


class Block(Record):
    """A stored part of a source that is still arriving. Only the first `size` bytes count."""

    key: str
    size: int


class Parent(Record):
    """The video that a clip was cut from. The clip's source keeps the clock of that one's."""

    video: str
    source: str
    span: Trim  # All that the clip may ever show.
    zero: float | None = None  # Of an excerpt, the timestamp at which the whole would start.


class Source(Workflow):
    """The file that outputs are made from. Its one step downloads it, or joins its blocks."""

    pipeline: str = "fetch"
    key: str | None = None  # In storage. None until the whole file is there, and once it expires.
    size: int = 0
    expired: bool = False
    url: str | None = None  # It may hold credentials, so it is never shown as it is.
    version: str | None = None  # The ETag or date that `blocks` were fetched under.
    blocks: tuple[Block, ...] = ()
    upload: str | None = None  # The resumable upload that it came from.
    cancels_in_mono: bool = False  # A check has heard so, and plans must look at its polarity.
    parent: Parent | None = None
    max_seconds: float | None = None  # The limit of the ticket that it was uploaded with.
    facts: dict[str, Any] = Field(default_factory=dict)

    @property
    def stored_bytes(self) -> int:
        return self.size if self.key else sum(block.size for block in self.blocks)

    @property
    def is_awaited(self) -> bool:
        return not (self.key or self.expired)

    @property
    def awaits_download(self) -> bool:
        return self.is_awaited and self.url is not None


class Need(StrEnum):
    """How an output bears on its video's state."""

    REQUIRED = "required"  # The video waits for it, and fails or is cancelled with it.
    ADDED = "added"  # The video waits for it, and is finished however it ends.
    OPTIONAL = "optional"  # The video does not wait for it.


class Version(Record):
    """It names its source and outputs by id, so two versions can share them."""

    source: str
    trim: Trim = WHOLE
    outputs: dict[str, str]  # By profile name.
    plain: str  # The profile whose files have plain names. It may have been dropped since.
    added: tuple[str, ...] = ()  # The profiles that were added after the version was described.
    waits_for: tuple[str, ...] = ()  # The outputs to be checked before this version goes live.
    aliases: dict[str, str] = Field(default_factory=dict)  # Other ids in URLs, and their outputs.

    def has(self, workflow: Workflow) -> bool:
        return workflow.id == self.source or workflow.id in self.outputs.values()

    def need_of(self, output: Output) -> Need:
        if output.recipe.optional:
            return Need.OPTIONAL
        return Need.ADDED if output.name in self.added else Need.REQUIRED

    def public_name(self, profile: str, name: str) -> str:
        """The first profile's files have plain names; the others' start with their profile's."""
        return name if profile == self.plain else f"{profile}.{name}"
