"""Send one webhook, signed as Standard Webhooks describes."""

import json
from datetime import UTC, datetime
from typing import Any

from standardwebhooks import Webhook

from reelq import view
from reelq.base.errors import Fault
from reelq.outbound import http
from reelq.outbound.limits import Deadline
from reelq.settings import settings
from reelq.workflow.timeline import Delivery
from reelq.zencoder import views as zencoder_view

TIMEOUT_SECONDS = 15


def _payload(delivery: Delivery) -> dict[str, Any]:
    if delivery.webhook.style != "standard":
        return zencoder_view.notification(delivery.video, delivery.webhook.profile)
    return {
        "type": f"video.{delivery.event}",
        "timestamp": view.moment(delivery.time).isoformat(),
        "data": view.show(delivery.video).model_dump(mode="json"),
    }


def send(delivery: Delivery) -> tuple[int | None, str | None]:
    """The status, if there was an answer, and what went wrong, if anything did."""
    body, now = json.dumps(_payload(delivery)), datetime.now(UTC)
    headers = delivery.webhook.headers | {
        "Content-Type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(settings().webhook_secret).sign(delivery.id, now, body),
    }
    limit = Deadline(TIMEOUT_SECONDS, silent_seconds=TIMEOUT_SECONDS)
    try:
        with http.request("POST", delivery.webhook.url, limit, data=body, headers=headers) as reply:
            status = reply.status
    except Fault as fault:
        return None, fault.message
    return status, None if 200 <= status < 300 else f"The receiver answered {status}."
