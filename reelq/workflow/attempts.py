"""How a video's record changes when a worker starts, finishes or fails a step (one RQ job).

Each function takes the record and returns a new one, without I/O. `changes.py` and `revisions.py`
have the changes that users make. `scheduling.advance` runs after every change.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from reelq.base.errors import Conflict, Fault, Stale
from reelq.packaging.presentation import StepMedia
from reelq.planning.plan import WholePlan
from reelq.workflow import pipelines, revisions
from reelq.workflow.output import Check, File, Outline, Output, RemoteJob, Rendition, Speech
from reelq.workflow.task import (
    PLAN_AGAIN,
    CheckFailed,
    Error,
    Kind,
    RetryPolicy,
    Slot,
    Stage,
    State,
    Step,
    Workflow,
)
from reelq.workflow.tracks import Track
from reelq.workflow.video import Destination, Video

AnyWorkflow = TypeVar("AnyWorkflow", bound=Workflow)
Named = TypeVar("Named", File, Check)

MAX_WARNINGS = 20
# An output can start at a later time in the source than was requested. For example, an audio-only
# output does so if the source's audio starts late. A delay of at most this many seconds is recorded
# as no delay (`Output.late_by` is 0).
_UNNOTICED_SECONDS = 0.25
_TOO_HEAVY = (
    "The workers cannot encode this video as fast as it plays, so all of it is encoded ahead, "
    "not on demand."
)


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """What a finished step (one RQ job) reports, to be saved on the video in one atomic change."""

    source_key: str | None = None  # The storage key of the source file, if this step fetched it.
    source_bytes: int = 0
    source_facts: dict[str, Any] = field(default_factory=dict)
    plan: WholePlan | None = None
    media: StepMedia | None = None
    # The size of the already stored segments that this step's new segments (`media`) replace.
    replaced_bytes: int = 0
    files: list[File] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    renditions: list[Rendition] = field(default_factory=list)
    seconds: float | None = None
    remote_job: RemoteJob | None = None
    # For a transcription: only this step's findings, which are merged with those of other steps.
    speech: Speech | None = None
    work: float = 0  # How many seconds of video the step processed, for the progress figure.
    # True if the step took its segments from an earlier output, and so encoded nothing.
    reused: bool = False
    # True if no output is to be made, because the source does not meet the profile's conditions.
    skipped: bool = False
    # True if a rendition takes longer to encode than to play, which rules out encoding on demand.
    too_heavy: bool = False
    # If set, the output starts again from the beginning, with the pipeline (list of steps) of this
    # name.
    start_over: str | None = None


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
    workflow = video.workflow(slot.step.workflow)
    attempts = video.tally.attempts + 1 if slot.error else video.tally.attempts
    return video.with_workflow(workflow.but(started_at=workflow.started_at or now)).but(
        slots=video.slots | {name: slot.but(token=token, worker=worker, error=None, due=now)},
        tally=video.tally.but(attempts=max(1, attempts)),
        started_at=video.started_at or now,
    )


def complete(video: Video, name: str, token: str, result: StepResult, now: float) -> Video:
    video, slot = _release(video, name, token, now)
    step = slot.step
    if step.kind is Kind.FETCH and step.transfer:
        # Only a limited number of videos are worked on at once. This video was admitted only to
        # download its source, so it must now wait for its turn to be encoded.
        video = video.but(admitted=False)
    source = video.source_of(video.workflow(step.workflow))
    if result.source_key:
        source = source.but(key=result.source_key, size=result.source_bytes, blocks=())
    video = video.with_workflow(source.but(facts=source.facts | result.source_facts))
    if result.start_over:
        video = _without_remote_job(video, step.workflow)
    workflow = video.workflow(step.workflow)
    if isinstance(workflow, Output):
        workflow = _with_result(workflow, step, result)
    encoded = 0 if result.reused or step.kind is Kind.CUSTOM else result.work
    tally = video.tally.but(encoded_seconds=video.tally.encoded_seconds + encoded)
    return video.but(tally=tally).with_workflow(_warned(workflow, result.warnings))


def _with_result(output: Output, step: Step, result: StepResult) -> Output:
    if result.start_over:
        return output.but(stage=None, pipeline=result.start_over)
    if speech := result.speech:
        speech = speech.but(heard=(output.speech or speech).heard | speech.heard)
        return output.but(speech=speech, work_done=speech.share_done)
    if result.plan:
        output = _planned(output, result.plan)
    if result.seconds:
        output = output.but(seconds=round(result.seconds, 3), renditions=tuple(result.renditions))
    if result.too_heavy and output.recipe.on_demand:
        output = _warned(output, [_TOO_HEAVY]).but(recipe=output.recipe.but(on_demand=False))
    gain = result.media.size - result.replaced_bytes if result.media and output.hls else 0
    return output.but(
        skipped=result.skipped,
        remote_job=result.remote_job or output.remote_job,
        needed_to_play=tuple(name for name in output.needed_to_play if name != step.span.name),
        work_done=output.work_done + result.work,
        segment_bytes=output.segment_bytes + gain,
        files=_by_name((*output.files, *result.files)),
        tracks=(*output.tracks, *result.tracks),
        checks=_by_name((*output.checks, *result.checks)),
    )


def _planned(output: Output, plan: WholePlan) -> Output:
    outline, late_by = Outline.of(plan), round(plan.start - output.clip.start, 3)
    is_all_opening = (outline.chunks_ahead, outline.sounds) == (outline.chunks, outline.sound_parts)
    return output.but(
        pipeline=output.recipe.pipeline
        if output.is_on_demand and is_all_opening
        else output.pipeline,
        outline=outline,
        needed_to_play=pipelines.needed_to_play(outline),
        late_by=late_by if late_by > _UNNOTICED_SECONDS else 0,
    )


def sent(video: Video, workflow_id: str, shipment: str, count: int) -> Video:
    """Record that the first `count` of the files to upload to a destination have been sent.

    A retry then skips those files. `shipment` identifies the upload: it is a digest of the list of
    files and the destination's URL.
    """
    workflow = video.workflow(workflow_id)
    return video.with_workflow(workflow.but(sent=workflow.sent | {shipment: count}))


def delivered(
    video: Video, workflow_id: str, number: int, place: Destination, warnings: Iterable[str]
) -> Video:
    """Record that all files have been copied to one destination, so that a retry skips it.

    `number` is the destination's index in `video.destinations`. `place` is the destination's
    updated record, which replaces the one at that index.
    """
    workflow, places = video.workflow(workflow_id), list(video.destinations)
    places[number] = place
    workflow = _warned(workflow.but(delivered=(*workflow.delivered, number), sent={}), warnings)
    return video.but(destinations=tuple(places)).with_workflow(workflow)


def hand_back(video: Video, name: str, token: str, now: float, delay: float = 0) -> Video:
    """Requeue a step that stopped through no fault of its own, without counting a failure."""
    video, slot = _release(video, name, token, now)
    return requeue(video, slot, now + delay)


def fail(
    video: Video, name: str, token: str, fault: Fault, policy: RetryPolicy, now: float
) -> Video:
    """Handle a step's failure: retry the step, remake what failed a quality check, or give up."""
    video, slot = _release(video, name, token, now)
    slot, error = slot.but(failures=slot.failures + 1), Error.of(fault)
    workflow = video.workflow(slot.step.workflow)
    if isinstance(fault, CheckFailed) and isinstance(workflow, Output):
        if mended := _mended(video, workflow, fault):
            return mended
        failed = Check(profile=workflow.name, name=fault.check, ok=False, detail=fault.message)
        video = video.with_workflow(workflow.but(checks=_by_name((*workflow.checks, failed))))
    elif (delay := policy.delay(fault, slot.failures)) is not None:
        return requeue(video, slot.but(error=error), now + delay)
    if slot.step.optional:
        warning = f"The {slot.step.kind} could not be made: {error.message}"
        return video.with_workflow(_warned(workflow, [warning]))
    if slot.failures > 1:
        error = error.but(message=f"{error.message} Gave up after {slot.failures} attempts.")
    return stop(requeue(video, slot, now), workflow.id, State.FAILED, error)


