"""Only so many videos are worked on at once; the rest start oldest first within each priority."""

from contextlib import suppress

from reelq.base.errors import NotFound, Stale
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.queue import queues
from reelq.state.records import indexes, videos
from reelq.workflow import attempts
from reelq.workflow.task import PRIORITIES, Priority
from reelq.workflow.video import Video

SPARE_PLACES = 4  # So that a short video need not wait for long ones to end.
DOWNLOADS_PER_WORKER = queues.TRANSFERS_PER_WORKER - 2  # The rest are left for deliveries.


def admit_waiting() -> None:
    """Downloads have places of their own, so that slow ones keep no video from being encoded."""
    pipe = redis().pipeline(transaction=False).scard(keys.WORKERS)
    for line in keys.LINES:
        for priority in PRIORITIES:
            pipe.zcard(keys.busy(priority, line)).zcard(keys.waiting(priority, line))
    workers, *counts = pipe.execute()
    downloads, encodes = counts[: len(counts) // 2], counts[len(counts) // 2 :]
    encode_places = 2 * workers + SPARE_PLACES
    _admit("encode", encode_places, encodes)
    _admit("download", DOWNLOADS_PER_WORKER * max(workers, 1), downloads, encode_places)


def _admit(line: keys.Line, places: int, counts: list[int], most_ahead: int | None = None) -> None:
    """A video competes for a place only with those of its own priority or a higher one."""
    for priority, busy, waiting in zip(PRIORITIES, counts[::2], counts[1::2], strict=True):
        places -= busy
        if not waiting or places <= 0:
            continue
        for video_id in redis().zrange(keys.waiting(priority, line), 0, places - 1):
            # Sources that are downloaded long before their turn would only fill the disk.
            if most_ahead and _waiting_ahead(video_id, priority, "encode") >= most_ahead:
                return
            places -= 1
            with suppress(Stale, NotFound):
                videos.change(video_id, lambda video, _: attempts.admit(video))


def _waiting_ahead(video_id: str, priority: Priority, line: keys.Line) -> int:
    pipe = redis().pipeline(transaction=False)
    pipe.zlexcount(keys.waiting(priority, line), "-", f"({video_id}")
    for higher in PRIORITIES[: PRIORITIES.index(priority)]:
        pipe.zcard(keys.waiting(higher, line))
    return sum(pipe.execute())


def position(video: Video) -> int | None:
    """For a video that has not started: 1, plus the unfinished videos ahead of it."""
    if video.state.settled or video.started_at:
        return None
    pipe, older = redis().pipeline(transaction=False), ("-", f"({video.id}")
    for line in keys.LINES:
        # Of its own priority, those that have a place go first, and otherwise the older ones.
        has_a_place = video.admitted and line == indexes.line_of(video)
        pipe.zlexcount(
            keys.busy(video.working_priority, line), *(older if has_a_place else ("-", "+"))
        )
        if not video.admitted:
            pipe.zlexcount(keys.waiting(video.working_priority, line), *older)
        for higher in PRIORITIES[: PRIORITIES.index(video.working_priority)]:
            pipe.zcard(keys.busy(higher, line)).zcard(keys.waiting(higher, line))
    return 1 + int(sum(pipe.execute()))


def workers_to_plan_for(priority: Priority) -> int | None:
    """The number of workers to size chunks for, or None if videos are queued and none will idle."""
    pipe = redis().pipeline(transaction=False).exists(keys.waiting(priority))
    backlog, workers = pipe.scard(keys.WORKERS).execute()
    return None if backlog else max(1, int(workers))
