"""Every change that a video can go through, as a function from record to record.

pending -> submitting -> transcoding -> finished
   ^           |              |     \\-> failed | cancelled
   \\-----------+--------------/
"""

from collections.abc import Iterable

from reelq.base.errors import Conflict, Fault, Stale
from reelq.planning.plan import WholePlan
from reelq.workflow import steps
from reelq.workflow.result import StepResult
from reelq.workflow.retry import RetryPolicy
from reelq.workflow.steps import CheckFailed, Kind, Step
from reelq.workflow.video import Check, Error, RemoteJob, Slot, State, Video

_WORKING = {State.PENDING, State.SUBMITTING, State.TRANSCODING}
TRANSITIONS: dict[State, set[State]] = {
    State.PENDING: {*_WORKING, State.FAILED, State.CANCELLED},
    State.SUBMITTING: {*_WORKING, State.FAILED, State.CANCELLED},
    State.TRANSCODING: {*_WORKING, State.FINISHED, State.FAILED, State.CANCELLED},
    State.FINISHED: {State.FINISHED, State.PENDING},
    State.FAILED: {State.FAILED, State.PENDING},
    State.CANCELLED: {State.CANCELLED, State.PENDING},
}
MAX_WARNINGS = 20


def window(workers: int, busy_videos: int) -> int:
    """How many steps a video may have out: every worker if it is alone, else twice its share."""
    return max(1, min(workers, max(4, 2 * workers // max(busy_videos, 1))))


def advance(video: Video, window: int, now: float) -> Video:
    """Hand out the next steps, up to `window` at once, and say what state that leaves."""
    if video.state.settled or not video.admitted:
        return video
    todo, slots = sorted(video.todo, key=lambda step: step.stage), dict(video.slots)
    while todo and len(slots) < window:
        step = todo[0]
        if any(slot.step.stage < step.stage for slot in slots.values()):
            break
        slots[step.name] = Slot(step=step.but(count=1), ticket=video.lock_version, due=now)
        todo[:1] = [step.but(index=step.index + 1, count=step.count - 1)] * (step.count > 1)
    video = video.but(todo=tuple(todo), slots=slots)
    if not slots:
        return video.but(
            state=State.FINISHED,
            settled_at=now,
            admitted=False,
            error=None,
            playable=True,
            checked=video.profiles,
        )
    if all(slot.step.kind is Kind.DELIVER for slot in slots.values()):
        video = video.but(checked=video.profiles)  # a destination that is away holds nothing up
    error = next((slot.error for slot in slots.values() if slot.error), None)
    return video.but(state=State.PENDING if error else _working_state(video), error=error)


def _working_state(video: Video) -> State:
    running = [slot.step for slot in video.slots.values() if slot.token]
    if running:
        return State.SUBMITTING if all(step.submits for step in running) else State.TRANSCODING
    unsubmitted = all(slot.step.submits for slot in video.slots.values())
    return State.PENDING if unsubmitted or video.state is State.PENDING else State.TRANSCODING


def admit(video: Video) -> Video:
    if video.admitted or video.state.settled:
        raise Stale
    return video.but(admitted=True)


def claim(video: Video, name: str, ticket: int, *, token: str, worker: str, now: float) -> Video:
    slot = video.slots.get(name)
    if not slot or slot.ticket != ticket or slot.token not in (None, token):
        raise Stale
    return video.but(
        slots=video.slots | {name: slot.but(token=token, worker=worker, error=None, due=now)},
        attempts=max(1, video.attempts + bool(slot.error)),
        started_at=video.started_at or now,
    )


def _release(video: Video, name: str, token: str, now: float) -> tuple[Video, Slot]:
    slots = dict(video.slots)
    slot = slots.pop(name, None)
    if not slot or slot.token != token:
        raise Stale
    return video.but(slots=slots, worker_seconds=video.worker_seconds + now - slot.due), slot


def _requeue(video: Video, slot: Slot, due: float) -> Video:
    slot = slot.but(token=None, worker=None, ticket=video.lock_version, due=due)
    return video.but(slots=video.slots | {slot.step.name: slot})


def complete(video: Video, name: str, token: str, result: StepResult, now: float) -> Video:
    video, slot = _release(video, name, token, now)
    profile = slot.step.profile
    if result.plan:
        video = _planned(video, result.plan)
    if result.remote_job:
        video = with_remote_job(video, profile, result.remote_job)
    if result.seconds:
        others = (rendition for rendition in video.renditions if rendition.profile != profile)
        lengths = video.lengths | {profile: round(result.seconds, 3)}
        video = video.but(renditions=(*others, *result.renditions), lengths=lengths)
    needed = tuple(other for other in video.needed_to_play if other != name)
    return video.but(
        todo=(*video.todo, *result.then),
        outputs=video.outputs | {output.name: output for output in result.outputs},
        warnings=tuple(dict.fromkeys((*video.warnings, *result.warnings)))[:MAX_WARNINGS],
        checks=_merged(video.checks, result.checks),
        work_done=video.work_done + result.work,
        output_bytes=video.output_bytes + result.size,
        needed_to_play=needed,
        playable=video.playable or video.needed_to_play == (slot.step.name,),
    ).but(**result.changes)


def with_remote_job(video: Video, profile: str, job: RemoteJob | None) -> Video:
    others = {name: other for name, other in video.remote_jobs.items() if name != profile}
    return video.but(remote_jobs=others | ({profile: job} if job else {}))


def _merged(old: Iterable[Check], new: Iterable[Check]) -> tuple[Check, ...]:
    return tuple({(check.profile, check.name): check for check in (*old, *new)}.values())


def _planned(video: Video, plan: WholePlan) -> Video:
    profile = plan.profile
    if profile.hls:
        streams = tuple(p for p in video.profiles if p in video.streams or p == profile.name)
        video = video.but(streams=streams, dash=(*video.dash, *[profile.name] * profile.dash))
        if streams[0] == profile.name and not video.checked:
            video = video.but(needed_to_play=steps.needed_to_play(plan), playable=False)
    return video.but(work_total=video.work_total + plan.seconds * (1 + len(profile.steps)))


def hand_back(video: Video, name: str, token: str, now: float, delay: float = 0) -> Video:
    """The attempt stopped through no fault of the step, so it is not counted."""
    video, slot = _release(video, name, token, now)
    return _requeue(video, slot, now + delay)


def fail_attempt(
    video: Video, name: str, token: str, fault: Fault, policy: RetryPolicy, now: float
) -> Video:
    """The attempt went wrong: try again, redo what a check refused, or fail the video."""
    video, slot = _release(video, name, token, now)
    slot = slot.but(failures=slot.failures + 1)
    error = Error.of(fault)
    if isinstance(fault, CheckFailed):
        if not {step.name for step in fault.redo} & set(video.redone):
            return _redo(video, fault.redo)
        failed = Check(profile=slot.step.profile, name=fault.check, ok=False, detail=fault.message)
        video = video.but(checks=_merged(video.checks, [failed]))
    elif (delay := policy.delay(fault, slot.failures)) is not None:
        return _requeue(video, slot.but(error=error), now + delay)
    if slot.failures > 1:
        error = error.but(message=f"{error.message} Gave up after {slot.failures} attempts.")
    return _stop(_requeue(video, slot, now), State.FAILED, now).but(error=error)


def _redo(video: Video, again: list[Step]) -> Video:
    """Drop the profile's steps that build on the faulty ones; `again` brings them back."""
    first = min(again, key=lambda step: step.stage)

    def stands(step: Step) -> bool:
        return step.profile != first.profile or step.stage <= first.stage

    if first.kind is Kind.PREPARE:
        video = video.but(work_total=0, work_done=0)

    return video.but(
        todo=(*again, *filter(stands, video.todo)),
        slots={name: slot for name, slot in video.slots.items() if stands(slot.step)},
        redone=(*video.redone, *(step.name for step in again if step.stage == first.stage)),
        attempts=video.attempts + 1,
    )


def _stop(video: Video, state: State, now: float) -> Video:
    """Unfinished steps return to the list, so that a retry keeps what is done."""
    todo = (*(slot.step for slot in video.slots.values()), *video.todo)
    return video.but(state=state, slots={}, todo=todo, admitted=False, settled_at=now, error=None)


def cancel(video: Video, now: float) -> Video:
    if video.state is State.CANCELLED:
        return video
    if video.state.settled:
        raise Conflict("wrong_state", f"A {video.state} video cannot be cancelled.")
    return _stop(video, State.CANCELLED, now)


def _reopen(video: Video) -> Video:
    if video.source_expired:
        raise Conflict("source_expired", "The video's source is no longer kept.")
    return video.but(state=State.PENDING, error=None, settled_at=None, started_at=None)


def retry(video: Video) -> Video:
    if video.state not in (State.FAILED, State.CANCELLED):
        raise Conflict("wrong_state", f"A {video.state} video cannot be retried.")
    todo = [  # the remote job that failed, or was cancelled with the video, is of no more use
        step.but(kind=Kind.SUBMIT) if step.kind is Kind.COLLECT else step for step in video.todo
    ]
    return _reopen(video).but(
        todo=tuple(todo), redone=(), remote_jobs={}, attempts=video.attempts + 1
    )


def add_profiles(video: Video, first_steps: Iterable[Step]) -> Video:
    if video.state is not State.FINISHED:
        raise Conflict("wrong_state", "Profiles can be added once the video is finished.")
    todo = tuple(first_steps)
    names = tuple(step.profile for step in todo)
    if name := min(set(names) & set(video.profiles), default=None):
        raise Conflict("profile_exists", f"The video already has a profile named {name!r}.")
    if video.destinations:
        todo = (*todo, steps.moving(Kind.DELIVER, video.size))
    return _reopen(video).but(
        profiles=(*video.profiles, *names),
        todo=todo,
        work_total=0,
        work_done=0,
        destinations=tuple(place.but(delivered_to=None) for place in video.destinations),
    )
