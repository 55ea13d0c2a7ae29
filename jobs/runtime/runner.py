"""What every step shares: claim it, keep its lease, and publish only if it is still ours."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

from rq import get_current_job
from rq.timeouts import JobTimeoutException
from structlog.contextvars import bind_contextvars

from jobs.runtime.attempt import Attempt
from jobs.runtime.interruptions import Signals, heartbeat
from reelq.base.errors import (
    Crash,
    Fault,
    Interrupted,
    Later,
    NotFound,
    Stale,
    storage_fault,
)
from reelq.log import log
from reelq.media import process
from reelq.service import snapshots
from reelq.settings import settings
from reelq.state import admission, keys, timers, videos
from reelq.storage import layout, storage
from reelq.storage.scratch import scratch
from reelq.workflow import lifecycle
from reelq.workflow.result import StepResult
from reelq.workflow.timeline import Event
from reelq.workflow.video import Error, State, Video


def step(work: Callable[[Attempt], StepResult]) -> Callable[[str, str, int], str]:
    """Make an RQ job of `work`. It returns a word for the dashboard, and never raises."""

    @wraps(work)
    def run(video_id: str, name: str, ticket: int) -> str:
        bind_contextvars(video=video_id, step=name)
        signals, token = Signals(), secrets.token_hex(5)
        job = get_current_job()
        worker = (job and job.worker_name) or ""

        def claim(video: Video, now: float) -> Video:
            return lifecycle.claim(video, name, ticket, token=token, worker=worker, now=now)

        try:
            video = videos.change(video_id, claim)
        except (Stale, NotFound):
            return "stale"
        attempt = Attempt(video, video.slots[name])
        try:
            with heartbeat(attempt):
                return _try(work, attempt, signals)
        except (Stale, NotFound):
            log.info("the step is no longer ours")
            with suppress(OSError):
                _disown(video)
            return "stale"

    return run


def _try(work: Callable[[Attempt], StepResult], attempt: Attempt, signals: Signals) -> str:
    try:
        with scratch() as attempt.scratch, signals.raising():
            attempt.out.mkdir()
            result = work(attempt)
            prefix = f"{layout.media(attempt.video)}{attempt.slot.folder}/"
            storage().put({prefix + name: attempt.out / name for name in attempt.files()})
    except (Stale, NotFound):
        raise
    except Later as later:
        _end(attempt, partial(lifecycle.hand_back, delay=later.seconds))
        return "later"
    except Interrupted:
        _end(attempt, lifecycle.hand_back, _event(attempt, "step_handed_back"))
        return "handed_back"
    except Exception as error:
        fault = _as_fault(error)
        log.warning("step failed", code=fault.code, message=fault.message)
        fail_attempt = partial(lifecycle.fail_attempt, fault=fault, policy=settings().retry_policy)
        _end(attempt, fail_attempt, _event(attempt, "step_failed").but(error=Error.of(fault)))
        return fault.code
    # One step of each kind is enough to show how it was done, and keeps the timeline readable.
    is_notable = attempt.step.index == 0 or attempt.slot.failures
    event = _event(attempt, "step_done") if is_notable else None
    fields = videos.result_fields(attempt.step, result)
    _end(attempt, partial(lifecycle.complete, result=result), event, fields)
    return "done"


def _end(
    attempt: Attempt,
    outcome: Callable[..., Video],
    event: Event | None = None,
    fields: dict[str, str] | None = None,
) -> None:
    def decide(video: Video, now: float) -> Video:
        return outcome(video, attempt.step.name, attempt.slot.token, now=now)

    video = videos.change(attempt.video.id, decide, fields=fields, event=event)
    if video.state is not State.TRANSCODING:
        admission.admit_waiting()  # its place may be free


def _as_fault(error: Exception) -> Fault:
    match error:
        case Fault():
            return error
        case JobTimeoutException():
            return Crash("timed_out", "The step ran past its time limit.")
        case OSError():
            log.warning("storage failed", error=str(error))
            return storage_fault(error)
    log.error("unexpected error", exc_info=error)
    return Crash("internal_error", "The step met an unexpected error; the worker's log has it.")


def _event(attempt: Attempt, kind: Any) -> Event:
    last = process.history[-1] if process.history else process.Run("", "")
    return Event(
        type=kind,
        step=attempt.step.name,
        attempt=attempt.slot.failures + 1,
        worker=attempt.slot.worker,
        command=last.command[:6000] or None,
        log=last.log[-1500:] or None,
    )


def _disown(video: Video) -> None:
    """Whatever a late attempt has stored must not stay."""
    if videos.was_deleted(video):
        snapshots.purge(video)
    else:
        timers.start(keys.UNSAVED, video.id, 0)
