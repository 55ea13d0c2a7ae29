"""Decide what happens next, after every change to a video's record.

`advance` starts the next stage of each workflow (the work on one output, source or delivery),
switches viewers to a new version of the video once it is ready, picks the steps to queue, and
updates the states.

pending -> submitting -> transcoding -> finished
   ^           |              |     \\-> failed | cancelled
   \\-----------+--------------/

Each workflow goes through these states, and the video's state is derived from its workflows'.
"""

from reelq.workflow import attempts, pipelines, revisions, tracks
from reelq.workflow.output import Output
from reelq.workflow.task import Error, Slot, Stage, State, Workflow
from reelq.workflow.video import Video

# A video may run this many steps at once even when many other videos share the workers. If there
# are fewer workers than this, the limit is the number of workers.
_LEAST_STEP_LIMIT = 4


def step_limit(workers: int, sharers: int) -> int:
    """How many steps (RQ jobs) one video may run at once.

    `sharers` is the number of owners with active videos, times the number of active videos of this
    video's owner. So `workers / sharers` is the video's fair share of the workers. The limit is
    twice that share and at least `_LEAST_STEP_LIMIT`, but never more than the number of workers.
    """
    return max(1, min(workers, max(_LEAST_STEP_LIMIT, 2 * workers // sharers)))


def advance(video: Video, limit: int, now: float) -> Video:
    video = _open_all_stages(_pruned(video))
    if (swapped := revisions.swap_if_ready(video, now)) is not video:
        video = _open_all_stages(_pruned(swapped))
    video = without_edited_chapters(_with_new_tracks(video))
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


def _pruned(video: Video) -> Video:
    """Cancel and remove sources and outputs that no served or pending version of the video uses.

    Replaced outputs stay in the record until their grace period ends. Garbage collection later
    deletes the files of whatever is removed from the record.
    """
    for workflow in (*video.sources.values(), *video.outputs.values()):
        if not any(version.has(workflow) for version in video.versions):
            if not workflow.state.settled:
                video = attempts.stop(video, workflow.id, State.CANCELLED)
        elif not (video.is_live(workflow) or video.latest.has(workflow)):
            # This work belongs only to a pending version that has failed, so pause it.
            video = attempts.take_back_steps(video, workflow)
    used = {*video.retired, *(key for v in video.versions for key in v.outputs.values())}
    outputs = {key: output for key, output in video.outputs.items() if key in used}
    clocks = {output.source for output in outputs.values()}
    return video.but(
        outputs=outputs,
        sources={version.source: video.sources[version.source] for version in video.versions},
        tracks=tuple(track for track in video.tracks if track.source in clocks),
    )


def _with_new_tracks(video: Video) -> Video:
    """Move newly made captions and chapters from the outputs being served to `video.tracks`.

    Captions can be uploaded before the video's duration is known. Once it is known, this function
    also shifts such captions, if necessary, so that their cues fall within the video.
    """
    for output in (output for output in video.live_outputs if output.tracks):
        for track in output.tracks:
            video = video.but(tracks=tracks.with_made(video.tracks, track))
        video = video.with_workflow(output.but(tracks=()))
    if any(track.unplaced for track in video.tracks) and (seconds := video.main_output.seconds):
        video = video.but(tracks=tuple(tracks.placed(track, seconds) for track in video.tracks))
    return video


def without_edited_chapters(video: Video) -> Video:
    """Remove the source's embedded chapters from downloadable files once a user has edited them.

    If a finished output is being served, its file is remuxed in the background, even if an earlier
    remux was cancelled. If the output has been replaced and will soon be deleted, its file is
    simply dropped.
    """
    for output in video.outputs.values():
        clean = tuple(file for file in output.files if not file.has_chapters)
        if clean == output.files or not tracks.has_edited_chapters(video.tracks, output.source):
            continue
        was_cancelled = output.pipeline == "remux" and output.state is State.CANCELLED
        if output.id in video.retired:
            video = video.with_workflow(output.but(files=clean))
        elif video.is_live(output) and (output.state is State.FINISHED or was_cancelled):
            again = output.but(pipeline="remux", state=State.PENDING, stage=None, todo=())
            video = _open_stages(video.with_workflow(again.but(in_background=True)), output.id)
    return video


def _open_all_stages(video: Video) -> Video:
    """Advance all of the video's work past its completed stages, until nothing changes.

    One pass is not enough, as progress in one piece of work can unblock another. For example, an
    output that was added later is copied to the destinations only after the original outputs have
    been.
    """
    while True:
        before = video
        for workflow in video.workflows:
            video = _open_stages(video, workflow.id)
        if video is before:
            return video


def _open_stages(video: Video, workflow_id: str) -> Video:
    """If this work has completed its stage, put the next stage's steps on its to-do list.

    Stages without steps are skipped. After the last stage, the work is marked finished.
    """
    while True:
        workflow = video.workflow(workflow_id)
        if isinstance(workflow, Output) and _is_to_be_completed(workflow):
            video = video.with_workflow(workflow := _reopened_for_the_rest(video, workflow))
        if workflow.todo or video.slots_of(workflow) or not video.can_go_on(workflow):
            return video
        stage = pipelines.stage_after(workflow.stage)
        todo = pipelines.steps_of(stage, workflow, video.source_of(workflow)) if stage else ()
        if stage is Stage.DELIVER and not _delivers(video, workflow):
            todo = ()
        workflow = workflow.but(stage=stage or workflow.stage, todo=todo)
        if stage is None or (stage is Stage.DELIVER and not todo):
            workflow = workflow.but(state=State.FINISHED, error=None)
        if stage is Stage.DELIVER and isinstance(workflow, Output):
            workflow = workflow.but(
                checked=True, whole=workflow.skipped or not workflow.is_on_demand
            )
        video = video.with_workflow(workflow)


def _delivers(video: Video, workflow: Workflow) -> bool:
    """Whether this work ends with a step that copies files to the video's destinations.

    A video's required outputs have no such step: `video.delivery` copies them all together.
    """
    is_sent_with_others = isinstance(workflow, Output) and video.is_decisive(workflow)
    return bool(video.destinations) and not is_sent_with_others


def _is_to_be_completed(output: Output) -> bool:
    is_asked_for = output.is_on_demand and not (output.recipe.on_demand or output.skipped)
    return is_asked_for and output.state is State.FINISHED


def _reopened_for_the_rest(video: Video, output: Output) -> Output:
    return output.but(
        pipeline=output.recipe.pipeline,
        todo=pipelines.after_the_opening(output, video.source_of(output)),
        state=State.PENDING,
        stage=Stage.ENCODE,
        in_background=True,
    )


def _next_in_turn(video: Video, limit: int, now: float) -> Workflow | None:
    """The piece of work, such as an encode, whose next step should be queued now, or None.

    The video may have `limit` steps queued or running. Steps that wait for a retry or for another
    server are not counted for the video, so an output whose remote encoder is down does not hold up
    other outputs. Each output has its own limit too, which counts all of its steps.
    """
    busy = sum(slot.is_active(now) and not slot.step.transfer for slot in video.slots.values())

    def has_room(workflow: Workflow) -> bool:
        own_limit = 1 if workflow.stage is Stage.OWN_STEPS else limit
        is_free = workflow.todo[0].transfer or busy < limit
        return is_free and len(video.slots_of(workflow)) < own_limit

    def lateness(workflow: Workflow) -> tuple[bool, bool]:
        step = workflow.todo[0]
        return not video.is_awaited(workflow), not (step.urgent or step.submits)

    ready = (w for w in video.workflows if w.todo and video.can_go_on(w) and has_room(w))
    return min(ready, key=lateness, default=None)


def _hand_out(video: Video, workflow: Workflow, now: float) -> Video:
    run, *todo = workflow.todo
    if run.count > 1:
        todo.insert(0, run.but(index=run.index + 1, count=run.count - 1))
    slot = Slot(step=run.but(count=1), dispatch_id=video.lock_version, due=now)
    video = video.with_workflow(workflow.but(todo=tuple(todo)))
    return video.but(slots=video.slots | {run.name: slot})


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


def _state_of(video: Video) -> tuple[State, Error | None]:
    """Derive the video's state and error from the states and errors of its pieces of work.

    The video is unfinished while any work that it waits for can still proceed. After that, the
    video fails if any required work has failed, or is cancelled if any was cancelled. Otherwise the
    video is finished.
    """
    going = [w for w in video.workflows if video.is_awaited(w) and video.can_go_on(w)]
    follows_on = (isinstance(w, Output) and w.recipe.follows and not w.error for w in going)
    if video.admitted and any(follows_on):
        # Extra AV1 renditions start encoding only after the H.264 renditions are done. Keep
        # reporting `transcoding` in between, so that the video does not go back to `pending`.
        return State.TRANSCODING, None
    for state in (State.TRANSCODING, State.SUBMITTING):
        if any(workflow.state is state for workflow in going):
            return state, None
    if going:
        return State.PENDING, next((workflow.error for workflow in going if workflow.error), None)
    for state in (State.FAILED, State.CANCELLED):
        if stopped := [w for w in video.workflows if video.is_decisive(w) and w.state is state]:
            return state, stopped[0].error
    return State.FINISHED, None