def _mended(video: Video, output: Output, fault: CheckFailed) -> Video | None:
    """After an output fails a check, schedule the faulty parts and all later stages again.

    Returns None if that is not possible, as when a faulty part has already been redone once.
    """
    if any(span.name in output.redone for span in fault.redo):
        return None
    # Viewers are already watching this output (it is encoded on demand), so it cannot be restarted
    # with a new encoding plan. Build a replacement, and serve this output until the replacement has
    # passed its checks.
    if output.checked and PLAN_AGAIN in fault.redo:
        with suppress(Conflict):
            repairing = revisions.repair(video, [output.name], may_copy=False)
            again = pipelines.after_the_opening(output, video.source_of(output))
            repairing = _without(repairing, video.slots_of(output))
            stopped = output.but(state=State.CANCELLED, stage=Stage.ENCODE, todo=again)
            return repairing.with_workflow(stopped)
        return None
    todo = tuple(pipelines.step(span, output, video.source_of(output)) for span in fault.redo)
    redone = (*output.redone, *(span.name for span in fault.redo))
    video = _without(video, video.slots_of(output))
    # The encode will be planned anew, and segments made under the old plan would not fit.
    if PLAN_AGAIN in fault.redo:
        output = output.afresh().but(state=output.state, started_at=output.started_at)
    output = output.but(stage=pipelines.stage_of(todo[0].kind), todo=todo, redone=redone)
    return video.with_workflow(output).but(tally=video.tally.but(attempts=video.tally.attempts + 1))


