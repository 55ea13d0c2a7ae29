"""Which steps (RQ jobs) each kind of work consists of, and in which order they run.

This is the only module that knows that order.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from reelq.workflow.output import Outline, Output
from reelq.workflow.task import Kind, Span, Stage, Step, Workflow
from reelq.workflow.version import Source


class Pipeline(NamedTuple):
    """The kinds of step (RQ job) that one kind of work, such as an encode, consists of.

    Steps run stage by stage. Those of one stage run in parallel, except the custom Python
    functions that a profile names (`Kind.CUSTOM`), which run one at a time.
    """

    kinds: tuple[Kind, ...]
    only_opening: bool = False  # True if only enough is encoded for playback to start.
    # True if the work has low priority and runs last. It starts only after the outputs that the
    # video waits for are done. If it belongs to a pending trim, replacement or re-encode, it also
    # waits until viewers are switched to that version.
    comes_last: bool = False
    # True if the work makes a caption track. The track's times refer to the source file, so it need
    # not be made again when more of the video is trimmed off.
    makes_a_track: bool = False
    needs_source: bool = True  # False if the work can be done after the source file has expired.


_ENCODE = Kind.PREPARE, Kind.SOUND, Kind.SUBTITLES, Kind.CHUNK, Kind.VERIFY, Kind.COMPARE
PIPELINES: Mapping[str, Pipeline] = {
    "fetch": Pipeline((Kind.FETCH,)),
    "encode": Pipeline((*_ENCODE, Kind.ASSEMBLE, Kind.PICTURES, Kind.CUSTOM, Kind.DELIVER)),
    "on_demand": Pipeline((*_ENCODE, Kind.PICTURES), only_opening=True),
    "ladder": Pipeline((Kind.PREPARE, Kind.CHUNK, Kind.VERIFY, Kind.COMPARE, Kind.DELIVER)),
    "gif": Pipeline((Kind.PREPARE, Kind.GIF, Kind.CUSTOM, Kind.DELIVER)),
    "remote": Pipeline((Kind.SUBMIT, Kind.COLLECT, Kind.DELIVER)),
    "speech": Pipeline(
        (Kind.FETCH_MODEL, Kind.LISTEN, Kind.TRANSCRIBE, Kind.CAPTION, Kind.DELIVER),
        comes_last=True,
        makes_a_track=True,
    ),
    "remux": Pipeline((Kind.ASSEMBLE,), needs_source=False),
    "delivery": Pipeline((Kind.DELIVER,)),
}
STAGES: Mapping[Stage, tuple[Kind, ...]] = {
    Stage.FETCH: (Kind.FETCH, Kind.FETCH_MODEL),
    Stage.PLAN: (Kind.PREPARE, Kind.SUBMIT, Kind.LISTEN),
    Stage.ENCODE: (Kind.SOUND, Kind.SUBTITLES, Kind.CHUNK, Kind.GIF, Kind.COLLECT, Kind.TRANSCRIBE),
    Stage.CHECK: (Kind.VERIFY, Kind.COMPARE, Kind.ASSEMBLE, Kind.PICTURES, Kind.CAPTION),
    Stage.OWN_STEPS: (Kind.CUSTOM,),
    Stage.DELIVER: (Kind.DELIVER,),
}
TRANSFER_KINDS = Kind.SUBMIT, Kind.COLLECT, Kind.DELIVER, Kind.FETCH_MODEL

# A step's timeout allows for encoding and transfers as slow as the two speeds below. A machine or
# network that is slower still is treated as broken.
_SLOWEST_PIXELS_PER_SECOND = 1_000_000  # A sixtieth of the speed of one modest CPU core.
_SLOWEST_BYTES_PER_SECOND = 500_000
_UNKNOWN_BYTES = 100 * 10**9
_LARGEST_MODEL_BYTES = 3 * 10**9


def of(workflow: Workflow) -> Pipeline:
    return PIPELINES[workflow.pipeline]


def stage_of(kind: Kind) -> Stage:
    return next(stage for stage, kinds in STAGES.items() if kind in kinds)


def stage_after(stage: Stage | None) -> Stage | None:
    """The next stage. None stands for both "before the first" and "after the last"."""
    stages = [None, *STAGES, None]
    return stages[stages.index(stage) + 1]


def steps_of(stage: Stage, workflow: Workflow, source: Source) -> tuple[Step, ...]:
    """The steps of one stage, ordered so that playback can start soonest.

    The first video chunk comes first, then the other urgent steps, then the rest.
    """
    kinds = [kind for kind in STAGES[stage] if kind in of(workflow).kinds]
    runs = (
        run for kind in kinds for run in _runs(kind, 0, _count(kind, workflow), workflow, source)
    )
    return tuple(sorted(runs, key=lambda run: (run.span != Span(Kind.CHUNK), not run.urgent)))


def after_the_opening(output: Output, source: Source) -> tuple[Step, ...]:
    """The steps that encode the rest of an on-demand output, after its first seconds."""
    outline = _outline(output)
    sounds = _runs(Kind.SOUND, outline.sounds, outline.sound_parts, output, source)
    return *sounds, *_runs(Kind.CHUNK, outline.chunks_ahead, outline.chunks, output, source)


def needed_to_play(outline: Outline) -> tuple[str, ...]:
    sounds = tuple(Span(Kind.SOUND, index).name for index in range(outline.sounds))
    return (Span(Kind.CHUNK).name, *sounds) if outline.chunks else sounds


def step(span: Span, workflow: Workflow, source: Source) -> Step:
    kind, outline = span.kind, _outline(workflow)
    return Step(
        workflow=workflow.id,
        kind=kind,
        index=span.index_in_plan,
        first=span.first,
        end=span.end,
        timeout=timeout(kind, source.size, outline),
        urgent=span.index_in_plan < _urgent_count(kind, outline),
        transfer=kind in TRANSFER_KINDS or (kind is Kind.FETCH and source.awaits_download),
        # The pictures step makes the poster and any still images that the profile lists. Its
        # failure fails the output only if there are such stills.
        optional=kind is Kind.PICTURES and not outline.stills,
    )


def _runs(kind: Kind, first: int, count: int, workflow: Workflow, source: Source) -> list[Step]:
    """The steps of one kind with indexes from `first` up to, but not including, `count`.

    One `Step` stands for a range of consecutive steps. The ranges are split after the first video
    chunk and after the urgent steps, so that each can be scheduled separately.
    """
    cuts = {first, count, _urgent_count(kind, _outline(workflow)), int(kind is Kind.CHUNK)}
    marks = sorted(cut for cut in cuts if first <= cut <= count)
    return [
        step(Span(kind, start), workflow, source).but(count=end - start)
        for start, end in pairwise(marks)
    ]


def _outline(workflow: Workflow) -> Outline:
    return (workflow.outline if isinstance(workflow, Output) else None) or Outline()


def _count(kind: Kind, workflow: Workflow) -> int:
    if not isinstance(workflow, Output):
        return workflow.is_awaited if isinstance(workflow, Source) else 1
    if workflow.skipped:
        return 0
    outline, only_opening = _outline(workflow), of(workflow).only_opening
    counts = {
        Kind.CHUNK: min(outline.chunks, outline.chunks_ahead) if only_opening else outline.chunks,
        Kind.SOUND: outline.sounds if only_opening else outline.sound_parts,
        Kind.SUBTITLES: outline.subtitles,
        Kind.TRANSCRIBE: workflow.speech.parts if workflow.speech else 0,
        Kind.CUSTOM: outline.own_steps,
    }
    return counts.get(kind, 1)


def _urgent_count(kind: Kind, outline: Outline) -> int:
    """How many steps of this kind, counted from the first, go through the urgent queues.

    Urgent steps are those needed for playback to start, and the last ones that finish an output.
    """
    match kind:
        case Kind.CHUNK:
            return outline.opening_chunks
        case Kind.SOUND:
            return outline.sounds
        case Kind.SUBTITLES:
            return outline.subtitles
        # The downloadable file needs a different codec from the segments, so assembling it takes as
        # long as a whole encode. Such a long step must not jump the queue.
        case Kind.ASSEMBLE if outline.recoded_pixels:
            return 0
        case Kind.GIF | Kind.VERIFY | Kind.COMPARE | Kind.ASSEMBLE | Kind.PICTURES:
            return 1
    return 0


def timeout(kind: Kind, source_bytes: int, outline: Outline) -> int:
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
        # A FETCH_MODEL, TRANSCRIBE or LISTEN step has to download the speech model if its machine
        # does not have the model yet.
        case Kind.FETCH_MODEL | Kind.TRANSCRIBE:
            return to_move(_LARGEST_MODEL_BYTES)
        case Kind.LISTEN:
            return to_move(_LARGEST_MODEL_BYTES + 2 * source_bytes)
        case Kind.CAPTION:
            return 1200
        case Kind.CUSTOM:
            return 3600 + 30 * int(outline.seconds)
    return 120 + int(outline.source_seconds)  # All other steps run faster than real time.
