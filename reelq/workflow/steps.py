"""A step is one RQ job. `order.py` says which steps a video goes through."""

from collections.abc import Sequence
from enum import StrEnum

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
    ASSEMBLE = "assemble"
    PICTURES = "pictures"
    CUSTOM = "custom"
    DELIVER = "deliver"


class Stage(StrEnum):
    FETCH = "fetch"
    PLAN = "plan"
    ENCODE = "encode"
    CHECK = "check"
    OWN_STEPS = "own-steps"
    DELIVER = "deliver"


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

    @property
    def name(self) -> str:
        return step_name(self.profile, self.kind, self.index)

    @property
    def submits(self) -> bool:
        """Whether the state is `submitting`, not `transcoding`, while this runs."""
        return self.kind in (Kind.FETCH, Kind.SUBMIT, Kind.PREPARE)


def step_name(profile: str, kind: Kind, index: int = 0) -> str:
    return f"{profile}-{kind}-{index}" if profile else f"{kind}-{index}"


class CheckFailed(Crash):
    """An output is not what its plan says. `kind` and `indexes` name the steps to run again."""

    def __init__(self, message: str, check: str, kind: Kind, indexes: Sequence[int] = (0,)) -> None:
        super().__init__("check_failed", message)
        self.check = check
        self.kind = kind
        self.indexes = indexes


def cannot_copy() -> CheckFailed:
    """Have the output planned again. A second plan encodes everything."""
    return CheckFailed("The source cannot be copied as it is.", "copy", Kind.PREPARE)
