"""Steps, and the workflows that they belong to. `pipelines.py` says which steps a workflow has.

A step is one piece of work, and one RQ job. A workflow is the steps that make one output, fetch one
source, or copy a video's files to its destinations. While a step is queued, running or waiting for
a retry, the video's record has a `Slot` for it. Each try at a step is an attempt.
"""

import random
import secrets
from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, NamedTuple, Self

from pydantic import Field

from reelq.base.errors import BadInput, Crash, Fault, Outage, RemoteOutage
from reelq.base.record import Record

Priority = Literal["high", "normal", "low"]
PRIORITIES: tuple[Priority, ...] = ("high", "normal", "low")
LONGEST_RETRY_AFTER = 24 * 3600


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
        """Whether the work failed or was cancelled, which means that a retry can resume it."""
        return self in (State.FAILED, State.CANCELLED)


class Error(Record):
    code: str
    message: str

    @classmethod
    def of(cls, fault: Fault) -> "Error":
        return cls(code=fault.code, message=fault.message)


class Kind(StrEnum):
    FETCH = "fetch"
    SUBMIT = "submit"
    COLLECT = "collect"
    PREPARE = "prepare"
    CHUNK = "chunk"
    SOUND = "sound"
    SUBTITLES = "subtitles"
    GIF = "gif"
    VERIFY = "verify"
    COMPARE = "compare"
    ASSEMBLE = "assemble"
    PICTURES = "pictures"
    FETCH_MODEL = "fetch_model"
    LISTEN = "listen"
    TRANSCRIBE = "transcribe"
    CAPTION = "caption"
    CUSTOM = "custom"
    DELIVER = "deliver"


class Stage(StrEnum):
    """The phases of a piece of work, in order. Each starts when the previous one's steps end."""

    FETCH = "fetch"
    PLAN = "plan"
    ENCODE = "encode"
    CHECK = "check"
    OWN_STEPS = "own-steps"
    DELIVER = "deliver"


class Span(NamedTuple):
    """The part of an output that one step makes, such as some segments of one video chunk.

    Video is encoded in chunks and audio in parts, each of which holds consecutive segments.
    `index_in_plan` selects the chunk or audio part. `first` and `end` select segments within it.
    """

    kind: Kind
    index_in_plan: int = 0
    first: int = 0
    # The index after the last segment. None means up to the chunk's or part's end.
    end: int | None = None

    @property
    def name(self) -> str:
        name = f"{self.kind}-{self.index_in_plan}"
        return f"{name}_{self.first}" if self.first else name


class Step(Record):
    """One unit of work (an RQ job), or `count` such units of one kind with consecutive indexes."""

    # The id of the work that the step belongs to: making an output, fetching a source, or copying
    # files to the video's destinations.
    workflow: str
    kind: Kind
    index: int = 0
    count: int = 1
    # The range of segments that the step makes, within its video chunk or audio part.
    first: int = 0
    end: int | None = None
    timeout: int = 120  # In seconds.
    urgent: bool = False  # True if the step is queued ahead of other videos' ordinary steps.
    # True if the step mostly waits on another server, as a download does. A worker runs such steps
    # alongside its encoding.
    transfer: bool = False
    # True if the step's final failure only adds a warning to the output, instead of failing it.
    optional: bool = False

    @property
    def span(self) -> Span:
        return Span(self.kind, self.index, self.first, self.end)

    @property
    def name(self) -> str:
        return f"{self.workflow}-{self.span.name}"

    @property
    def submits(self) -> bool:
        """Whether this step only prepares an encode, and so is reported as `submitting`."""
        return self.kind in (Kind.FETCH, Kind.SUBMIT, Kind.PREPARE)


class Slot(Record):
    """Tracks one step while it is queued in RQ, running, or waiting for a retry."""

    step: Step
    # A number that changes each time the step is queued, and is passed to the step's RQ job. A job
    # whose number no longer matches is outdated, and does nothing.
    dispatch_id: int
    due: float  # The time at which the step may start. For a running step, the time it started.
    failures: int = 0
    error: Error | None = None  # Why the last attempt failed, while the step waits for a retry.
    token: str | None = None  # Identifies the attempt that is running the step.
    worker: str | None = None

    @property
    def folder(self) -> str:
        """The folder in storage to which the running attempt writes."""
        return f"{self.step.name}-{self.token}"

    def is_active(self, now: float) -> bool:
        """Whether the step is running or queued, as opposed to waiting for a retry."""
        return bool(self.token) or (self.due <= now and not self.error)


def new_id() -> str:
    """A random id. An output's id is in its URLs, so viewers must not be able to guess one."""
    return secrets.token_hex(8)


class Workflow(Record):
    """A group of steps (RQ jobs) that run stage by stage, and finish, fail or stop together.

    It makes one output, fetches one source, or copies a video's files to its destinations.
    """

    id: str = Field(default_factory=new_id)
    # Names the kinds of step to run: a key of `pipelines.PIPELINES`, such as "encode".
    pipeline: str
    priority: Priority | None = None  # None means the video's priority.
    state: State = State.PENDING
    error: Error | None = None
    stage: Stage | None = None  # None until the first stage opens.
    todo: tuple[Step, ...] = ()  # The steps of the current stage that have not been queued yet.
    # The names of the steps, such as "chunk-3", that were redone after a failed check. Each is
    # redone only once.
    redone: tuple[str, ...] = ()
    # The indexes in `Video.destinations` of the destinations that have received all the files.
    delivered: tuple[int, ...] = ()
    # How many files an unfinished copy to a destination has sent, so that a retry can skip them.
    # The key is a digest of the destination's URL and the list of files.
    sent: dict[str, int] = Field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    started_at: float | None = None

    def resumed(self) -> Self:
        """Set a failed or cancelled workflow back to pending, keeping its finished steps.

        A workflow in any other state is returned unchanged.
        """
        if not self.state.stopped:
            return self
        return self.but(state=State.PENDING, error=None, redone=(), started_at=None)


class CheckFailed(Crash):
    """An encoded output has failed a quality check, whose name is `check`.

    `redo` lists the parts of the output to make again. They must all have the same `kind`.
    """

    def __init__(self, message: str, check: str, redo: Sequence[Span]) -> None:
        super().__init__("check_failed", message)
        self.check = check
        self.redo = redo


# Put this in `CheckFailed.redo` to have an output planned and made again from the start. The second
# try encodes everything, and copies nothing from the source or from an earlier output.
PLAN_AGAIN = Span(Kind.PREPARE)


def cannot_copy() -> CheckFailed:
    return CheckFailed("The source cannot be copied as it is.", "copy", [PLAN_AGAIN])


class RetryPolicy(Record):
    max_attempts: int = 5
    max_outage_attempts: int = 60
    backoff_seconds: float = 2
    max_backoff_seconds: float = 300
    remote_seconds: float = 60

    def delay(self, fault: Fault, failures: int) -> float | None:
        """Seconds until the next try after this many failures, or None to give up."""
        asked = min(fault.retry_after or 0, LONGEST_RETRY_AFTER)
        if isinstance(fault, RemoteOutage):
            return max(self.remote_seconds, asked)
        allowed = self.max_outage_attempts if isinstance(fault, Outage) else self.max_attempts
        if isinstance(fault, BadInput) or failures >= allowed:
            return None
        if fault.code == "worker_lost":
            return 0  # Another worker can take the step at once.
        ceiling = min(self.backoff_seconds * 2.0 ** min(failures - 1, 30), self.max_backoff_seconds)
        return max(ceiling * random.uniform(0.5, 1), asked)
