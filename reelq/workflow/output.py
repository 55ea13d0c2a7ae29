"""An output is what one profile makes of a video. It has its own steps, state and error."""

import zlib
from enum import StrEnum

from pydantic import Field

from reelq.base.errors import Fault
from reelq.base.record import Record
from reelq.planning.formats import FORMATS, Format
from reelq.planning.profile import Profile
from reelq.workflow.file import File
from reelq.workflow.outline import Outline
from reelq.workflow.steps import Stage, Step

MODEL_SHARE = 0.1  # Of a transcription's progress, for fetching the model.


class State(StrEnum):
    PENDING = "pending"
    SUBMITTING = "submitting"
    TRANSCODING = "transcoding"
    FINISHED = "finished"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def settled(self) -> bool:
        return self in (State.FINISHED, State.FAILED, State.CANCELLED)

    @property
    def stopped(self) -> bool:
        """Whether it ended early, so that a retry can go on from there."""
        return self in (State.FAILED, State.CANCELLED)


class Error(Record):
    code: str
    message: str

    @classmethod
    def of(cls, fault: Fault) -> "Error":
        return cls(code=fault.code, message=fault.message)


class Check(Record):
    profile: str
    name: str
    ok: bool
    detail: str


class Rendition(Record):
    profile: str
    width: int
    height: int
    fps: float
    codec: str
    copied: bool


class Speech(Record):
    """What a transcription has found. Its folders are beside the source, out of viewers' reach."""

    language: str | None  # None if nobody speaks.
    folder: str  # It has the sound of each part.
    parts: int
    heard: dict[int, str] = Field(default_factory=dict)  # The folder that has each part's words.

    @property
    def share_done(self) -> float:
        return MODEL_SHARE + (1 - MODEL_SHARE) * len(self.heard) / max(self.parts, 1)


class RemoteJob(Record):
    """An output's job at the remote encoder. Without an id, it may or may not exist there."""

    pass_through: str
    asked_at: float
    id: int | None = None
    done: bool = False


class Workflow(Record):
    """Steps that run stage by stage, and finish, fail or are cancelled together."""

    name: str = ""  # The profile's name, or empty for the video's own steps.
    state: State = State.PENDING
    error: Error | None = None
    stage: Stage | None = None  # None before the first.
    todo: tuple[Step, ...] = ()  # The steps of this stage that have not been handed out.
    redone: tuple[str, ...] = ()  # The steps that a failed check has already had run again.
    delivered: tuple[int, ...] = ()  # The destinations that its delivery has reached.
    sent: dict[str, int] = Field(default_factory=dict)  # How many files of an unfinished one.
    warnings: tuple[str, ...] = ()
    started_at: float | None = None


class Need(StrEnum):
    """How an output bears on its video's state."""

    REQUIRED = "required"  # The video waits for it, and fails or is cancelled with it.
    ADDED = "added"  # The video waits for it, and is finished however it ends.
    OPTIONAL = "optional"  # The video does not wait for it.


class Output(Workflow):
    key: str  # Prefixes its fields in the video's hash. An output that replaces it has another.
    need: Need
    format: Format = "mp4"
    hls: bool = False
    dash: bool = False
    remote: bool = False
    joins: str | None = None  # Of a companion: its host, which it waits for.
    transcribes: bool = False  # It makes captions, which then belong to the video.
    # It replaces or completes a finished output, so the video does not wait for it.
    in_background: bool = False
    on_demand: bool = False  # All but its opening is left until it is watched.
    deferred: tuple[Step, ...] = ()  # The steps that are left so.
    wanted: tuple[Step, ...] = ()  # The steps that viewers have asked for, not yet handed out.

    skipped: bool = False  # It is finished with nothing, as its profile is not for this source.
    outline: Outline | None = None  # Set once it is planned.
    remote_job: RemoteJob | None = None
    speech: Speech | None = None
    seconds: float | None = None
    renditions: tuple[Rendition, ...] = ()
    needed_to_play: tuple[str, ...] = ()  # The steps still to run before its HLS can start.
    work_done: float = 0  # In seconds of picture, or for a transcription from 0 to 1.
    segment_bytes: int = 0
    files: dict[str, File] = Field(default_factory=dict)
    checks: tuple[Check, ...] = ()
    checked: bool = False  # It has passed its checks; only delivery may be left.
    whole: bool = False  # Every segment was among them. On demand, that comes later or never.

    @classmethod
    def of(cls, profile: Profile, need: Need, key: str | None = None) -> "Output":
        return cls(
            name=profile.name,
            key=key or profile.name,
            need=Need.OPTIONAL if profile.optional else need,
            format=profile.format,
            hls=profile.hls,
            dash=profile.dash,
            remote=profile.remote,
            joins=profile.joins,
            transcribes=profile.transcribes,
            on_demand=profile.on_demand,
        )

    @property
    def plan_id(self) -> str | None:
        return self.outline.plan_id if self.outline else None

    @property
    def edition(self) -> str:
        """Tells its files and playlists from those of an output that takes its place."""
        return f"{zlib.crc32(self.key.encode()):08x}"

    @property
    def stretch(self) -> tuple[float, float]:
        """Where in its source it starts and ends."""
        seconds = self.seconds or 0
        end = self.outline.source_seconds if self.outline else seconds
        return end - seconds, end

    @property
    def is_good(self) -> bool:
        """Whether it has something to play."""
        return self.checked and not (self.skipped or self.joins)

    @property
    def is_awaited(self) -> bool:
        return self.need is not Need.OPTIONAL and not self.in_background

    @property
    def is_decisive(self) -> bool:
        return self.need is Need.REQUIRED and not self.in_background

    @property
    def streams(self) -> bool:
        """Whether its HLS can be played now."""
        is_open = self.hls and self.outline is not None and not self.needed_to_play
        return is_open and not self.joins and (self.checked or not self.state.stopped)

    @property
    def plays_in_browsers(self) -> bool:
        is_old = any(rung.codec == "mpeg4" for rung in self.renditions)
        return FORMATS[self.format].plays_in_browsers and not is_old

    @property
    def download(self) -> File | None:
        return next((file for file in self.published if file.role == "media"), None)

    @property
    def work_total(self) -> float:
        if not self.outline:
            return float(self.transcribes)
        return self.outline.seconds * (1 + self.outline.own_steps)

    @property
    def stored_bytes(self) -> int:
        return self.segment_bytes + sum(file.stored_size for file in self.files.values())

    @property
    def published(self) -> list[File]:
        """The download is held back until it has been checked."""
        return [file for file in self.files.values() if self.whole or file.role != "media"]

    def afresh(self) -> "Output":
        """The same output with nothing planned or made."""
        kept = {
            "name",
            "key",
            "need",
            "format",
            "hls",
            "dash",
            "remote",
            "joins",
            "transcribes",
            "in_background",
            "on_demand",
        }
        return Output.model_validate(self.model_dump(include=kept))
