"""The order of steps. `ORDER` is the only place that knows what follows what."""

import math
from collections.abc import Sequence

from reelq.workflow.outline import Outline
from reelq.workflow.output import Output, Workflow
from reelq.workflow.steps import Kind, Stage, Step, step_name
from reelq.workflow.video import Video

# A stage opens when the one before it is done. Its steps run side by side, except own steps,
# which run one after another. `_count` says how many of each kind a workflow has; often none.
ORDER: dict[Stage, tuple[Kind, ...]] = {
    Stage.FETCH: (Kind.FETCH, Kind.FETCH_MODEL),
    Stage.PLAN: (Kind.PREPARE, Kind.SUBMIT, Kind.LISTEN),
    Stage.ENCODE: (Kind.SOUND, Kind.SUBTITLES, Kind.CHUNK, Kind.GIF, Kind.COLLECT, Kind.TRANSCRIBE),
    Stage.CHECK: (Kind.VERIFY, Kind.COMPARE, Kind.ASSEMBLE, Kind.PICTURES, Kind.CAPTION),
    Stage.OWN_STEPS: (Kind.CUSTOM,),
    Stage.DELIVER: (Kind.DELIVER,),
}

# Timeouts allow for the slowest machine or network that could still be called working.
_SLOWEST_PIXELS_PER_SECOND = 1_000_000  # A sixtieth of one modest core.
_SLOWEST_BYTES_PER_SECOND = 500_000
_UNKNOWN_BYTES = 100 * 10**9
_LARGEST_MODEL_BYTES = 3 * 10**9


def stage_of(kind: Kind) -> Stage:
    return next(stage for stage, kinds in ORDER.items() if kind in kinds)


def stage_after(stage: Stage | None) -> Stage | None:
    """Before the first stage and after the last there is None."""
    stages = [None, *ORDER, None]
    return stages[stages.index(stage) + 1]


def steps_of(stage: Stage, video: Video, workflow: Workflow) -> tuple[Step, ...]:
    """What a viewer needs first comes first: the first chunk, then whatever else is urgent."""
    runs = []
    for kind in ORDER[stage]:
        count = _count(kind, video, workflow)
        urgent = min(count, _urgent_count(kind, _outline(workflow)))
        first = min(urgent, 1) if kind is Kind.CHUNK else 0
        for start, end in ((0, first), (first, urgent), (urgent, count)):
            if end > start:
                runs.append(step(kind, start, video, workflow).but(count=end - start))

    def lateness(run: Step) -> tuple[bool, bool]:
        return (run.kind, run.index) != (Kind.CHUNK, 0), not run.urgent

    return tuple(sorted(runs, key=lateness))


def step(kind: Kind, index: int, video: Video, workflow: Workflow) -> Step:
    outline = _outline(workflow)
    return Step(
        kind=kind,
        profile=workflow.name,
        index=index,
        timeout=_timeout(kind, video.source_of(workflow.name).size, outline),
        urgent=index < _urgent_count(kind, outline),
        transfer=kind in (Kind.SUBMIT, Kind.COLLECT, Kind.DELIVER, Kind.FETCH_MODEL)
        or (kind is Kind.FETCH and video.awaits_download),
        # Every video gets a poster unasked, whereas stills were ordered.
        optional=kind is Kind.PICTURES and not outline.has_stills,
    )


def opening_and_rest(runs: Sequence[Step], outline: Outline) -> tuple[list[Step], list[Step]]:
    """Of the steps that encode an output, those without which it cannot be offered."""
    opening: list[Step] = []
    rest: list[Step] = []
    for run in runs:
        count = {Kind.CHUNK: 1, Kind.SOUND: outline.sounds}.get(run.kind, math.inf)
        (opening if run.index < count else rest).append(run)
    return opening, rest


def needed_to_play(name: str, outline: Outline) -> tuple[str, ...]:
    sounds = tuple(step_name(name, Kind.SOUND, index) for index in range(outline.sounds))
    return (step_name(name, Kind.CHUNK), *sounds) if outline.chunks else sounds


