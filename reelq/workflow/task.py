"""Steps, and the workflows that they belong to. `pipelines.py` says which steps a workflow has.

A step is one piece of work, and one RQ job. While it is handed out it holds a slot in its video's
record, and each try at it is an attempt.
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
        """Whether the work ended early, so that a retry can go on from there."""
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
    """A stage opens when the one before it is done."""

    FETCH = "fetch"
    PLAN = "plan"
    ENCODE = "encode"
    CHECK = "check"
    OWN_STEPS = "own-steps"
    DELIVER = "deliver"


class Span(NamedTuple):
    """Some segments of one chunk or sound part."""

    kind: Kind
    index_in_plan: int = 0
    first: int = 0
    end: int | None = None  # None reaches to its last segment.

    @property
    def name(self) -> str:
        name = f"{self.kind}-{self.index_in_plan}"
        return f"{name}_{self.first}" if self.first else name


class Step(Record):
    """One step, or a run of `count` steps of one kind with consecutive indexes."""

    workflow: str  # The id of the output, source or delivery that the step works on.
    kind: Kind
    index: int = 0
    count: int = 1
    # Which segments of its chunk or sound part the step makes.
    first: int = 0
    end: int | None = None
    timeout: int = 120  # In seconds.
    urgent: bool = False  # It goes ahead of other videos' ordinary steps.
    transfer: bool = False  # It waits on another server, so it runs beside a worker's real work.
    optional: bool = False  # If it fails permanently, the output gets a warning and goes on.

    @property
    def span(self) -> Span:
        return Span(self.kind, self.index, self.first, self.end)

    @property
    def name(self) -> str:
        return f"{self.workflow}-{self.span.name}"

    @property
    def submits(self) -> bool:
        """Whether the state is `submitting`, not `transcoding`, while this step runs."""
        return self.kind in (Kind.FETCH, Kind.SUBMIT, Kind.PREPARE)


class Slot(Record):
    """A step that has been handed out: queued, running, or waiting for a retry."""

    step: Step
    dispatch_id: int  # Only the RQ job that carries this number may claim the step.
    due: float  # When the step should start or, once it runs, when it did.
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
    """Steps that run stage by stage, and finish, fail or are cancelled together."""

    id: str = Field(default_factory=new_id)
    pipeline: str  # A key of `PIPELINES`.
    priority: Priority | None = None  # None means the video's priority.
    state: State = State.PENDING
    error: Error | None = None
    stage: Stage | None = None  # None until the first stage opens.
    todo: tuple[Step, ...] = ()  # The steps of this stage that have not been handed out.
    redone: tuple[str, ...] = ()  # Spans that have had their one redo after a failed check.
    delivered: tuple[int, ...] = ()  # The destinations that its delivery has reached.
    # By shipment, how many files of an unfinished delivery have arrived.
    sent: dict[str, int] = Field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    started_at: float | None = None

    def resumed(self) -> Self:
        """The workflow, pending again if it failed or was cancelled. Finished steps are kept."""
        if not self.state.stopped:
            return self
        return self.but(state=State.PENDING, error=None, redone=(), started_at=None)


class CheckFailed(Crash):
    """An output is not what its plan says. `redo` lists what to make again, all of one kind."""

    def __init__(self, message: str, check: str, redo: Sequence[Span]) -> None:
        super().__init__("check_failed", message)
        self.check = check
        self.redo = redo


PLAN_AGAIN = Span(Kind.PREPARE)  # A second plan encodes everything, and copies nothing.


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
