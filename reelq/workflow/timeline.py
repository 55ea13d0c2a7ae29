"""What is worth telling about a change: to the operator, and to webhooks."""

from typing import Literal

from reelq.base.record import Record
from reelq.workflow.output import Error, State
from reelq.workflow.video import Video, Webhook

EventType = Literal["state", "step_done", "step_failed", "step_handed_back"]
Announcement = Literal["playable", "finished", "failed", "cancelled", "updated"]


class Event(Record):
    time: float = 0
    type: EventType
    state: State | None = None
    step: str | None = None
    attempt: int | None = None
    worker: str | None = None
    error: Error | None = None
    command: str | None = None
    log: str | None = None


class Try(Record):
    time: float
    status: int | None = None
    error: str | None = None


class Message(Record):
    """One event, for one webhook."""

    id: str
    number: int  # Among its video's messages.
    event: Announcement
    webhook: Webhook
    video: Video  # As it was then.
    time: float
    since: float  # When this round of tries began.
    state: Literal["pending", "delivered", "failed"] = "pending"
    tries: tuple[Try, ...] = ()


_ENDINGS: dict[State, Announcement] = {
    State.FINISHED: "finished",
    State.FAILED: "failed",
    State.CANCELLED: "cancelled",
}


def announcements(before: Video, after: Video) -> list[Announcement]:
    found: list[Announcement] = ["playable"] if after.playable and not before.playable else []
    if after.state is not before.state and after.state in _ENDINGS:
        found.append(_ENDINGS[after.state])
    elif any(_ended_unawaited(before, after, name) for name in before.outputs):
        found.append("updated")
    return found


def _ended_unawaited(before: Video, after: Video, name: str) -> bool:
    """The end of an optional output or a remake leaves the video's state as it is."""
    was, now = before.in_work(name), after.in_work(name)
    return not now.is_awaited and now.state.settled and not was.state.settled


def messages(before: Video, after: Video, now: float) -> list[Message]:
    wanted = [
        (event, position, webhook)
        for event in announcements(before, after)
        for position, webhook in enumerate(after.webhooks)
        if webhook.style == "standard" or event in _ENDINGS.values()
    ]
    return [
        Message(
            id=f"msg_{after.id}_{after.lock_version}_{position}_{event}",
            number=number,
            event=event,
            webhook=webhook,
            video=after.but(slots={}, webhooks=(), source=after.source.but(blocks=())),
            time=now,
            since=now,
        )
        for number, (event, position, webhook) in enumerate(wanted, before.tally.messages)
    ]
