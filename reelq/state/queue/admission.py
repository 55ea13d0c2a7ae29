"""Admission control: limit how many videos are worked on at once.

A new video waits until it is admitted, and only then are its jobs queued. In the code, `places` is
the number of videos that may be active at once. Within a priority, the videos' owners take turns
(round robin) to have a video admitted, and each owner's oldest video goes first.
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

# The limit on videos being encoded at once is two for each worker, plus this number. The extra room
# lets short videos start without waiting for long ones to finish.
SPARE_PLACES = 4
# How many source downloads may run at once for each worker. Two of a worker's concurrent network
# jobs are kept free for copying finished outputs to their destinations.
DOWNLOADS_PER_WORKER = queues.TRANSFERS_PER_WORKER - 2


def admit_waiting() -> None:
    """Start work on waiting videos, up to the limits on how many may be worked on at once.

    Downloading and encoding have separate limits, so slow downloads never hold up an encode.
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
    """Start videos that wait to be downloaded or encoded (`line`), until `places` are active.

    When a video is considered, active videos of a lower priority do not count against `places`.
    `counts` has two numbers for each priority, highest first: its active videos, and its waiting
    videos. A video is not downloaded yet if `most_ahead` or more videos that would be encoded
    before it are still waiting.
    """
    for priority, busy, waiting in zip(PRIORITIES, counts[::2], counts[1::2], strict=True):
        if waiting and places > 0:
            busy = _admit_in_turn(line, priority, places, most_ahead)
        places -= busy


def _admit_in_turn(line: keys.Line, priority: Priority, places: int, most_ahead: int | None) -> int:
    """Start waiting videos, taking their owners in turn, and return how many are then active.

    `places` is the limit on active videos. An owner with no active video may start one even above
    that limit, as long as fewer than `places` owners are active. So one owner's long backlog cannot
    keep other owners waiting.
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
        # Put off a download if many videos would be encoded before this one: its file would only
        # take up disk space while it waited.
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

    Owners take turns. If this video is its owner's nth, up to n videos of each other owner count as
    ahead of it, as do all videos of a higher priority.
    """
    if video.state.settled or video.started_at:
        return None
    priority, tag = video.working_priority, lines.tag_of(video.owner)
    pipe, ahead = redis().pipeline(transaction=False), []
    for line in keys.LINES:
        # Among one owner's videos, those already being worked on come first, and then the oldest.
        # Ids are hexadecimal, so the bound "g" counts all of them and "0" counts none.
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
    """How many workers this video can expect, which decides how it is split for parallel encoding.

    The workers are divided evenly among the owners with active videos. Returns None if this video's
    owner has other videos waiting. Those will keep the workers busy, so the video need not be split
    to suit the number of workers.
    """
    tag, pipe = lines.tag_of(video.owner), redis().pipeline(transaction=False)
    pipe.zlexcount(keys.waiting(priority), *lines.span(tag))
    backlog, workers = pipe.scard(keys.WORKERS).execute()
    owners = lines.count_by_owner(keys.busy(priority)).keys() | {tag}
    return None if backlog else max(1, int(workers) // len(owners))
