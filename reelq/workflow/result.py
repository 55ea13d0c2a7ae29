"""What a step hands back."""

from dataclasses import dataclass, field
from typing import Any

from reelq.packaging.step_media import StepMedia
from reelq.planning.plan import WholePlan
from reelq.workflow.steps import Step
from reelq.workflow.video import Check, File, RemoteJob, Rendition


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """What a step publishes, in one atomic change."""

    plan: WholePlan | None = None
    piece: StepMedia | None = None
    outputs: list[File] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    renditions: list[Rendition] = field(default_factory=list)
    seconds: float | None = None
    remote_job: RemoteJob | None = None
    work: float = 0
    then: list[Step] = field(default_factory=list)
    changes: dict[str, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The bytes that this adds to storage for good."""
        tracks = self.piece.tracks.values() if self.piece and self.piece.streamed else ()
        segments = (segment for track in tracks for segment in track.segments)
        return sum(file.size for file in self.outputs) + sum(segment.size for segment in segments)
