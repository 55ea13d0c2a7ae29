"""A video's webhook deliveries."""

from datetime import datetime

from flask import Blueprint

from reelq import view
from reelq.base import urls
from reelq.base.errors import NotFound
from reelq.base.record import Record
from reelq.state import outbox, videos
from reelq.state.connection import clock
from reelq.workflow.timeline import Delivery, Try
from webapp.api.spec import route

blueprint = Blueprint("deliveries", __name__)


class DeliveryView(Record):
    id: str
    event: str
    url: str
    state: str
    created_at: datetime
    tries: list[Try]

    @classmethod
    def of(cls, delivery: Delivery) -> "DeliveryView":
        return cls(
            id=delivery.id,
            event=f"video.{delivery.event}",
            url=urls.redacted(delivery.webhook.url),
            state=delivery.state,
            created_at=view.moment(delivery.time),
            tries=list(delivery.tries),
        )


class Deliveries(Record):
    deliveries: list[DeliveryView]


@route(blueprint, "GET /api/videos/<video_id>/webhooks", returns=Deliveries)
def get_deliveries(video_id: str) -> Deliveries:
    """Get a video's webhook deliveries."""
    return Deliveries(
        deliveries=list(map(DeliveryView.of, outbox.log_of(videos.load(video_id).id)))
    )


@route(blueprint, "POST /api/videos/<video_id>/webhooks/<delivery_id>/replay", status=202)
def replay_delivery(video_id: str, delivery_id: str) -> None:
    """Send a webhook again, with the same id."""
    found = [delivery for delivery in outbox.log_of(video_id) if delivery.id == delivery_id]
    if not found:
        raise NotFound("not_found", "There is no such delivery.")
    outbox.save(found[0].but(state="pending", since=clock()), clock())
