"""The steps that a video goes through, in order, and the time each may take."""

from enum import StrEnum

from reelq.base.errors import Crash
from reelq.base.record import Record
from reelq.planning.plan import WholePlan
from reelq.planning.profile import Profile

OPENING_SECONDS = 20  # chunks that start this early go ahead of other videos' later ones
_SLOWEST_PIXELS_PER_SECOND = 1_000_000  # a sixtieth of one modest core
_SLOWEST_BYTES_PER_SECOND = 500_000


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


# A stage starts when those before it are done. Steps within one run side by side.
_STAGES = [
    {Kind.FETCH},
    {Kind.SUBMIT, Kind.PREPARE},
    {Kind.CHUNK, Kind.SOUND, Kind.SUBTITLES, Kind.GIF, Kind.COLLECT},
    {Kind.VERIFY, Kind.ASSEMBLE, Kind.PICTURES},
    {Kind.CUSTOM},
    {Kind.DELIVER},
]
_STAGE_OF = {kind: stage for stage, kinds in enumerate(_STAGES) for kind in kinds}


class Step(Record):
    """One step, or a run of `count` like it with consecutive indexes."""

    kind: Kind
    profile: str = ""
    index: int = 0
    count: int = 1
    timeout: int = 120  # seconds
    urgent: bool = False

    @property
    def name(self) -> str:
        return step_name(self.profile, self.kind, self.index)

    @property
    def stage(self) -> tuple[int, int]:
        return _STAGE_OF[self.kind], self.index if self.kind is Kind.CUSTOM else 0

    @property
    def submits(self) -> bool:
        return self.kind in (Kind.FETCH, Kind.SUBMIT, Kind.PREPARE)


class CheckFailed(Crash):
    """An output is not what the plan says. `redo` made it."""

    def __init__(self, message: str, redo: list[Step], check: str = "copy") -> None:
        super().__init__("check_failed", message)
        self.redo = redo
        self.check = check


def step_name(profile: str, kind: Kind, index: int = 0) -> str:
    return f"{profile}-{kind}-{index}".removeprefix("-")


def moving(kind: Kind, size: int, profile: str = "") -> Step:
    """A step whose work is to read or copy `size` bytes."""
    return Step(kind=kind, profile=profile, timeout=120 + size // _SLOWEST_BYTES_PER_SECOND)


def first_step(profile: Profile, size: int) -> Step:
    return moving(Kind.SUBMIT if profile.remote else Kind.PREPARE, size, profile.name)


def cannot_copy(plan: WholePlan, size: int) -> CheckFailed:
    """A profile that is planned a second time copies nothing."""
    return CheckFailed("The source cannot be copied as it is.", [first_step(plan.profile, size)])


def chunk_steps(plan: WholePlan, first: int, last: int) -> Step:
    assert plan.picture
    frames = max(chunk.frames + chunk.lead for chunk in plan.chunks[first:last])
    pixels = frames * (plan.picture.width * plan.picture.height + plan.rungs[0].pixels)
    return Step(
        kind=Kind.GIF if plan.profile.format == "gif" else Kind.CHUNK,
        profile=plan.profile.name,
        index=first,
        count=last - first,
        timeout=60 + pixels // _SLOWEST_PIXELS_PER_SECOND,
        urgent=plan.time_of(plan.chunks[first].start) < OPENING_SECONDS,
    )


def whole_length(plan: WholePlan, kind: Kind, index: int = 0, count: int = 1) -> Step:
    """A step that passes over the whole video, far faster than it plays."""
    timeout = 120 + int(plan.profile.clip_start + plan.seconds)
    return Step(
        kind=kind, profile=plan.profile.name, index=index, count=count, timeout=timeout, urgent=True
    )


def encoding(plan: WholePlan) -> list[Step]:
    """What a viewer needs first comes first."""
    opening = sum(plan.time_of(chunk.start) < OPENING_SECONDS for chunk in plan.chunks)
    runs = [(0, min(opening, 1)), (1, opening), (opening, len(plan.chunks))]
    picture = [chunk_steps(plan, first, last) for first, last in runs if last > first]
    later_sound = whole_length(plan, Kind.SOUND, index=len(plan.sounds))
    steps = [
        *picture[:1],
        whole_length(plan, Kind.SOUND, count=len(plan.sounds)),
        whole_length(plan, Kind.SUBTITLES, count=len(plan.subtitles)),
        *picture[1:2],
        later_sound.but(count=len(plan.sound_parts) - len(plan.sounds), urgent=False),
        *picture[2:],
    ]
    return [step for step in steps if step.count]


def closing(plan: WholePlan) -> list[Step]:
    kinds = () if plan.profile.format == "gif" else (Kind.VERIFY, Kind.ASSEMBLE, Kind.PICTURES)
    own = [whole_length(plan, Kind.CUSTOM, index) for index in range(len(plan.profile.steps))]
    return [
        *(whole_length(plan, kind) for kind in kinds),
        *(step.but(timeout=3600 + 30 * int(plan.seconds), urgent=False) for step in own),
    ]


def needed_to_play(plan: WholePlan) -> tuple[str, ...]:
    chunk = [step_name(plan.profile.name, Kind.CHUNK)] if plan.chunks else []
    sounds = [step_name(plan.profile.name, Kind.SOUND, n) for n in range(len(plan.sounds))]
    return (*chunk, *sounds)
