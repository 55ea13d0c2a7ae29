"""A step is one RQ job. `order.py` says which steps a video goes through."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from reelq.base.errors import Crash
from reelq.base.record import Record


class Kind(StrEnum):
    """Each is the module under `jobs` that does the step."""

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
    FETCH = "fetch"
    PLAN = "plan"
    ENCODE = "encode"
    CHECK = "check"
    OWN_STEPS = "own-steps"
    DELIVER = "deliver"


class Haste(StrEnum):
    """Why a step is done for a viewer, ahead of all background work."""

    WAITED_FOR = "waited-for"
    AHEAD = "ahead"  # The viewer will need it soon.


class Span(NamedTuple):
    """Some segments of one chunk or sound part."""

    kind: Kind
    index_in_plan: int = 0
    first: int = 0
    end: int | None = None  # None reaches to its last segment.


class Step(Record):
    """One step, or a run of `count` like it with consecutive indexes."""

    kind: Kind
    profile: str = ""  # Empty for the video's own steps: its fetch and its first delivery.
    index: int = 0
    count: int = 1
    timeout: int = 120  # seconds
    urgent: bool = False  # It goes ahead of other videos' ordinary steps.
    transfer: bool = False  # It waits on another server, so it runs beside a worker's real work.
    optional: bool = False  # If it fails for good, the output gets a warning and goes on.
    # Which segments of its chunk or sound part it makes. All, unless a viewer has asked for some.
    first: int = 0
    end: int | None = None
    viewer: str | None = None  # Who asked.
    haste: Haste | None = None  # A viewer who asks for too much gets none.

    @property
    def name(self) -> str:
        return step_name(self.profile, self.kind, self.index, self.first)

    @property
    def submits(self) -> bool:
        """Whether the state is `submitting`, not `transcoding`, while this runs."""
        return self.kind in (Kind.FETCH, Kind.SUBMIT, Kind.PREPARE)


def step_name(profile: str, kind: Kind, index: int = 0, first: int = 0) -> str:
    name = f"{kind}-{index}_{first}" if first else f"{kind}-{index}"
    return f"{profile}-{name}" if profile else name


class CheckFailed(Crash):
    """An output is not what its plan says. `redo` lists the steps to run again, all of one kind."""

    def __init__(self, message: str, check: str, redo: Sequence[Span]) -> None:
        super().__init__("check_failed", message)
        self.check = check
        self.redo = redo


def cannot_copy() -> CheckFailed:
    """Have the output planned again. A second plan encodes everything."""
    return CheckFailed("The source cannot be copied as it is.", "copy", [Span(Kind.PREPARE)])