def _outline(workflow: Workflow) -> Outline:
    return (workflow.outline if isinstance(workflow, Output) else None) or Outline()


def _count(kind: Kind, video: Video, workflow: Workflow) -> int:
    delivers = bool(video.destinations)
    if not isinstance(workflow, Output):
        source = video.source_of("")
        fetches = not (source.key or source.expired)
        return {Kind.FETCH: fetches, Kind.DELIVER: delivers}.get(kind, 0)
    if workflow.skipped:
        return 0
    outline = _outline(workflow)
    counts: dict[Kind, int]
    if workflow.transcribes:
        parts = workflow.speech.parts if workflow.speech else 0
        counts = {Kind.FETCH_MODEL: 1, Kind.LISTEN: 1, Kind.TRANSCRIBE: parts, Kind.CAPTION: 1}
    elif workflow.remote:
        counts = {Kind.SUBMIT: 1, Kind.COLLECT: 1}
    elif workflow.format == "gif":
        counts = {Kind.PREPARE: 1, Kind.GIF: 1}
    else:
        counts = {
            Kind.PREPARE: 1,
            Kind.SOUND: outline.sound_parts,
            Kind.SUBTITLES: outline.subtitles,
            Kind.CHUNK: outline.chunks,
            Kind.VERIFY: 1,
            Kind.COMPARE: 1,
            Kind.ASSEMBLE: not (workflow.on_demand or workflow.joins),
            Kind.PICTURES: not workflow.joins,
        }
    counts[Kind.CUSTOM] = outline.own_steps
    # The outputs that decide the video's state are delivered together, by its own workflow.
    counts[Kind.DELIVER] = delivers and not workflow.is_decisive
    return counts.get(kind, 0)


def _urgent_count(kind: Kind, outline: Outline) -> int:
    """How many of the first steps of this kind are urgent: those that open or close an output."""
    match kind:
        case Kind.CHUNK:
            return outline.opening_chunks
        case Kind.SOUND:
            return outline.sounds
        case Kind.SUBTITLES:
            return outline.subtitles
        case Kind.ASSEMBLE if outline.recoded_pixels:  # It takes as long as a whole encode.
            return 0
        case Kind.GIF | Kind.VERIFY | Kind.COMPARE | Kind.ASSEMBLE | Kind.PICTURES:
            return 1
    return 0


def _timeout(kind: Kind, source_bytes: int, outline: Outline) -> int:
    def to_move(size: int) -> int:
        return 120 + size // _SLOWEST_BYTES_PER_SECOND

    match kind:
        case Kind.FETCH:
            return to_move(source_bytes or _UNKNOWN_BYTES)
        case Kind.PREPARE | Kind.SUBMIT:
            return to_move(source_bytes)
        case Kind.COLLECT:
            return to_move(2 * source_bytes)
        case Kind.DELIVER:
            return to_move(_UNKNOWN_BYTES)
        case Kind.CHUNK | Kind.GIF:
            return 60 + outline.chunk_pixels // _SLOWEST_PIXELS_PER_SECOND
        case Kind.ASSEMBLE if outline.recoded_pixels:
            return 120 + outline.recoded_pixels // _SLOWEST_PIXELS_PER_SECOND
        case Kind.PICTURES:
            return 120 + int(outline.source_seconds) + 30 * outline.stills
        case Kind.FETCH_MODEL | Kind.TRANSCRIBE:  # On each machine, the first fetches the model.
            return to_move(_LARGEST_MODEL_BYTES)
        case Kind.LISTEN:
            return to_move(_LARGEST_MODEL_BYTES + 2 * source_bytes)
        case Kind.CAPTION:
            return 1200
        case Kind.CUSTOM:
            return 3600 + 30 * int(outline.seconds)
    return 120 + int(outline.source_seconds)  # The rest pass over the video faster than it plays.
