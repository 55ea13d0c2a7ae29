"""A version of a video: a source, a trim, and an output for each profile."""

from enum import StrEnum
from typing import Any

from pydantic import Field

from reelq.base.record import Record
from reelq.planning.trim import WHOLE, Trim
from reelq.workflow.output import Output
from reelq.workflow.task import Workflow


class Block(Record):
    """One piece of a source file that is still being uploaded or downloaded.

    `key` is the piece's key in storage. Only the first `size` bytes stored there belong to the
    source.
    """

    key: str
    size: int


class Parent(Record):
    """The video that a clip was cut from. The clip's times refer to that video's source file."""

    video: str
    source: str
    # The range of the parent's source that the clip covers. No later trim can go beyond it.
    span: Trim
    # The number of seconds to subtract from a timestamp in the clip's source file to get the time
    # in the parent's source file. None unless the clip's source file is an excerpt of the parent's.
    zero: float | None = None


class Source(Workflow):
    """The original file that outputs are made from, and the work of getting it into storage.

    That work is one step, which downloads the file from `url` or joins its stored pieces
    (`blocks`).
    """

    pipeline: str = "fetch"
    # The file's key in storage. None until all of the file is there, and again once it has expired.
    key: str | None = None
    size: int = 0
    expired: bool = False
    # Where to download the file from. The URL may hold credentials, so redact it before showing it.
    url: str | None = None
    # The ETag or modification date that the remote file had when its stored pieces (`blocks`) were
    # downloaded. It shows whether the file has changed before the download resumes.
    version: str | None = None
    blocks: tuple[Block, ...] = ()
    upload: str | None = None  # The id of the resumable (tus) upload that the file came from.
    # True if a check found that the audio channels cancel out when mixed to mono. Later encodes of
    # this source must then look for a channel with inverted polarity.
    cancels_in_mono: bool = False
    parent: Parent | None = None
    # The longest duration allowed by the upload ticket (a permit to upload) that the file came
    # with.
    max_seconds: float | None = None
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
    """Whether a video waits for an output before it is finished, and whether it fails with it."""

    REQUIRED = "required"  # The video waits for it, and fails or is cancelled with it.
    ADDED = "added"  # The video waits for it, but finishes even if the output fails.
    OPTIONAL = "optional"  # The video does not wait for it.


class Version(Record):
    """One version of a video: a source file, a trim, and an output for each profile.

    It holds only the ids of the source and outputs, so two versions can share them.
    """

    source: str
    trim: Trim = WHOLE
    outputs: dict[str, str]  # Maps each profile's name to its output's id.
    # The name of the profile whose files have no `<profile>.` prefix in URLs. That profile may have
    # been removed since.
    plain: str
    added: tuple[str, ...] = ()  # The profiles that were added after the version was created.
    # The ids of the outputs that must pass their checks before viewers are switched to this
    # version.
    waits_for: tuple[str, ...] = ()
    # Playback URLs from release 0.2 use other ids for outputs. This maps each such id to the
    # output's real id, so that those URLs still work.
    aliases: dict[str, str] = Field(default_factory=dict)

    def has(self, workflow: Workflow) -> bool:
        return workflow.id == self.source or workflow.id in self.outputs.values()

    def need_of(self, output: Output) -> Need:
        if output.recipe.optional:
            return Need.OPTIONAL
        return Need.ADDED if output.name in self.added else Need.REQUIRED

    def public_name(self, profile: str, name: str) -> str:
        """A file's name in URLs: `<profile>.<name>`, or just `<name>` for the first profile."""
        return name if profile == self.plain else f"{profile}.{name}"
