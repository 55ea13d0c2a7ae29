"""Admission control: limit how many videos are worked on at once.

An admitted video holds a place. Within a priority, places go round robin to the owners, and each
owner's oldest video goes first.
"""

from collections import Counter
from contextlib import suppress

from reelq.base.errors import NotFound, Stale
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.queue import lines, queues
from reelq.state.records import indexes, videos
from reelq.workflow import attempts
from reelq.workflow.task import PRIORITIES, Priority
from reelq.workflow.video import Video

SPARE_PLACES = 4  # Beyond two for each worker, so that short videos need not wait for long ones.
DOWNLOADS_PER_WORKER = queues.TRANSFERS_PER_WORKER - 2  # The rest are left for deliveries.


def admit_waiting() -> None:
    """Admit waiting videos to the free places.

    Downloads have their own places, so that slow downloads keep no video from being encoded.
    """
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
    """Fill a line's places. A video competes only with videos of its own or a higher priority.

    `counts` has the number of busy and of waiting videos for each priority in turn.
    """
    for priority, busy, waiting in zip(PRIORITIES, counts[::2], counts[1::2], strict=True):
        if waiting and places > 0:
            busy = _admit_in_turn(line, priority, places, most_ahead)
        places -= busy


def _admit_in_turn(line: keys.Line, priority: Priority, places: int, most_ahead: int | None) -> int:
    """Admit videos round robin by owner, and return how many videos then hold a place.

    When the places are full, an owner who holds none is still admitted, until `places` owners hold
    one. So one owner's backlog blocks other owners no more than a single video does.
    """
    key, busy = keys.waiting(priority, line), lines.count_by_owner(keys.busy(priority, line))
    tag, passed_over = redis().hget(keys.LAST_ADMITTED, key) or "", set[str]()
    while len(busy) < places and len(passed_over) < 2 * places:
        if not (found := lines.next_in_turn(key, tag)) or found[0] in passed_over:
            break
        tag, video_id = found
        if tag in busy and busy.total() >= places:
            passed_over.add(tag)
            continue
        redis().hset(keys.LAST_ADMITTED, key, tag)
        # Sources that are downloaded long before their turn would only fill the disk.
        if most_ahead and _waiting_to_encode_before(tag, video_id, priority) >= most_ahead:
            passed_over.add(tag)
            continue
        try:
            with suppress(Stale):
                videos.change(video_id, lambda video, _: attempts.admit(video))
        except NotFound:  # Redis has lost the video. Restoring it puts it back in line.
            redis().zrem(key, tag + video_id)
        busy[tag] += 1
    return busy.total()


def _higher_than(priority: Priority) -> tuple[Priority, ...]:
    return PRIORITIES[: PRIORITIES.index(priority)]


def _waiting_to_encode_before(tag: str, video_id: str, priority: Priority) -> int:
    pipe = redis().pipeline(transaction=False)
    pipe.zlexcount(keys.waiting(priority), *lines.span(tag, video_id))
    for higher in _higher_than(priority):
        pipe.zcard(keys.waiting(higher))
    return sum(pipe.execute())


def position(video: Video) -> int | None:
    """The video's position in line: 1, plus the unfinished videos ahead. None once it has started.

    Admission is round robin, so each other owner gets a turn for each of this owner's turns.
    """
    if video.state.settled or video.started_at:
        return None
    priority, tag = video.working_priority, lines.tag_of(video.owner)
    pipe, ahead = redis().pipeline(transaction=False), []
    for line in keys.LINES:
        # Among one owner's videos, the admitted go first, and then the older.
        has_a_place = video.admitted and line == indexes.line_of(video)
        ahead.append((keys.busy(priority, line), video.id if has_a_place else "g"))
        ahead.append((keys.waiting(priority, line), "0" if video.admitted else video.id))
    for key, before in ahead:
        pipe.zlexcount(key, *lines.span(tag, before)).zlexcount(key, *lines.span(tag)).zcard(key)
    for higher in _higher_than(priority):
        for line in keys.LINES:
            pipe.zcard(keys.busy(higher, line)).zcard(keys.waiting(higher, line))
    replies = pipe.execute()
    ours, higher_ones = replies[: 3 * len(ahead)], replies[3 * len(ahead) :]
    turns, others = 1 + sum(ours[::3]), Counter[str]()
    for (key, _), own, everyones in zip(ahead, ours[1::3], ours[2::3], strict=True):
        if everyones > own:
            others.update(lines.recent_count_by_owner(key))
    others.pop(tag, None)
    return int(turns + sum(min(count, turns) for count in others.values()) + sum(higher_ones))


def workers_to_plan_for(video: Video, priority: Priority) -> int | None:
    """The number of workers to size a video's chunks for: its owner's share of them.

    None means that more of the owner's videos are queued, so that no worker will idle.
    """
    tag, pipe = lines.tag_of(video.owner), redis().pipeline(transaction=False)
    pipe.zlexcount(keys.waiting(priority), *lines.span(tag))
    backlog, workers = pipe.scard(keys.WORKERS).execute()
    owners = lines.count_by_owner(keys.busy(priority)).keys() | {tag}
    return None if backlog else max(1, int(workers) // len(owners))
