"""The changes that attempts make to a video, as functions from record to record.

`changes.py` has those that users make. `advance.py` runs after each of either.
"""

from collections.abc import Iterable, Sequence

from reelq.base.errors import Fault, Stale
from reelq.workflow import captioning, order, watching
from reelq.workflow.addressees import Destination
from reelq.workflow.outline import Outline
from reelq.workflow.output import Check, Error, Output, State, Workflow
from reelq.workflow.result import StepResult
from reelq.workflow.retry import RetryPolicy
from reelq.workflow.slot import Slot
from reelq.workflow.steps import CheckFailed, Kind, Stage
from reelq.workflow.video import Retired, Video

MAX_WARNINGS = 20
# A replaced output's files stay this long beyond twice its length, for viewers in mid-play.
RETIRED_SECONDS = 3600


def admit(video: Video) -> Video:
    if video.admitted or not video.has_work:
        raise Stale
    return video.but(admitted=True)


def claim(
    video: Video, name: str, dispatch_id: int, *, token: str, worker: str, now: float
) -> Video:
    slot = video.slots.get(name)
    if not slot or slot.dispatch_id != dispatch_id or slot.token not in (None, token):
        raise Stale
    workflow = video.workflow(slot.step.profile)
    attempts = video.tally.attempts + 1 if slot.error else video.tally.attempts
    return video.with_workflow(workflow.but(started_at=workflow.started_at or now)).but(
        slots=video.slots | {name: slot.but(token=token, worker=worker, error=None, due=now)},
        tally=video.tally.but(attempts=max(1, attempts)),
        started_at=video.started_at or now,
    )


def complete(video: Video, name: str, token: str, result: StepResult, now: float) -> Video:
    video, slot = _release(video, name, token, now)
    if slot.step.kind is Kind.FETCH and slot.step.transfer:
        video = video.but(admitted=False)  # It had a place to download; now it needs one to encode.
    if result.source:
        video = video.with_source_of(slot.step.profile, result.source)
    if result.start_over:
        video = _without_remote_job(video, slot.step.profile)
    if result.captions is not None:
        video = captioning.with_automatic(video, result.captions)
    workflow = video.workflow(slot.step.profile)
    if isinstance(workflow, Output):
        workflow = _with_result(workflow, name, result)
    encoded = video.tally.encoded_seconds + result.work
    video = video.but(tally=video.tally.but(encoded_seconds=encoded))
    return video.with_workflow(_warned(workflow, result.warnings))


def _with_result(output: Output, step_name: str, result: StepResult) -> Output:
    if result.start_over:
        return output.but(stage=None, remote=result.start_over == "remote")
    if result.skipped:
        return output.but(skipped=True, hls=False, dash=False, on_demand=False)
    if speech := result.speech:
        speech = speech.but(heard=(output.speech or speech).heard | speech.heard)
        return output.but(speech=speech, work_done=speech.share_done)
    if result.plan:
        outline = Outline.of(result.plan)
        needed = order.needed_to_play(output.name, outline)
        output = output.but(outline=outline, needed_to_play=needed)
    if result.seconds:
        output = output.but(seconds=round(result.seconds, 3), renditions=tuple(result.renditions))
    kept_bytes = result.media.size if result.media and output.hls else 0
    return output.but(
        remote_job=result.remote_job or output.remote_job,
        needed_to_play=tuple(name for name in output.needed_to_play if name != step_name),
        work_done=output.work_done + result.work,
        segment_bytes=output.segment_bytes + kept_bytes,
        files=output.files | {file.name: file for file in result.files},
        checks=_merged(output.checks, result.checks),
    )


def sent(video: Video, name: str, shipment: str, count: int) -> Video:
    """The first so many files of a list have arrived, so a later attempt can start after them."""
    workflow = video.workflow(name)
    return video.with_workflow(workflow.but(sent=workflow.sent | {shipment: count}))


def delivered(
    video: Video, name: str, number: int, place: Destination, warnings: Iterable[str]
) -> Video:
    """A workflow's delivery has reached one destination, which a later attempt can leave out."""
    workflow, places = video.workflow(name), list(video.destinations)
    places[number] = place
    workflow = _warned(workflow.but(delivered=(*workflow.delivered, number), sent={}), warnings)
    return video.but(destinations=tuple(places)).with_workflow(workflow)


def hand_back(video: Video, name: str, token: str, now: float, delay: float = 0) -> Video:
    """The attempt stopped through no fault of the step, so it is not counted."""
    video, slot = _release(video, name, token, now)
    return requeue(video, slot, now + delay)


