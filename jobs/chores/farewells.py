"""Send `video.deleted`. The video's hash is gone by then, so the message waits in storage."""

from multiprocessing.pool import ThreadPool

from jobs.chores.webhooks import AT_ONCE_PER_HOST, next_try, payload
from reelq.log import log
from reelq.outbound import webhooks
from reelq.service.copies import FAREWELL
from reelq.state import keys, timers
from reelq.state.connection import clock
from reelq.storage import layout, storage
from reelq.workflow.timeline import Message


def send_due() -> None:
    again_in = 2 * webhooks.TIMEOUT_SECONDS
    while video_ids := timers.take(keys.FAREWELLS, again_in=again_in, limit=AT_ONCE_PER_HOST):
        with ThreadPool(len(video_ids)) as pool:
            pool.map(_send, video_ids)


def _send(video_id: str) -> None:
    key = layout.records(video_id) + FAREWELL
    if data := storage().read_if_there(key):
        message = Message.model_validate_json(data)
        _, error = webhooks.send(message, payload(message))
        log.info("webhook", video=video_id, type=message.event, error=error)
        if error and (again := next_try(message, clock())):
            timers.start(keys.FAREWELLS, video_id, again - clock())
            return
        storage().delete(key)
    timers.clear(keys.FAREWELLS, video_id)
