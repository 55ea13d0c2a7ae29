"""What a step is given to work with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from reelq.base.errors import Stale
from reelq.packaging.presentation import Presentation
from reelq.packaging.step_media import SegmentRun, StepMedia
from reelq.planning.plan import WholePlan
from reelq.state import videos
from reelq.storage import layout, storage
from reelq.workflow import lifecycle
from reelq.workflow.steps import Step
from reelq.workflow.video import File, RemoteJob, Role, Slot, Video


@dataclass
class Attempt:
    video: Video  # as it was when claimed
    slot: Slot
    scratch: Path = field(init=False)
    work: float = 0  # so far, in seconds of picture

    @property
    def step(self) -> Step:
        return self.slot.step

    @property
    def out(self) -> Path:
        """Files left here are stored with the video's media when the step succeeds."""
        return self.scratch / "out"

    @cached_property
    def plan(self) -> WholePlan:
        return videos.load_plan(self.video.id, self.step.profile)

    @cached_property
    def stream(self) -> Presentation:
        stream = videos.snapshot(self.video.id).stream(self.step.profile)
        assert stream
        return stream

    def private_key(self, name: str) -> str:
        return f"{layout.home(self.video.id)}{self.slot.folder}/{name}"

    def read(self, path: str) -> bytes:
        """A file that another step has published."""
        return storage().read(layout.media(self.video) + path)

    def files(self) -> list[str]:
        return [str(path.relative_to(self.out)) for path in self.out.rglob("*") if path.is_file()]

    def output(self, name: str, role: Role, **more: str) -> File:
        """Describe a file in `out`."""
        return File(
            name=self.video.public_name(self.step.profile, name),
            path=f"{self.slot.folder}/{name}",
            size=(self.out / name).stat().st_size,
            role=role,
            profile=self.step.profile,
            **more,
        )

    def piece(self, tracks: dict[str, SegmentRun]) -> StepMedia:
        """Describe the segments in `out`."""
        streamed = self.plan.profile.hls
        return StepMedia(
            plan=self.plan.id, folder=self.slot.folder, tracks=tracks, streamed=streamed
        )

    def _amend(self, amend: Callable[[Video], Video]) -> None:
        def apply(video: Video, _: float) -> Video:
            if video.slots.get(self.step.name) != self.slot:
                raise Stale
            return amend(video)

        self.video = videos.change(self.video.id, apply)

    def note(self, **changes: Any) -> None:
        """Record progress that a later attempt can build on."""
        self._amend(lambda video: video.but(**changes))

    def note_remote(self, job: RemoteJob | None) -> None:
        self._amend(lambda video: lifecycle.with_remote_job(video, self.step.profile, job))