def fail_attempt(
    video: Video, name: str, token: str, fault: Fault, policy: RetryPolicy, now: float
) -> Video:
    """Try again, redo what a check refused, or give up on the step."""
    video, slot = _release(video, name, token, now)
    slot, error = slot.but(failures=slot.failures + 1), Error.of(fault)
    profile = slot.step.profile
    if isinstance(fault, CheckFailed):
        output = video.in_work(profile)
        again = [
            order.step(kind, index, video, output).but(first=first, end=end)
            for kind, index, first, end in fault.redo
        ]
        if output.checked and again[0].kind is Kind.PREPARE:  # It must play until it is replaced.
            video = remake(_given_back(video, slot), profile)
            return video.with_workflow(video.in_work(profile).but(redone=(again[0].name,)))
        if not any(step.name in output.redone for step in again):
            return _redo(video, output.but(todo=tuple(again)))
        failed = Check(profile=profile, name=fault.check, ok=False, detail=fault.message)
        video = video.with_workflow(output.but(checks=_merged(output.checks, [failed])))
    elif (delay := policy.delay(fault, slot.failures)) is not None:
        return requeue(video, slot.but(error=error), now + delay)
    if slot.step.viewer and video.in_work(profile).checked:  # A later viewer may have more luck.
        return _given_back(video, slot)
    if slot.step.optional:
        warning = f"The {slot.step.kind} could not be made: {error.message}"
        return video.with_workflow(_warned(video.workflow(profile), [warning]))
    if slot.failures > 1:
        error = error.but(message=f"{error.message} Gave up after {slot.failures} attempts.")
    return stop(requeue(video, slot, now), profile, State.FAILED, error)


def _given_back(video: Video, slot: Slot) -> Video:
    return video.with_workflow(watching.put_back(video.in_work(slot.step.profile), [slot.step]))


def _redo(video: Video, output: Output) -> Video:
    """Go back to the stage of the faulty steps, which are `output.todo`. Later stages run again."""
    stage = order.stage_of(output.todo[0].kind)
    redone = (*output.redone, *(step.name for step in output.todo))
    dropped = video.background_slots_of(output)
    if stage is Stage.PLAN:  # Nothing that was made from the old plan fits the new one.
        dropped = video.slots_of(output)
        output = output.afresh().but(
            state=output.state, todo=output.todo, started_at=output.started_at
        )
    video = _without(video, dropped).with_workflow(output.but(stage=stage, redone=redone))
    return video.but(tally=video.tally.but(attempts=video.tally.attempts + 1))


def remake(video: Video, name: str, *, remote: bool = False) -> Video:
    """Start a checked output afresh beside itself. Nothing more is made for the old one."""
    if name not in video.remakes:
        video = take_back_steps(video, video.outputs[name])
    old = video.outputs[name]
    new = old.afresh().but(key=video.new_key(name), remote=remote, in_background=True)
    return video.but(
        outputs=video.outputs | {name: old.but(state=State.FINISHED, error=None)},
        remakes=video.remakes | {name: new},
    )


def retire(video: Video, output: Output, now: float) -> Video:
    retired = Retired(until=now + RETIRED_SECONDS + 2 * (output.seconds or 0), output=output)
    held = video.leftovers
    return video.but(leftovers=held.but(retired=held.retired | {output.key: retired}))


def stop(video: Video, name: str, state: State, error: Error | None = None) -> Video:
    """End a workflow early. What it has finished is kept, so that a retry can go on from there."""
    workflow = video.workflow(name)
    video = take_back_steps(video, workflow)
    if isinstance(workflow, Output) and workflow.remote and not workflow.checked:
        video = _without_remote_job(video, name)
        video = video.with_workflow(video.workflow(name).but(stage=None, todo=()))
    return video.with_workflow(video.workflow(name).but(state=state, error=error))


def take_back_steps(video: Video, workflow: Workflow) -> Video:
    """Return its handed-out steps to its list. Attempts that run them can no longer publish."""
    steps = [slot.step for slot in video.slots_of(workflow)]
    video = _without(video, video.slots_of(workflow))
    workflow = workflow.but(todo=(*(step for step in steps if not step.viewer), *workflow.todo))
    if isinstance(workflow, Output):
        for_viewers = (*(step for step in steps if step.viewer), *workflow.wanted)
        workflow = watching.put_back(workflow.but(wanted=()), for_viewers)
    return video.with_workflow(workflow)


def _warned(workflow: Workflow, warnings: Iterable[str]) -> Workflow:
    distinct = tuple(dict.fromkeys((*workflow.warnings, *warnings)))
    return workflow.but(warnings=distinct[:MAX_WARNINGS])


def _without_remote_job(video: Video, name: str) -> Video:
    """The job joins the video's leftovers, where a chore finds it and has it cancelled."""
    output = video.in_work(name)
    if not output.remote_job:
        return video
    unwanted = (*video.leftovers.remote_jobs, output.remote_job)
    video = video.but(leftovers=video.leftovers.but(remote_jobs=unwanted))
    return video.with_workflow(output.but(remote_job=None))


def _without(video: Video, slots: Sequence[Slot]) -> Video:
    return video.but(slots={name: slot for name, slot in video.slots.items() if slot not in slots})


def _release(video: Video, name: str, token: str, now: float) -> tuple[Video, Slot]:
    slots = dict(video.slots)
    slot = slots.pop(name, None)
    if not slot or slot.token != token:
        raise Stale
    worked = 0 if slot.step.transfer else now - slot.due
    tally = video.tally.but(worker_seconds=video.tally.worker_seconds + worked)
    return video.but(slots=slots, tally=tally), slot


def requeue(video: Video, slot: Slot, due: float) -> Video:
    slot = slot.but(token=None, worker=None, dispatch_id=video.lock_version, due=due)
    return video.but(slots=video.slots | {slot.step.name: slot})


def _merged(old: Iterable[Check], new: Iterable[Check]) -> tuple[Check, ...]:
    return tuple({check.name: check for check in (*old, *new)}.values())
