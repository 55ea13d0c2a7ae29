"""Send webhooks from the scheduler's own threads, so that neither they nor encodes wait."""

import threading
from collections import Counter
from urllib.parse import urlsplit

from reelq.log import log
from reelq.outbound import webhooks
from reelq.state import outbox
from reelq.state.connection import clock
from reelq.workflow.timeline import Delivery, Try

AT_ONCE = 64
AT_ONCE_PER_HOST = 8
TRY_FOR_SECONDS = 24 * 3600
KEPT_TRIES = 40


def next_try(delivery: Delivery, now: float) -> float | None:
    """The waits grow from 5 s to an hour."""
    elapsed = now - delivery.since
    return now + min(max(5, elapsed), 3600) if elapsed < TRY_FOR_SECONDS else None


class Sender:
    def __init__(self) -> None:
        self.sending: dict[threading.Thread, Delivery] = {}

    def __call__(self) -> None:
        self.sending = {thread: d for thread, d in self.sending.items() if thread.is_alive()}
        free = AT_ONCE - len(self.sending)
        for delivery in outbox.take(free, again_in=2 * webhooks.TIMEOUT_SECONDS):
            hosts = Counter(urlsplit(d.webhook.url).netloc for d in self.sending.values())
            # One slow receiver leaves room for the others, and a video's events keep their order.
            if hosts[urlsplit(delivery.webhook.url).netloc] >= AT_ONCE_PER_HOST or any(
                (d.video.id, d.webhook) == (delivery.video.id, delivery.webhook)
                for d in self.sending.values()
            ):
                outbox.save(delivery, clock() + 0.1)
                continue
            thread = threading.Thread(target=_send, args=[delivery], daemon=True)
            self.sending[thread] = delivery
            thread.start()


def _send(delivery: Delivery) -> None:
    status, error = webhooks.send(delivery)
    now = clock()
    again = next_try(delivery, now) if error else None
    tries = (*delivery.tries, Try(time=now, status=status, error=error))[-KEPT_TRIES:]
    state = "pending" if again else "failed" if error else "delivered"
    outbox.save(delivery.but(tries=tries, state=state), again)
    log.info("webhook", video=delivery.video.id, type=delivery.event, state=state, error=error)
