"""What a step is given to work with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from reelq.base.errors import Stale
from reelq.packaging.presentation import Presentation, SegmentRun, StepMedia
from reelq.planning.chunks import Chunk
from reelq.planning.plan import Plan
from reelq.planning.profile import Profile
from reelq.state.records import plans, videos
from reelq.storage import layout, storage
from reelq.workflow.file import File, Role
from reelq.workflow.output import Output
from reelq.workflow.slot import Slot
from reelq.workflow.source import Source
from reelq.workflow.steps import Step
from reelq.workflow.video import Video


@dataclass
class Attempt:
    video: Video  # As it was when the step was claimed, or last noted something.
    slot: Slot  # Each heartbeat brings its step up to date.
    scratch: Path = field(init=False)
    work: float = 0  # So far, in seconds of picture.

    @property
    def step(self) -> Step:
        return self.slot.step

    @property
    def output(self) -> Output:
        return self.video.in_work(self.step.profile)

    @property
    def source(self) -> Source:
        return self.video.source_of(self.step.profile)

    @property
    def out(self) -> Path:
        """Files left here are stored with the video's media when the step succeeds."""
        return self.scratch / "out"

    @cached_property
    def profile(self) -> Profile:
        return plans.profile(self.video.id, self.output)

    @cached_property
    def plan(self) -> Plan:
        return plans.plan(self.video.id, self.output.key)

    @cached_property
    def planned_chunk(self) -> Chunk:
        """The step may be for only some of its segments."""
        return plans.chunk(self.video.id, self.output.key, self.step.index)

    @cached_property
    def presentation(self) -> Presentation:
        """The whole plan, and all that has been made of it. Only the closing steps need this."""
        return plans.presentation(self.video.id, self.output)

    def private_key(self, name: str) -> str:
        """Where to store a file that viewers must not get."""
        return f"{layout.home(self.video.id)}{self.slot.folder}/{name}"

    def read(self, path: str) -> bytes:
        """A file that another step has published, or that this one has written."""
        folder, _, name = path.partition("/")
        if folder == self.slot.folder:
            return (self.out / name).read_bytes()
        return storage().read(layout.media(self.video) + path)

    def written(self) -> list[str]:
        return [str(path.relative_to(self.out)) for path in self.out.rglob("*") if path.is_file()]

    def file(self, name: str, role: Role, *, language: str = "", label: str = "") -> File:
        """Describe a file in `out`."""
        return File(
            name=self.video.name_in_work(self.step.profile, name),
            path=f"{self.slot.folder}/{name}",
            size=(self.out / name).stat().st_size,
            role=role,
            profile=self.step.profile,
            language=language,
            label=label,
        )

    def media(self, tracks: dict[str, SegmentRun], step: Step) -> StepMedia:
        """Describe the segments in `out`."""
        plan, folder = self.plan.id, self.slot.folder
        return StepMedia(plan=plan, folder=folder, tracks=tracks, first=step.first, end=step.end)

    def note(self, amend: Callable[[Video], Video]) -> None:
        """Record progress that a later attempt can build on, if the step is still ours."""

        def decide(video: Video, _: float) -> Video:
            if video.slots.get(self.step.name) != self.slot:
                raise Stale
            return amend(video)

        self.video = videos.change(self.video.id, decide)

    def note_source(self, amend: Callable[[Source], Source]) -> None:
        name = self.step.profile
        self.note(lambda video: video.with_source_of(name, amend(video.source_of(name))))
