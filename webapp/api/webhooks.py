"""Routes to list and resend a video's webhook messages. The API calls a message a delivery."""

from datetime import datetime

from pydantic import Field

from reelq.base import urls
from reelq.base.errors import NotFound
from reelq.base.record import Record
from reelq.durability import records
from reelq.library import view
from reelq.settings import settings
from reelq.state.connection import clock
from reelq.state.records import outbox, videos
from reelq.workflow import events
from reelq.workflow.events import Message, Try
from webapp.api.blueprint import WEBHOOKS, OfVideo, api


class MessageView(Record):
    id: str
    event: str
    url: str
    state: str
    created_at: datetime
    tries: list[Try]

    @classmethod
    def of(cls, message: Message) -> "MessageView":
        return cls(
            id=message.id,
            event=f"video.{message.event}",
            url=urls.redacted(message.webhook.url),
            state=message.state,
            created_at=view.moment(message.time),
            tries=list(message.tries),
        )


class Messages(Record):
    deliveries: list[MessageView]


class OfMessage(OfVideo):
    delivery_id: str = Field(description="The message's `id`.")


@api.get("/videos/<video_id>/webhooks", tags=[WEBHOOKS], responses={200: Messages})
def get_deliveries(path: OfVideo) -> Messages:
    """Get a video's latest 100 webhook messages, with each delivery attempt."""
    found = videos.messages(records.find(path.video_id))
    return Messages(deliveries=list(map(MessageView.of, found)))


@api.post(
    "/videos/<video_id>/webhooks/<delivery_id>/replay", tags=[WEBHOOKS], responses={202: None}
)
def replay_delivery(path: OfMessage) -> tuple[str, int]:
    """Send a webhook again, with the same id, to the video's current `webhook_url`."""
    video = records.find(path.video_id)
    message = next((each for each in videos.messages(video) if each.id == path.delivery_id), None)
    if not message:
        raise NotFound("not_found", "There is no such webhook message.")
    if message.webhook.style == "standard":
        webhooks = events.webhooks_of(video, settings().webhook_url)
        present = (webhook for webhook in webhooks if webhook.style == "standard")
        message = message.but(webhook=next(present, message.webhook))
    outbox.save(message.but(state="pending", since=clock()), clock())
    return "", 202