def stop(video: Video, workflow_id: str, state: State, error: Error | None = None) -> Video:
    """Mark an encode, a source's fetch or a copy to destinations as failed or cancelled.

    Its finished steps are kept, so that a retry can resume.
    """
    workflow = video.workflow(workflow_id)
    video = take_back_steps(video, workflow)
    if isinstance(workflow, Output) and workflow.remote_job and not workflow.checked:
        video = _without_remote_job(video, workflow_id)
        video = video.with_workflow(video.workflow(workflow_id).but(stage=None, todo=()))
    return video.with_workflow(video.workflow(workflow_id).but(state=state, error=error))


def take_back_steps(video: Video, workflow: Workflow) -> Video:
    """Move the workflow's queued, running and retrying steps back to its to-do list.

    A worker that is still running one of those steps will have its result refused.
    """
    slots = video.slots_of(workflow)
    todo = (*(slot.step for slot in slots), *workflow.todo)
    return _without(video, slots).with_workflow(workflow.but(todo=todo))


def requeue(video: Video, slot: Slot, due: float) -> Video:
    slot = slot.but(token=None, worker=None, dispatch_id=video.lock_version, due=due)
    return video.but(slots=video.slots | {slot.step.name: slot})


def _release(video: Video, name: str, token: str, now: float) -> tuple[Video, Slot]:
    slot = video.slots.get(name)
    if not slot or slot.token != token:
        raise Stale
    worked = 0 if slot.step.transfer else now - slot.due
    tally = video.tally.but(worker_seconds=video.tally.worker_seconds + worked)
    return _without(video, [slot]).but(tally=tally), slot


def _without(video: Video, slots: Sequence[Slot]) -> Video:
    return video.but(slots={name: slot for name, slot in video.slots.items() if slot not in slots})


def _without_remote_job(video: Video, output_id: str) -> Video:
    """Detach the output's job at the remote encoder, and list that job for cancellation.

    A periodic task of the scheduler cancels the jobs in `video.unwanted_jobs`.
    """
    output = video.outputs[output_id]
    unwanted = (*video.unwanted_jobs, *filter(None, [output.remote_job]))
    return video.but(unwanted_jobs=unwanted).with_workflow(output.but(remote_job=None))


def _warned(workflow: AnyWorkflow, warnings: Iterable[str]) -> AnyWorkflow:
    distinct = tuple(dict.fromkeys((*workflow.warnings, *warnings)))
    return workflow.but(warnings=distinct[:MAX_WARNINGS])


def _by_name(items: Iterable[Named]) -> tuple[Named, ...]:
    """Remove duplicates by name, keeping the last."""
    return tuple({item.name: item for item in items}.values())
