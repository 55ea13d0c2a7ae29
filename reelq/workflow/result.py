"""What a step hands back."""

from dataclasses import dataclass, field, replace
from typing import Literal

from reelq.packaging.presentation import StepMedia
from reelq.planning.plan import WholePlan
from reelq.workflow.file import File
from reelq.workflow.output import Check, RemoteJob, Rendition, Speech
from reelq.workflow.source import Source


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """What a step publishes, in one atomic change."""

    source: Source | None = None
    plan: WholePlan | None = None
    media: StepMedia | None = None
    files: list[File] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    renditions: list[Rendition] = field(default_factory=list)
    seconds: float | None = None
    remote_job: RemoteJob | None = None
    speech: Speech | None = None  # Of a transcription, only what this step has added.
    captions: list[File] | None = None  # They take the place of the video's automatic ones.
    work: float = 0  # In seconds of picture.
    skipped: bool = False  # The source does not meet the profile's conditions.
    start_over: Literal["remote", "local"] | None = None  # Where to make the output instead.

    def up_to(self, end: int | None) -> "StepResult":
        """Without the segments from `end` on, which a viewer took over while the step ran."""
        if not self.media or end == self.media.end:
            return self
        media = self.media.up_to(end)
        return replace(self, media=media, work=self.work * media.size / self.media.size)
