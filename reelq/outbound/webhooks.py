"""Send one webhook, signed according to the Standard Webhooks specification."""

import json
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from standardwebhooks import Webhook

from reelq.base.errors import Fault
from reelq.outbound import http
from reelq.outbound.limits import Deadline
from reelq.settings import settings
from reelq.workflow.events import Message

TIMEOUT_SECONDS = 15


def send(message: Message, payload: dict[str, Any]) -> tuple[int | None, str | None]:
    """POST the payload. Return the HTTP status (None if no reply) and the error (None if 2xx)."""
    body, now = json.dumps(payload), datetime.now(UTC)
    headers = message.webhook.headers | {
        "Content-Type": "application/json",
        "webhook-id": message.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(settings().webhook_secret).sign(message.id, now, body),
    }
    limit = Deadline(TIMEOUT_SECONDS, silent_seconds=TIMEOUT_SECONDS)
    url = message.webhook.url
    # The service-wide webhook URL was set by the operator, so it is trusted to have a private IP
    # address, such as that of a service in the same cluster.
    host = (urlsplit(url).hostname or "") if url == settings().webhook_url else ""
    try:
        with http.request("POST", url, limit, trusting=host, data=body, headers=headers) as reply:
            status = reply.status
    except Fault as fault:
        return None, fault.message
    return status, None if 200 <= status < 300 else f"The receiver answered {status}."
