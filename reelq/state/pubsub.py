"""Wake the threads that wait for a video to change.

All the threads of a process share one Redis pub/sub subscription.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from redis import RedisError

from reelq.state import keys
from reelq.state.connection import redis

_waiting: dict[str, set[threading.Event]] = defaultdict(set)
_lock = threading.Lock()


@contextmanager
def about(video_id: str) -> Iterator[threading.Event]:
    """Yield an event that is set whenever the video changes.

    Pub/sub messages are lost while Redis is down, so the caller must also poll.
    """
    event = threading.Event()
    with _lock:
        _start_listening()
        _waiting[video_id].add(event)
    try:
        yield event
    finally:
        with _lock:
            _waiting[video_id].remove(event)
            if not _waiting[video_id]:
                del _waiting[video_id]


@cache
def _start_listening() -> None:
    threading.Thread(target=_listen, daemon=True).start()


def _listen() -> None:
    while True:
        with suppress(RedisError), redis().pubsub(ignore_subscribe_messages=True) as channel:
            channel.subscribe(keys.CHANGES)
            while True:
                if message := channel.get_message(timeout=30):
                    _wake(str(message["data"]))
                else:
                    channel.ping()  # Without a ping, a dead connection would go unnoticed.
        time.sleep(0.5)


def _wake(video_id: str) -> None:
    with _lock:
        for event in _waiting.get(video_id, ()):
            event.set()
