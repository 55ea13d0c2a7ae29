"""What viewers do to an output that is not all encoded: they pull its segments forward.

Every segment that is not made yet belongs to exactly one step, so none is encoded twice. A viewer's
request splits the steps that wait in the background, and moves the wanted part to the front.
"""

from collections.abc import Iterable, Iterator, Sequence

from reelq.base.errors import Stale
from reelq.workflow.output import Output
from reelq.workflow.slot import Slot
from reelq.workflow.steps import Haste, Span, Step
from reelq.workflow.video import Video

# How many steps of each kind and haste a viewer may have out. One at a time gets all the cores,
# and so is ready soonest. A second that is waited for lets a viewer jump again at once.
_AT_ONCE = {Haste.WAITED_FOR: 2, Haste.AHEAD: 1, None: 1}


def ask(video: Video, name: str, viewer: str, span: Span, haste: Haste | None) -> Video:
    """Have the span's first segment made next, with as much of the rest as comes with it.

    If a running step has it, that step is told to stop before it. The caller must leave alone one
    that has reached the segment, which `holder` finds.
    """
    slot = holder(video, name, span)
    if slot and slot.step.viewer and (slot.token or slot.error or _is_as_quick(slot.step, haste)):
        raise Stale
    if slot:
        video = _released_from(video, slot, span.first)
    output = video.in_work(name)
    held = next((step for step in output.wanted if _has(step, span)), None)
    if held and _is_as_quick(held, haste):
        raise Stale
    output = _unwanted(output, [held] if held else [])
    output, taken = _taken(output, span)
    if not taken:
        raise Stale
    steps = (step.but(viewer=viewer, haste=haste) for step in taken)
    return video.with_workflow(output.but(wanted=(*output.wanted, *steps)))


def stay_ahead(video: Video, name: str, viewer: str, spans: Sequence[Span]) -> Video:
    """Have these made for the viewer too, in place of what it was to need before it jumped."""
    output = before = video.in_work(name)
    outdated = [
        step
        for step in output.wanted
        if (step.viewer, step.haste, step.kind) == (viewer, Haste.AHEAD, spans[0].kind)
        and not any(_has(step, span) for span in spans)
    ]
    output = _unwanted(output, outdated)
    for span in spans:
        output, taken = _taken(output, span)
        steps = (step.but(viewer=viewer, haste=Haste.AHEAD) for step in taken)
        output = output.but(wanted=(*output.wanted, *steps))
    if output == before:
        raise Stale
    return video.with_workflow(output)


def withdraw(video: Video, name: str, viewer: str, span: Span) -> Video:
    """The viewer has stopped waiting. A step that has begun goes on, so that its work is kept."""
    output, slot = video.in_work(name), holder(video, name, span)
    if slot and slot.step.viewer == viewer and not slot.token:
        return _released_from(video, slot, slot.step.first)
    if steps := [step for step in output.wanted if step.viewer == viewer and _has(step, span)]:
        return video.with_workflow(_unwanted(output, steps))
    raise Stale


def shorten(video: Video, slot: Slot, end: int) -> Video:
    """Tell a running step to stop before this segment. The rest goes back to the background."""
    held = video.slots.get(slot.step.name)
    if not held or held.token != slot.token or (held.step.end is not None and held.step.end <= end):
        raise Stale
    return _released_from(video, held, end)


def is_in_background(output: Output, span: Span) -> bool:
    """Whether the span's first segment is neither made, nor handed out, nor asked for."""
    return any(_has(run, span) for run in (*output.todo, *output.deferred))


def holder(video: Video, name: str, span: Span) -> Slot | None:
    """The handed-out step that has the span's first segment."""
    slots = video.slots_of(video.in_work(name))
    return next((slot for slot in slots if _has(slot.step, span)), None)


def next_wanted(video: Video, output: Output) -> Step | None:
    """The first that can be handed out now. These need no place among the busy videos."""
    out = [slot.step for slot in video.slots_of(output)]

    def has_room(step: Step) -> bool:
        alike = (step.viewer, step.kind, step.haste)
        return sum((s.viewer, s.kind, s.haste) == alike for s in out) < _AT_ONCE[step.haste]

    return next(filter(has_room, output.wanted), None)


def put_back(output: Output, steps: Iterable[Step]) -> Output:
    """Return steps to the background, or on demand to those that nobody has asked for."""
    plain = tuple(step.but(viewer=None, haste=None) for step in steps)
    if output.on_demand:
        return output.but(deferred=(*plain, *output.deferred))
    return output.but(todo=(*plain, *output.todo))


def _is_as_quick(step: Step, haste: Haste | None) -> bool:
    return haste is None or step.haste is Haste.WAITED_FOR


def _has(step: Step, span: Span) -> bool:
    is_its_kind = step.kind is span.kind and 0 <= span.index_in_plan - step.index < step.count
    return is_its_kind and step.first <= span.first and (step.end is None or span.first < step.end)


def _unwanted(output: Output, steps: Sequence[Step]) -> Output:
    others = tuple(step for step in output.wanted if step not in steps)
    return put_back(output.but(wanted=others), steps)


def _released_from(video: Video, slot: Slot, first: int) -> Video:
    """Take a handed-out step's segments from `first` on away from it."""
    step, slots = slot.step, dict(video.slots)
    if slot.token and first > step.first:
        slots[step.name] = slot.but(step=step.but(end=first))
        step = step.but(first=first)
    else:
        del slots[step.name]
    return video.but(slots=slots).with_workflow(put_back(video.in_work(step.profile), [step]))


def _taken(output: Output, span: Span) -> tuple[Output, list[Step]]:
    """Cut the span out of the step in the background that has its first segment, if one has."""
    taken = []

    def without_span(runs: Iterable[Step]) -> Iterator[Step]:
        for run in runs:
            if _has(run, span):
                middle, around = _split(run, span)
                taken.append(middle)
                yield from around
            else:
                yield run

    todo, deferred = tuple(without_span(output.todo)), tuple(without_span(output.deferred))
    return output.but(todo=todo, deferred=deferred), taken


def _split(run: Step, span: Span) -> tuple[Step, list[Step]]:
    index, after_run = span.index_in_plan, run.index + run.count
    own = run.but(index=index, count=1)
    end = min((each for each in (span.end, own.end) if each is not None), default=None)
    around = []
    if index > run.index:
        around.append(run.but(count=index - run.index))
    if span.first > own.first:
        around.append(own.but(end=span.first))
    if end is not None and end != own.end:
        around.append(own.but(first=end))
    if index + 1 < after_run:
        around.append(run.but(index=index + 1, count=after_run - index - 1))
    return own.but(first=span.first, end=end), around
