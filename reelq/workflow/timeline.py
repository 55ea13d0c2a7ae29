"""What is worth telling about a change: to the operator, and to webhooks."""

from typing import Literal

from reelq.base.record import Record
from reelq.workflow import published
from reelq.workflow.addressees import Webhook
from reelq.workflow.output import Error, State
from reelq.workflow.video import Leftovers, Video

EventType = Literal["state", "step_done", "step_failed", "step_handed_back"]
Announcement = Literal[
    "playable", "finished", "failed", "cancelled", "updated", "captioned", "deleted"
]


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
    elif _is_edited(before, after) or _ended_unawaited(before, after):
        found.append("updated")
    if _automatic_tracks(after) - _automatic_tracks(before):
        found.append("captioned")
    return found


def _automatic_tracks(video: Video) -> set[str]:
    return {file.path for file in published.tracks(video) if file.automatic}


_EDITABLE = (
    *("name", "external_id", "metadata", "priority", "private", "embed_sites", "webhooks"),
    *("captions", "supplied", "hidden"),
)


def _is_edited(before: Video, after: Video) -> bool:
    has_lost_an_output = bool(before.outputs.keys() - after.outputs.keys())
    return has_lost_an_output or any(getattr(before, n) != getattr(after, n) for n in _EDITABLE)


def _ended_unawaited(before: Video, after: Video) -> bool:
    """The end of an optional output, a remake or a revision leaves the video's state as it is."""
    if before.running_revision:
        return not after.running_revision
    ended = (after.in_work(name) for name in after.outputs.keys() & before.outputs.keys())
    return any(
        now.state.settled and not (now.is_awaited or before.in_work(now.name).state.settled)
        for now in ended
    )


def _as_it_is(video: Video) -> Video:
    """For a message, without what is large and never shown."""
    return video.but(
        slots={}, webhooks=(), source=video.source.but(blocks=()), leftovers=Leftovers()
    )


def deletion_message(video: Video, now: float) -> Message | None:
    """The message for a video that is being deleted."""
    for webhook in video.webhooks:
        if webhook.style == "standard":
            return Message(
                id=f"msg_{video.id}_deleted",
                number=video.tally.messages,
                event="deleted",
                webhook=webhook,
                video=_as_it_is(video).but(lock_version=video.lock_version + 1),
                time=now,
                since=now,
            )
    return None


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
            video=_as_it_is(after),
            time=now,
            since=now,
        )
        for number, (event, position, webhook) in enumerate(wanted, before.tally.messages)
    ]
