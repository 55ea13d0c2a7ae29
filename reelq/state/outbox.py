"""Webhook deliveries: committed with the change that they announce, and kept as a log."""

from collections.abc import Iterable, Iterator

from reelq.state import keys, timers
from reelq.state.connection import redis
from reelq.state.indexes import Command
from reelq.workflow.timeline import Delivery

_SAVE = """
if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then return end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
if ARGV[4] == '' then redis.call('ZREM', KEYS[2], ARGV[3])
else redis.call('ZADD', KEYS[2], ARGV[4], ARGV[3]) end
"""


def _member(delivery: Delivery) -> str:
    return f"{delivery.video.id} {delivery.id}"


def additions(deliveries: Iterable[Delivery]) -> Iterator[Command]:
    for order, delivery in enumerate(deliveries):
        yield "HSET", keys.deliveries(delivery.video.id), delivery.id, delivery.model_dump_json()
        yield "ZADD", keys.OUTBOX, delivery.time + order / 1e5, _member(delivery)


def take(limit: int, again_in: float) -> Iterator[Delivery]:
    for member in timers.take(keys.OUTBOX, again_in=again_in, limit=limit):
        video_id, message = member.split()
        if text := redis().hget(keys.deliveries(video_id), message):
            yield Delivery.model_validate_json(text)
        else:
            timers.clear(keys.OUTBOX, member)


def save(delivery: Delivery, next_try: float | None) -> None:
    """Does nothing once the video is deleted."""
    names = keys.deliveries(delivery.video.id), keys.OUTBOX
    values = delivery.id, delivery.model_dump_json(), _member(delivery), next_try or ""
    redis().eval(_SAVE, 2, *names, *values)


def log_of(video_id: str) -> list[Delivery]:
    found = map(Delivery.model_validate_json, redis().hvals(keys.deliveries(video_id)))
    return sorted(found, key=lambda delivery: (delivery.time, delivery.event != "playable"))
