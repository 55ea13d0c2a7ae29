"""What follows from any change: stages open, steps are handed out, and states are derived.

pending -> submitting -> transcoding -> finished
   ^           |              |     \\-> failed | cancelled
   \\-----------+--------------/

Each workflow goes through these states, and the video's state follows from theirs.
"""

from reelq.workflow import changes, lifecycle, order, revising, watching
from reelq.workflow.output import Error, Output, State, Workflow
from reelq.workflow.slot import Slot
from reelq.workflow.steps import Stage, Step
from reelq.workflow.video import Revision, Video


def step_limit(workers: int, busy_videos: int) -> int:
    """How many steps a video may have out: every worker if it is alone, else twice its share."""
    return max(1, min(workers, max(4, 2 * workers // max(busy_videos, 1))))


def advance(video: Video, limit: int, now: float) -> Video:
    video = _open_all_stages(_without_stranded_companions(revising.unpark_when_due(video)), now)
    if (concluded := revising.conclude(video, now)) is not video:
        video = _open_all_stages(concluded, now)
    for name in video.outputs:
        while step := watching.next_wanted(video, output := video.in_work(name)):
            others = tuple(other for other in output.wanted if other != step)
            video = _with_slot(video.with_workflow(output.but(wanted=others)), step, now)
    if not video.has_work:
        video = video.but(admitted=False)
    while video.admitted and (workflow := _next_in_turn(video, limit, now)):
        video = _hand_out(video, workflow, now)
    for workflow in video.workflows:
        if not workflow.state.settled:
            video = video.with_workflow(_with_working_state(workflow, video.slots_of(workflow)))
    state, error = _state_of(video)
    settled_at = video.settled_at if state is video.state else now
    return video.but(state=state, error=error, settled_at=settled_at if state.settled else None)


def _without_stranded_companions(video: Video) -> Video:
    """A companion would wait for ever for a host that has stopped."""
    for output in (video.outputs | video.remakes).values():
        host = video.host_of(output) if output.joins and not output.state.settled else None
        if host and host.state.stopped and not host.checked:
            video = lifecycle.stop(video, output.name, State.CANCELLED)
    return video


def _open_all_stages(video: Video, now: float) -> Video:
    """Each workflow comes after those that it may be waiting for."""
    outputs = (video.outputs | video.remakes).values()
    in_order = sorted(outputs, key=lambda output: (output.transcribes, bool(output.joins)))
    for name in (*(output.name for output in in_order), ""):
        video = _open_stages(video, name, now)
        video = _open_stages(_completed_if_all_watched(video, name), name, now)
    return video


def _completed_if_all_watched(video: Video, name: str) -> Video:
    """Once viewers have had every segment made, an output on demand gets its download too."""
    output = video.workflow(name)
    if not (isinstance(output, Output) and output.on_demand and output.state is State.FINISHED):
        return video
    if output.deferred or output.wanted or video.slots_of(output):
        return video
    return changes.make_whole(video, name)


def _has_steps_left(video: Video, workflow: Workflow) -> bool:
    if not isinstance(workflow, Output):
        return bool(workflow.todo or video.slots_of(workflow))
    if workflow.on_demand:  # It is finished with its opening, however much is being watched.
        return bool(workflow.todo or video.background_slots_of(workflow))
    return bool(workflow.todo or workflow.wanted or video.slots_of(workflow))


def _open_stages(video: Video, name: str, now: float) -> Video:
    """Move a workflow on from a stage that is done, past any stages in which it has no step."""
    while True:
        workflow = video.workflow(name)
        if _has_steps_left(video, workflow) or not video.can_go_on(workflow):
            return video
        if isinstance(workflow, Revision) and video.source_of("").key:
            return video
        stage = order.stage_after(workflow.stage)
        if stage is Stage.DELIVER and isinstance(workflow, Output) and video.is_revised(name):
            ready = workflow.but(checked=True, state=State.FINISHED, error=None)
            return video.with_workflow(ready)  # It waits here for the revision's other outputs.
        todo = order.steps_of(stage, video, workflow) if stage else ()
        workflow = workflow.but(stage=stage or workflow.stage, todo=todo)
        if stage is Stage.ENCODE and isinstance(workflow, Output) and workflow.on_demand:
            workflow = _with_only_its_opening(workflow)
        if stage is None or (stage is Stage.DELIVER and not todo):
            workflow = workflow.but(state=State.FINISHED, error=None)
        if stage is Stage.DELIVER and isinstance(workflow, Output):
            video = _checked(video, workflow.but(checked=True, whole=not workflow.on_demand), now)
        else:
            video = video.with_workflow(workflow)


def _with_only_its_opening(output: Output) -> Output:
    assert output.outline
    opening, rest = order.opening_and_rest(output.todo, output.outline)
    return output.but(todo=tuple(opening), deferred=tuple(rest), on_demand=bool(rest))


def _checked(video: Video, output: Output, now: float) -> Video:
    """Publish an output's files. A remake takes its predecessor's place in the same commit."""
    if output.name in video.remakes:
        video = lifecycle.retire(video, video.outputs[output.name], now)
    return video.but(
        outputs=video.outputs | {output.name: output},
        remakes={name: other for name, other in video.remakes.items() if name != output.name},
    )


def _next_in_turn(video: Video, limit: int, now: float) -> Workflow | None:
    """The workflow whose next step should be handed out now, if there is room for one.

    Steps that wait for a later try or for another server take no room from other workflows, so an
    output whose remote encoder is away holds nothing up.
    """
    background = (slot for slot in video.slots.values() if not slot.step.viewer)
    busy = sum(slot.is_active(now) and not slot.step.transfer for slot in background)

    def has_room(workflow: Workflow) -> bool:
        own_limit = 1 if workflow.stage is Stage.OWN_STEPS else limit
        is_free = workflow.todo[0].transfer or busy < limit
        return is_free and len(video.background_slots_of(workflow)) < own_limit

    def lateness(workflow: Workflow) -> tuple[bool, bool]:
        step = workflow.todo[0]
        return not is_awaited(workflow), not (step.urgent or step.submits)

    ready = (w for w in video.workflows if w.todo and video.can_go_on(w) and has_room(w))
    return min(ready, key=lateness, default=None)


def _hand_out(video: Video, workflow: Workflow, now: float) -> Video:
    run, *todo = workflow.todo
    if run.count > 1:
        todo.insert(0, run.but(index=run.index + 1, count=run.count - 1))
    return _with_slot(video.with_workflow(workflow.but(todo=tuple(todo))), run.but(count=1), now)


def _with_slot(video: Video, step: Step, now: float) -> Video:
    slot = Slot(step=step, dispatch_id=video.lock_version, due=now)
    return video.but(slots=video.slots | {step.name: slot})


def _with_working_state(workflow: Workflow, slots: list[Slot]) -> Workflow:
    if error := next((slot.error for slot in slots if slot.error), None):
        return workflow.but(state=State.PENDING, error=error)
    if running := [slot.step for slot in slots if slot.token]:
        is_submitting = all(step.submits for step in running)
        state = State.SUBMITTING if is_submitting else State.TRANSCODING
    else:
        upcoming = [*(slot.step for slot in slots), *workflow.todo]
        has_begun = workflow.state is not State.PENDING and not all(s.submits for s in upcoming)
        state = State.TRANSCODING if has_begun else State.PENDING
    return workflow.but(state=state, error=None)


def is_awaited(workflow: Workflow) -> bool:
    return (
        workflow.is_awaited if isinstance(workflow, Output) else not isinstance(workflow, Revision)
    )


def _state_of(video: Video) -> tuple[State, Error | None]:
    """Unfinished while anything that it waits for can go on; then as its required work ended."""
    going = [w for w in video.workflows if is_awaited(w) and video.can_go_on(w)]
    if video.admitted and any(isinstance(w, Output) and w.joins and not w.error for w in going):
        return State.TRANSCODING, None  # A companion only carries on what its host has begun.
    for state in (State.TRANSCODING, State.SUBMITTING):
        if any(workflow.state is state for workflow in going):
            return state, None
    if going:
        return State.PENDING, next((workflow.error for workflow in going if workflow.error), None)
    decisive = [video.own, *(output for output in video.outputs.values() if output.is_decisive)]
    for state in (State.FAILED, State.CANCELLED):
        if stopped := [workflow for workflow in decisive if workflow.state is state]:
            return state, stopped[0].error
    return State.FINISHED, None
