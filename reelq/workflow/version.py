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
    """The video that a clip was cut from. The clip's source keeps the parent source's clock."""

    video: str
    source: str
    span: Trim  # All that the clip may ever show.
    # For an excerpt: the timestamp at which the whole source would start.
    zero: float | None = None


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
    # A check found that the channels cancel in mono, so plans must look for an inverted channel.
    cancels_in_mono: bool = False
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
    ADDED = "added"  # The video waits for it, but finishes even if the output fails.
    OPTIONAL = "optional"  # The video does not wait for it.


class Version(Record):
    """A source, a trim and outputs. It refers to them by id, so two versions can share them."""

    source: str
    trim: Trim = WHOLE
    outputs: dict[str, str]  # By profile name.
    plain: str  # The profile whose file names have no prefix. It may have been dropped since.
    added: tuple[str, ...] = ()  # The profiles that were added after the version was created.
    waits_for: tuple[str, ...] = ()  # The outputs to be checked before this version goes live.
    # Maps the ids in URLs from before format 3 to output ids.
    aliases: dict[str, str] = Field(default_factory=dict)

    def has(self, workflow: Workflow) -> bool:
        return workflow.id == self.source or workflow.id in self.outputs.values()

    def need_of(self, output: Output) -> Need:
        if output.recipe.optional:
            return Need.OPTIONAL
        return Need.ADDED if output.name in self.added else Need.REQUIRED

    def public_name(self, profile: str, name: str) -> str:
        """A file's name in URLs, which starts with its profile's name except for `plain`."""
        return name if profile == self.plain else f"{profile}.{name}"
