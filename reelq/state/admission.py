"""Only so many videos are worked on at once; the rest start oldest first within each priority."""

from contextlib import suppress

from reelq.base.errors import NotFound, Stale
from reelq.state import dispatch, keys, videos
from reelq.state.connection import redis
from reelq.workflow import lifecycle
from reelq.workflow.video import PRIORITIES, Priority, Video

SPARE_PLACES = 4  # so that a short video need not wait for long ones to end


def admit_waiting() -> None:
    """A video competes for a place only with those of its own priority or a higher one."""
    pipe = redis().pipeline(transaction=False).scard(dispatch.WORKERS)
    for priority in PRIORITIES:
        pipe.zcard(keys.busy(priority)).zcard(keys.waiting(priority))
    workers, *counts = pipe.execute()
    places = 2 * workers + SPARE_PLACES
    for priority, busy, waiting in zip(PRIORITIES, counts[::2], counts[1::2], strict=True):
        places -= busy
        if waiting and places > 0:
            for video_id in redis().zrange(keys.waiting(priority), 0, places - 1):
                places -= 1
                with suppress(Stale, NotFound):
                    videos.change(video_id, lambda video, _: lifecycle.admit(video))


def position(video: Video) -> int | None:
    """For a video that has not started: 1, plus the unfinished videos ahead of it."""
    if video.state.settled or video.started_at:
        return None
    ahead = PRIORITIES[: PRIORITIES.index(video.priority)]
    pipe = redis().pipeline(transaction=False)
    pipe.zrank(keys.busy(video.priority), video.id).zrank(keys.waiting(video.priority), video.id)
    pipe.zcard(keys.busy(video.priority))
    for priority in ahead:
        pipe.zcard(keys.busy(priority)).zcard(keys.waiting(priority))
    among_busy, among_waiting, busy, *others = pipe.execute()
    rank = (among_busy or 0) if among_waiting is None else busy + among_waiting
    return int(1 + sum(others) + rank)


def free_workers(priority: Priority) -> int | None:
    """How many a video can count on. None while videos wait for a place: no worker will idle."""
    pipe = redis().pipeline(transaction=False).exists(keys.waiting(priority))
    backlog, workers = pipe.scard(dispatch.WORKERS).execute()
    return None if backlog else max(1, int(workers))
