"""`Attempt`, the argument of every step function: its video, temporary folder and helpers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from reelq.base.errors import Stale
from reelq.packaging import captions
from reelq.packaging.captions import Cue
from reelq.packaging.presentation import Presentation, SegmentRun, StepMedia
from reelq.planning.plan import Plan
from reelq.planning.profile import Profile
from reelq.state.records import plans, videos
from reelq.storage import layout, storage
from reelq.workflow import tracks
from reelq.workflow.output import File, Output, Role
from reelq.workflow.task import Slot, Step
from reelq.workflow.tracks import Track, TrackRole
from reelq.workflow.version import Source
from reelq.workflow.video import Video


@dataclass
class Attempt:
    # The video's record. It is read when this attempt starts, and refreshed only when the attempt
    # changes the record through `note`.
    video: Video
    slot: Slot
    scratch: Path = field(init=False)
    work: float = 0  # Progress so far, in seconds of video.

    @property
    def step(self) -> Step:
        return self.slot.step

    @property
    def output(self) -> Output:
        return self.video.outputs[self.step.workflow]

    @property
    def source(self) -> Source:
        return self.video.source_of(self.video.workflow(self.step.workflow))

    @property
    def out(self) -> Path:
        """The local folder whose files are stored with the video's media if the step succeeds."""
        return self.scratch / "out"

    @cached_property
    def profile(self) -> Profile:
        """The output's encoding settings, limited to the time range left after the video's trim."""
        output = self.output
        return plans.profile(self.video.id, output).but(
            clip_start=output.clip.start,
            clip_seconds=output.clip.seconds,
            on_demand=output.is_on_demand,
        )

    @cached_property
    def plan(self) -> Plan:
        return plans.plan(self.video.id, self.output.id)

    @cached_property
    def presentation(self) -> Presentation:
        """The output's full encoding plan, together with every segment encoded for it so far.

        Only the steps that check the output or make its final files need this much.
        """
        return plans.presentation(self.video.id, self.output)

    def private_key(self, name: str) -> str:
        """The storage key for a file of this attempt, outside the folder served to viewers."""
        return f"{layout.home(self.video.id)}{self.slot.folder}/{name}"

    def read(self, path: str) -> bytes:
        """Read a media file that an earlier step has stored, or that this attempt has just written.

        `path` starts with the folder of the attempt that made the file.
        """
        folder, _, name = path.partition("/")
        if folder == self.slot.folder:
            return (self.out / name).read_bytes()
        return storage().read(layout.media(self.video) + path)

    def on_disk(self, key: str) -> Path:
        """Return a local path for the stored file with this key.

        If storage is not on local disk, the file is first downloaded to the attempt's temporary
        folder.
        """
        place = storage().locate(key)
        return place if isinstance(place, Path) else self.in_scratch(key, storage().stream(key))

    def in_scratch(self, key: str, content: Iterable[bytes]) -> Path:
        """Write `content` to a file in the attempt's temporary folder, named after `key`."""
        copy = self.scratch / key.replace("/", "-")
        with copy.open("wb") as file:
            file.writelines(content)
        return copy

    def written(self) -> list[str]:
        return [str(path.relative_to(self.out)) for path in self.out.rglob("*") if path.is_file()]

    def file(self, name: str, role: Role, label: str = "") -> File:
        """Return the record (storage path, size, role) of a file in this step's output folder."""
        size = (self.out / name).stat().st_size
        return File(path=f"{self.slot.folder}/{name}", size=size, role=role, label=label)

    def track(self, name: str, cues: list[Cue], role: TrackRole, made_as: str) -> Track:
        """Store caption or chapter cues as a WebVTT file that viewers cannot fetch directly.

        Returns the file's track record. The cues' times must count from the start of the untrimmed
        source, unless the caller then sets that record's `offset`.
        """
        content = captions.webvtt(cues, for_hls=role == "captions").encode()
        storage().write(self.private_key(name), content)
        return Track(
            name=name,
            role=role,
            origin="source",
            source=self.source.id,
            made_as=made_as,
            path=f"{self.slot.folder}/{name}",
            size=len(content),
        )

    def needs_track(self, made_as: str) -> bool:
        return not tracks.needs_no_step(self.video.tracks, self.source.id, made_as)

    def media(self, runs: dict[str, SegmentRun]) -> StepMedia:
        """Return the record of the segments that this step wrote.

        `runs` maps the name of each rendition or audio track to the segments written for it.
        """
        plan, folder, step = self.plan.id, self.slot.folder, self.step
        return StepMedia(plan=plan, folder=folder, tracks=runs, first=step.first, end=step.end)

    def note(self, amend: Callable[[Video], Video]) -> None:
        """Apply `amend` to the video's record in Redis now, before the step has finished.

        A retry of the step can resume from progress saved this way. Raises `Stale` if the step has
        been cancelled or given to another attempt.
        """

        def decide(video: Video, _: float) -> Video:
            if video.slots.get(self.step.name) != self.slot:
                raise Stale
            return amend(video)

        self.video = videos.change(self.video.id, decide)

    def note_source(self, amend: Callable[[Source], Source]) -> None:
        source_id = self.source.id
        self.note(lambda video: video.with_workflow(amend(video.sources[source_id])))
