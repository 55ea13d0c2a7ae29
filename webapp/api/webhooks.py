"""A video's webhook messages. The API calls them deliveries."""

from datetime import datetime

from flask import Blueprint

from reelq import view
from reelq.base import urls
from reelq.base.errors import NotFound
from reelq.base.record import Record
from reelq.service import records
from reelq.state import outbox, videos
from reelq.state.connection import clock
from reelq.workflow.timeline import Message, Try
from webapp.api.spec import route

blueprint = Blueprint("webhooks", __name__)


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


@route(blueprint, "GET /api/videos/<video_id>/webhooks", returns=Messages)
def get_deliveries(video_id: str) -> Messages:
    """Get a video's webhook messages, with each try to send them."""
    return Messages(deliveries=list(map(MessageView.of, videos.messages(records.find(video_id)))))


@route(blueprint, "POST /api/videos/<video_id>/webhooks/<delivery_id>/replay", status=202)
def replay_delivery(video_id: str, delivery_id: str) -> None:
    """Send a webhook again, with the same id."""
    found = [each for each in videos.messages(records.find(video_id)) if each.id == delivery_id]
    if not found:
        raise NotFound("not_found", "There is no such webhook message.")
    outbox.save(found[0].but(state="pending", since=clock()), clock())
