"""What is worth telling about a change: to the operator, and to webhooks."""

from typing import Literal

from reelq.base.record import Record
from reelq.workflow.video import Error, State, Video, Webhook

Announcement = Literal["playable", "finished", "failed", "cancelled"]


class Event(Record):
    time: float = 0
    type: Literal["state", "step_done", "step_failed", "step_handed_back"]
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


class Delivery(Record):
    id: str
    event: Announcement
    webhook: Webhook
    video: Video  # as it was then
    time: float
    since: float  # when this round of tries began
    state: Literal["pending", "delivered", "failed"] = "pending"
    tries: tuple[Try, ...] = ()


def announcements(before: Video, after: Video) -> list[Announcement]:
    found: list[Announcement] = ["playable"] if after.playable and not before.playable else []
    endings: dict[State, Announcement] = {
        State.FINISHED: "finished",
        State.FAILED: "failed",
        State.CANCELLED: "cancelled",
    }
    if after.state is not before.state and after.state in endings:
        found.append(endings[after.state])
    return found


def deliveries(before: Video, after: Video, now: float) -> list[Delivery]:
    return [
        Delivery(
            id=f"msg_{after.id}_{after.lock_version}_{number}_{event}",
            event=event,
            webhook=webhook,
            video=after.but(todo=(), slots={}, webhooks=()),
            time=now,
            since=now,
        )
        for event in announcements(before, after)
        for number, webhook in enumerate(after.webhooks)
        if webhook.style == "standard" or event != "playable"
    ]
