"""Run one step of a video's processing as an RQ job.

The job marks the step as taken in the video's record, and keeps renewing a lease (a lock that
expires) on it. Its result is saved only if the step has not been taken from it in the meantime.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial, wraps

from redis import RedisError
from rq import get_current_job
from rq.timeouts import JobTimeoutException
from structlog.contextvars import bind_contextvars

from jobs.runtime.attempt import Attempt
from jobs.runtime.signals import Signals, heartbeat
from reelq.base.errors import (
    Crash,
    Fault,
    Interrupted,
    Later,
    NotFound,
    Stale,
    StorageError,
    outage_behind,
)
from reelq.durability import deletion, records, snapshots
from reelq.log import log
from reelq.media import process
from reelq.settings import settings
from reelq.state import keys, timers
from reelq.state.connection import once_writable, outage_of
from reelq.state.queue import admission, dispatch
from reelq.state.records import fields, plans, videos
from reelq.state.records.fields import Fields
from reelq.storage import layout, storage
from reelq.storage.scratch import scratch
from reelq.workflow import attempts
from reelq.workflow.attempts import StepResult
from reelq.workflow.events import Event, EventType
from reelq.workflow.task import Error, Kind, Span, State
from reelq.workflow.video import Video

Work = Callable[[Attempt], StepResult]


class StepFailed(Exception):
    """Raised after a failure is logged and recorded, so that RQ lists the job as failed."""


def step(work: Work) -> Callable[[str, str, int], str]:
    """Wrap `work` as an RQ job. The job's result is a status word, shown in the dashboard."""

    @wraps(work)
    def run(video_id: str, name: str, dispatch_id: int) -> str:
        bind_contextvars(video=video_id, step=name)
        signals = Signals()
        try:
            attempt = once_writable(partial(_claim, video_id, name, dispatch_id))
        except (Stale, NotFound):
            return "stale"
        bind_contextvars(step=attempt.video.label_of(attempt.step))
        # Playback cannot start without the audio and the first chunk, so those steps get more CPU
        # priority (a lower niceness) than other steps. Jobs that make a segment or image for a
        # waiting viewer have a higher priority than any step.
        is_opening = attempt.step.kind is Kind.SOUND or attempt.step.span == Span(Kind.CHUNK)
        process.set_niceness(10 if is_opening else 19)
        try:
            with heartbeat(attempt):
                return _try(work, attempt, signals)
        except (Stale, NotFound):
            log.info("the step is no longer ours")
            with suppress(StorageError):
                _disown(attempt)
            return "stale"

    return run


def _claim(video_id: str, name: str, dispatch_id: int) -> Attempt:
    job, token = get_current_job(), secrets.token_hex(5)
    worker = (job and job.worker_name) or ""

    def decide(video: Video, now: float) -> Video:
        return attempts.claim(video, name, dispatch_id, token=token, worker=worker, now=now)

    with suppress(StorageError):  # The step itself will hit the outage and report it.
        records.find(video_id)
    video = videos.change(video_id, decide)
    return Attempt(video, video.slots[name])


def _try(work: Work, attempt: Attempt, signals: Signals) -> str:
    try:
        with scratch() as attempt.scratch, signals.raising():
            attempt.out.mkdir()
            result = work(attempt)
            prefix = f"{layout.media(attempt.video)}{attempt.slot.folder}/"
            storage().put({prefix + name: attempt.out / name for name in attempt.written()})
    except (Stale, NotFound):
        raise
    except Later as later:
        _end(attempt, partial(attempts.hand_back, delay=later.seconds))
        return "later"
    except Interrupted:
        _end(attempt, attempts.hand_back, _event(attempt, "step_handed_back"))
        return "handed_back"
    except Exception as error:
        fault = as_fault(error)
        log.warning("step failed", code=fault.code, message=fault.message)
        fail = partial(attempts.fail, fault=fault, policy=settings().retry_policy)
        video = _end(attempt, fail, _event(attempt, "step_failed").but(error=Error.of(fault)))
        if job := get_current_job():
            will_go_on = attempt.step.name in video.slots
            job.failure_ttl = dispatch.KEEP_JOBS if will_go_on else dispatch.KEEP_FAILURES
        raise StepFailed(f"{fault.code}: {fault.message}") from None
    # To keep the video's event history short, add an event only for the first step of each kind
    # (such as the first chunk), and for steps that had failed before.
    is_notable = (attempt.step.index, attempt.step.first) == (0, 0) or attempt.slot.failures
    event = _event(attempt, "step_done") if is_notable else None
    _publish(attempt, result, event)
    return "done"


def _publish(attempt: Attempt, result: StepResult, event: Event | None) -> None:
    if result.media:
        replaced = plans.bytes_replaced_by(attempt.video.id, attempt.step, result.media)
        result = replace(result, replaced_bytes=replaced)
    made = fields.of_result(attempt.step, result)
    _end(attempt, partial(attempts.complete, result=result), event, made)


def _end(
    attempt: Attempt,
    outcome: Callable[..., Video],
    event: Event | None = None,
    made: Fields | None = None,
) -> Video:
    def decide(video: Video, now: float) -> Video:
        return outcome(video, attempt.step.name, attempt.slot.token, now=now)

    video = once_writable(
        partial(videos.change, attempt.video.id, decide, more=lambda _: made or {}, event=event)
    )
    # Only a limited number of videos are worked on at once, so if this video has stopped
    # transcoding, start a waiting one. After a failed download or upload, leave that to the
    # scheduler's periodic check. Otherwise an import of thousands of dead URLs would start jobs as
    # fast as they fail, and leave no CPU time for ffmpeg.
    is_failed_transfer = attempt.step.transfer and event and event.type == "step_failed"
    if video.state is not State.TRANSCODING and not is_failed_transfer:
        admission.admit_waiting()
    if video.state.settled:
        # The video has finished, failed or been cancelled. Back up its record to file storage now,
        # so that the outcome is kept even if Redis loses its latest writes.
        with suppress(StorageError):
            records.save(video.id)
    return video


def as_fault(error: Exception) -> Fault:
    match error:
        case Fault():
            return error
        case JobTimeoutException():
            return Crash("timed_out", "The step ran past its time limit.")
        case OSError() if outage := outage_behind(error):
            log.warning("storage failed", error=str(error))
            return outage
        case RedisError():
            return outage_of(error)
    log.error("unexpected error", exc_info=error)
    return Crash("internal_error", "The step met an unexpected error; the worker's log has it.")


def _event(attempt: Attempt, kind: EventType) -> Event:
    last = process.history[-1] if process.history else process.Run("", "")
    return Event(
        type=kind,
        step=attempt.video.label_of(attempt.step),
        attempt=attempt.slot.failures + 1,
        worker=attempt.slot.worker,
        command=last.command[:6000] or None,
        log=last.log[-1500:] or None,
    )


def _disown(attempt: Attempt) -> None:
    """Delete, now or by garbage collection, the files of an attempt whose result is not wanted.

    A result is not wanted if the step was cancelled or given to another worker, or if the video was
    deleted.
    """
    video = attempt.video
    if snapshots.folder(video.id).is_deleted:
        deletion.delete_files(deletion.Remains.of(video))
        return
    timers.start(keys.GARBAGE, video.id, 0)
    # The video's media may have moved to another folder during the attempt, as on a change of
    # privacy. Garbage collection covers only the new folder, so delete from the old one here.
    with suppress(NotFound):
        if layout.media(records.find(video.id)) != layout.media(video):
            storage().delete(f"{layout.media(video)}{attempt.slot.folder}/")
