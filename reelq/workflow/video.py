"""The record of one video."""

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from reelq.base.errors import Fault
from reelq.base.record import Record
from reelq.workflow.steps import Step

FORMAT_VERSION = 1
Priority = Literal["high", "normal", "low"]
PRIORITIES: tuple[Priority, ...] = ("high", "normal", "low")

Role = Literal["media", "poster", "storyboard", "sheet", "still", "captions", "extra"]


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


class File(Record):
    name: str  # in the video's playback URL
    path: str  # in storage, under the folder of the attempt that made it
    size: int
    role: Role
    profile: str = ""
    language: str = ""
    label: str = ""


class Slot(Record):
    """A step that has been handed out: queued, running, or waiting for its next try."""

    step: Step
    ticket: int  # names the one delivery that may claim it
    due: float
    failures: int = 0
    error: Error | None = None  # why it waits
    token: str | None = None  # of the attempt that runs it
    worker: str | None = None

    @property
    def folder(self) -> str:
        return f"{self.step.name}-{self.token}"


class Webhook(Record):
    url: str
    style: Literal["standard", "zencoder"] = "standard"
    profile: str = ""
    headers: dict[str, str] = Field(default_factory=dict)


class Destination(Record):
    """Where outputs are copied: all of them under a prefix, or one profile's to one place."""

    url: str
    secondary_url: str | None = None
    profile: str = ""
    part: Literal["all", "media", "hls", "playlist", "still"] = "all"
    delivered_to: Literal["primary", "secondary"] | None = None


class Block(Record):
    key: str
    size: int


class Once(Record):
    """Only one video may have this key; `request` tells a repeat from a different request."""

    key: str
    request: str = ""


class RemoteJob(Record):
    """One profile's job at the remote encoder. Without an id, it may or may not exist there."""

    pass_through: str
    asked_at: float
    id: int | None = None
    done: bool = False


class Video(Record):
    id: str
    play_key: str
    created_at: float
    name: str = ""
    size: int = 0
    source: str | None = None  # its key in storage
    source_expired: bool = False
    source_url: str | None = None  # may hold credentials: never shown
    source_version: str | None = None  # the ETag or date that `blocks` were fetched under
    blocks: tuple[Block, ...] = ()  # the source so far, while it arrives in parts
    upload: str | None = None  # the resumable upload that it came from
    once: Once | None = None
    number: int | None = None  # its id in the Zencoder API
    zencoder: dict[str, Any] = Field(default_factory=dict)  # the job, as that API reports it
    # Master playlists over several profiles: for each, where its files are when delivered.
    playlists: dict[str, dict[str, str]] = Field(default_factory=dict)
    profiles: tuple[str, ...] = ()
    priority: Priority = "normal"
    private: bool = False
    external_id: str | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    base_url: str = ""
    webhooks: tuple[Webhook, ...] = ()
    destinations: tuple[Destination, ...] = ()

    state: State = State.PENDING
    lock_version: int = 0
    admitted: bool = False
    todo: tuple[Step, ...] = ()
    slots: dict[str, Slot] = Field(default_factory=dict)
    redone: tuple[str, ...] = ()
    attempts: int = 0
    error: Error | None = None
    started_at: float | None = None
    settled_at: float | None = None
    work_total: float = 0  # in seconds of picture
    work_done: float = 0
    worker_seconds: float = 0
    output_bytes: int = 0
    remote_jobs: dict[str, RemoteJob] = Field(default_factory=dict)

    source_facts: dict[str, Any] = Field(default_factory=dict)
    lengths: dict[str, float] = Field(default_factory=dict)  # seconds, by profile
    streams: tuple[str, ...] = ()  # the profiles with HLS, once planned
    dash: tuple[str, ...] = ()
    needed_to_play: tuple[str, ...] = ()
    playable: bool = False
    checked: tuple[str, ...] = ()  # the profiles whose files may be downloaded
    renditions: tuple[Rendition, ...] = ()
    outputs: dict[str, File] = Field(default_factory=dict)
    arriving: str = ""  # the path of a file being added, which tidying must leave
    warnings: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()

    @property
    def duration(self) -> float | None:
        return self.lengths.get(self.profiles[0])

    def public_name(self, profile: str, name: str) -> str:
        """The first profile's files have plain names; the others' carry their profile's."""
        return name if profile in ("", self.profiles[0]) else f"{profile}.{name}"

    @property
    def published(self) -> list[File]:
        return [o for o in self.outputs.values() if o.role != "media" or o.profile in self.checked]
