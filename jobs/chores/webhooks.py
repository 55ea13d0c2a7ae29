"""Send webhooks from the scheduler's threads, so that they never compete for a worker."""

import threading
from collections import Counter
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from typing import Any
from urllib.parse import urlsplit

from reelq.base.errors import NotFound, StorageError
from reelq.durability import records
from reelq.durability.snapshots import DELETION_WEBHOOK
from reelq.library import view
from reelq.log import log
from reelq.migrations import upgrade
from reelq.outbound import webhooks
from reelq.state import keys, timers
from reelq.state.connection import clock
from reelq.state.records import outbox, videos
from reelq.storage import layout, storage
from reelq.workflow.events import Message, Try
from reelq.zencoder import jobs, views

AT_ONCE = 64
AT_ONCE_PER_HOST = 8
TRY_FOR_SECONDS = 24 * 3600
KEPT_TRIES = 40


def next_try(message: Message, now: float) -> float | None:
    """Return when to retry, or None to give up. The backoff grows from 5 s to an hour."""
    elapsed = now - message.since
    return now + min(max(5, elapsed), 3600) if elapsed < TRY_FOR_SECONDS else None


class Sender:
    def __init__(self) -> None:
        self.sending: dict[threading.Thread, Message] = {}

    def __call__(self) -> None:
        self.sending = {thread: m for thread, m in self.sending.items() if thread.is_alive()}
        free = AT_ONCE - len(self.sending)
        for video_id, number in outbox.take(free, again_in=2 * webhooks.TIMEOUT_SECONDS):
            # Loading a video converts any webhook messages that an older release stored for it.
            videos.load_many([video_id])
            if not (message := outbox.pending(video_id, number)):
                outbox.drop(video_id, number)
                # The message may be missing because Redis evicted the video's hash. Request a
                # backup of the video, because a backup begins by restoring a missing hash, with its
                # messages, from file storage.
                records.save_soon(video_id)
            elif self._must_wait(message):
                outbox.postpone(message, 0.1)
            else:
                thread = threading.Thread(target=_send, args=[message], daemon=True)
                self.sending[thread] = message
                thread.start()

    def _must_wait(self, message: Message) -> bool:
        """Whether the message must wait for a send that is in progress.

        Sends to each host are limited, so that a slow receiver cannot block the others. A video
        sends one message at a time to each webhook, to keep its events in order.
        """
        hosts = Counter(urlsplit(other.webhook.url).netloc for other in self.sending.values())
        return hosts[urlsplit(message.webhook.url).netloc] >= AT_ONCE_PER_HOST or any(
            (other.video.id, other.webhook) == (message.video.id, message.webhook)
            for other in self.sending.values()
        )


def _send(message: Message) -> None:
    with suppress(NotFound):
        # Back up the video's record to file storage first. Otherwise Redis could lose its latest
        # writes, and with them a change that this webhook has announced. If storage is down, send
        # anyway.
        with suppress(StorageError):
            records.save(message.video.id)
        if outbox.pending(message.video.id, message.number) == message:
            _record(message, *webhooks.send(message, payload(message)))


def payload(message: Message) -> dict[str, Any]:
    if message.webhook.style == "zencoder":
        return views.notification(jobs.of(message.video), message.webhook.profile)
    return {
        "type": f"video.{message.event}",
        "timestamp": view.moment(message.time).isoformat(),
        "data": view.show(message.video).model_dump(mode="json"),
    }


def _record(message: Message, status: int | None, error: str | None) -> None:
    now = clock()
    again = next_try(message, now) if error else None
    tries = (*message.tries, Try(time=now, status=status, error=error))[-KEPT_TRIES:]
    after = message.but(
        tries=tries, state="pending" if again else "failed" if error else "delivered"
    )
    outbox.save(after, again)
    log.info("webhook", video=after.video.id, type=after.event, state=after.state, error=error)


def send_deletions() -> None:
    """Send the `video.deleted` webhooks that are due.

    Other webhook messages are kept in their video's Redis hash. A deleted video no longer has one,
    so these are kept in file storage.
    """
    again_in = 2 * webhooks.TIMEOUT_SECONDS
    while video_ids := timers.take(
        keys.DELETION_WEBHOOKS, again_in=again_in, limit=AT_ONCE_PER_HOST
    ):
        with ThreadPool(len(video_ids)) as pool:
            pool.map(_send_deletion, video_ids)


def _send_deletion(video_id: str) -> None:
    key = layout.records(video_id) + DELETION_WEBHOOK
    if data := storage().read_if_there(key):
        message = upgrade.deletion_message(data)
        _, error = webhooks.send(message, payload(message))
        log.info("webhook", video=video_id, type=message.event, error=error)
        if error and (again := next_try(message, clock())):
            timers.start(keys.DELETION_WEBHOOKS, video_id, again - clock())
            return
        storage().delete(key)
    timers.clear(keys.DELETION_WEBHOOKS, video_id)
