"""The history entries and webhook messages that a change to a video produces."""

from typing import Literal

from reelq.base.record import Record
from reelq.workflow import published
from reelq.workflow.task import Error, State
from reelq.workflow.video import Video, Webhook

EventType = Literal["state", "step_done", "step_failed", "step_handed_back"]
Announcement = Literal[
    "playable", "finished", "failed", "cancelled", "updated", "captioned", "deleted"
]
_ENDINGS: dict[State, Announcement] = {
    State.FINISHED: "finished",
    State.FAILED: "failed",
    State.CANCELLED: "cancelled",
}
_DETAILS = {
    "name",
    "owner",
    "external_id",
    "metadata",
    "priority",
    "private",
    "embed_sites",
    "webhooks",
}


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
    """A notification of one event, to be sent to one webhook, with the attempts to send it."""

    id: str
    number: int  # Its sequence number among the video's messages.
    event: Announcement
    webhook: Webhook
    video: Video  # The video at the time of the event.
    time: float
    since: float  # When the current round of retries began. A manual resend resets it.
    state: Literal["pending", "delivered", "failed"] = "pending"
    tries: tuple[Try, ...] = ()


def announcements(before: Video, after: Video) -> list[Announcement]:
    found: list[Announcement] = ["playable"] if after.playable and not before.playable else []
    if after.state is not before.state and after.state in _ENDINGS:
        found.append(_ENDINGS[after.state])
    elif _is_edited(before, after) or _has_ended_aside(before, after):
        found.append("updated")
    if _automatic_tracks(after) - _automatic_tracks(before):
        found.append("captioned")
    return found


def _automatic_tracks(video: Video) -> set[str]:
    return {track.path for track in published.captions(video) if track.automatic}


def _is_edited(before: Video, after: Video) -> bool:
    def edited(video: Video) -> list[object]:
        tracks = [track for track in video.tracks if track.is_a_persons]
        return [video.live.trim, tracks, *(getattr(video, name) for name in _DETAILS)]

    has_lost_a_profile = bool(before.live.outputs.keys() - after.live.outputs.keys())
    return has_lost_a_profile or edited(before) != edited(after)


def _has_ended_aside(before: Video, after: Video) -> bool:
    """Whether background work, which does not affect the video's state, has just ended.

    Background work is a pending trim, replacement or re-encode, or an output that the video does
    not wait for, such as automatic captions.
    """
    if before.latest is not before.live:
        return after.latest is after.live
    return any(
        output.state.settled and not (after.is_awaited(output) or earlier.state.settled)
        for output in after.live_outputs
        if (earlier := before.outputs.get(output.id))
    )


def _for_a_message(video: Video) -> Video:
    """A copy of the video without the large fields that no webhook payload shows."""
    return video.but(
        slots={},
        webhooks=(),
        retired={},
        sources={key: source.but(blocks=()) for key, source in video.sources.items()},
        outputs={key: each for key, each in video.outputs.items() if key not in video.retired},
    )


def webhooks_of(video: Video, default_url: str | None) -> tuple[Webhook, ...]:
    """The webhooks set on this video or, if it has none, the service's default webhook.

    The default is not stored with a video, so a changed setting applies to existing videos too.
    """
    return video.webhooks or ((Webhook(url=default_url),) if default_url else ())


def deletion_message(video: Video, now: float, default_url: str | None) -> Message | None:
    for webhook in webhooks_of(video, default_url):
        if webhook.style == "standard":
            return Message(
                id=f"msg_{video.id}_deleted",
                number=video.tally.messages,
                event="deleted",
                webhook=webhook,
                video=_for_a_message(video).but(lock_version=video.lock_version + 1),
                time=now,
                since=now,
            )
    return None


def messages(
    before: Video, after: Video, now: float, default_url: str | None = None
) -> list[Message]:
    webhooks = webhooks_of(after, default_url)
    wanted = [
        (event, position, webhook)
        for event in (announcements(before, after) if webhooks else ())
        for position, webhook in enumerate(webhooks)
        if webhook.style == "standard" or event in _ENDINGS.values()
    ]
    return [
        Message(
            id=f"msg_{after.id}_{after.lock_version}_{position}_{event}",
            number=number,
            event=event,
            webhook=webhook,
            video=_for_a_message(after),
            time=now,
            since=now,
        )
        for number, (event, position, webhook) in enumerate(wanted, before.tally.messages)
    ]
