"""The entries that a video has in Redis's indexes, derived from its record alone."""

import itertools
from collections.abc import Iterator

from reelq.base import ids
from reelq.state import keys
from reelq.state.queue import lines
from reelq.state.records import fields
from reelq.state.search import names
from reelq.workflow import changes, published
from reelq.workflow.output import RemoteJob
from reelq.workflow.task import PRIORITIES, Slot, State
from reelq.workflow.video import Video

Command = tuple[str | int | float, ...]
Entry = tuple[str, str]  # A sorted set's key, and a member of it.
# Seconds allowed between recording that a step is ready and its job appearing in an RQ queue. After
# that, the scheduler checks whether the job was lost and must be sent again.
QUEUEING_GRACE = 1.0

# The sorted sets from which a video can be removed by its id alone, without loading its record.
_LISTS_OF_IDS = [
    keys.CAPTIONED,
    keys.CREATED_LATE,
    keys.DUE,
    keys.RETRYING,
    keys.MOVING,
    keys.REVISING,
    keys.REVISION_FAILED,
    keys.PROFILE_FAILED,
    keys.MOVE_FAILED,
    keys.PARTLY_MADE,
    keys.LEFTOVERS,
    keys.FINISHED_WITH_SOURCE,
    keys.FAILED_SINCE,
    *map(keys.waiting_since, PRIORITIES),
]
_LINES = [
    key(p, line) for key in (keys.waiting, keys.busy) for p in PRIORITIES for line in keys.LINES
]
_LATE_SECONDS = 0.001


def lease_name(video_id: str, slot: Slot) -> str:
    return f"{video_id} {slot.step.name} {slot.token}"


def remote_cancel(video_id: str, job: RemoteJob) -> str:
    return f"{video_id} {job.model_dump_json()}"


def line_of(video: Video) -> keys.Line:
    return "download" if video.awaits_download else "encode"


def _in_line(video: Video) -> str:
    return lines.member(video.owner, video.id)


def _scores(video: Video, now: float) -> dict[Entry, float]:
    filters = itertools.product((None, video.owner), (None, video.state), (None, video.private))
    scores: dict[str, float] = dict.fromkeys(itertools.starmap(keys.listed, filters), 0)
    if video.created_at > ids.time_of(video.id) + _LATE_SECONDS:
        scores[keys.CREATED_LATE] = video.created_at
    if video.external_id is not None:
        scores[keys.with_external_id(video.external_id)] = 0
    if is_waiting := video.has_work and not video.admitted:
        scores[keys.waiting_since(video.working_priority)] = video.changed_at or video.created_at
    if dues := [slot.due for slot in video.slots.values() if not slot.token]:
        scores[keys.DUE] = min(dues) + QUEUEING_GRACE
    if video.next:
        scores[keys.REVISION_FAILED if video.next_error else keys.REVISING] = 0
    if video.state is not State.FAILED and any(o.state is State.FAILED for o in video.live_outputs):
        scores[keys.PROFILE_FAILED] = 0
    if video.is_partly_made:
        scores[keys.PARTLY_MADE] = 0
    if video.move and video.move.error:
        scores[keys.MOVE_FAILED] = 0
    if published.captions(video):
        scores[keys.CAPTIONED] = 0
    if video.move:
        scores[keys.MOVING] = 0
    if next_try := video.next_try:
        scores[keys.RETRYING] = next_try
    if deadline := min((*video.arriving.values(), *video.retired.values()), default=None):
        scores[keys.LEFTOVERS] = deadline
    if changes.may_lose_source(video):
        scores[keys.FINISHED_WITH_SOURCE] = video.settled_at or now
    if changes.may_expire(video):
        scores[keys.FAILED_SINCE] = video.settled_at or now
    if video.job:
        scores |= dict.fromkeys(map(keys.numbers, (None, video.owner)), video.job.number)
    entries = {(key, video.id): score for key, score in scores.items()}
    if is_waiting:
        entries[keys.waiting(video.working_priority, line_of(video)), _in_line(video)] = 0
    if fingerprint := video.imported.get("file"):
        entries[keys.IMPORTED, f"{fingerprint} {video.id}"] = 0
    for job in video.unwanted_jobs:
        entries[keys.REMOTE_CANCELS, remote_cancel(video.id, job)] = 0
    return entries


def _for_search(video: Video) -> dict[Entry, float]:
    return dict.fromkeys(names.entries(video), 0)


def _leases(video: Video) -> dict[str, str]:
    running = (slot for slot in video.slots.values() if slot.token)
    return {lease_name(video.id, slot): slot.step.name for slot in running}


def _holds_a_place(video: Video, now: float) -> bool:
    """Whether the video counts against the limit on how many videos are worked on at once.

    It does not count while it only waits for a retry, or for a network-bound step such as copying
    outputs to a destination. The download of its source does count.
    """
    active = (slot for slot in video.slots.values() if slot.is_active(now))
    return any(video.awaits_download or not slot.step.transfer for slot in active)


def _files_of(video: Video) -> set[str]:
    """Ids and paths that stand for the video's files, to detect when a change drops some.

    They are the ids of its outputs and sources, the paths of its tracks, and the paths of its
    outputs' files other than segments. A dropped file is deleted promptly, because a viewer who
    knows its URL could otherwise still fetch it.
    """
    files = (file.path for output in video.outputs.values() for file in output.files)
    tracks = (track.path for track in video.tracks if track.path)
    return {*video.outputs, *video.sources, *files, *tracks}


def _usage(video: Video) -> Iterator[Command]:
    if video.owner:
        yield "ZADD", keys.OWNERS, "NX", 0, video.owner
        yield "SIZE", keys.sizes(video.owner), video.id, video.stored_bytes, keys.cache(video.id)


def updates(before: Video, after: Video, now: float, lease: float) -> Iterator[Command]:
    """The commands that change the video's index entries from `before` to `after`."""
    old, new = _scores(before, now), _scores(after, now)
    if (before.name, before.external_id) != (after.name, after.external_id):
        old, new = old | _for_search(before), new | _for_search(after)
    for key, member in old.keys() - new.keys():
        yield "ZREM", key, member
    for (key, member), score in new.items():
        if old.get((key, member)) != score:
            yield "ZADD", key, score, member
    # Always remove the video from the set of active videos, and add it back if it belongs there.
    # Membership depends on the current time, so `before` alone does not tell whether the video is
    # in the set.
    yield "ZREM", keys.busy(before.working_priority, line_of(before)), _in_line(before)
    if _holds_a_place(after, now):
        yield "ZADD", keys.busy(after.working_priority, line_of(after)), 0, _in_line(after)
    if before.owner and before.owner != after.owner:
        yield "SIZE", keys.sizes(before.owner), before.id
    if (before.owner, before.stored_bytes) != (after.owner, after.stored_bytes):
        yield from _usage(after)
    held, holds = _leases(before), _leases(after)
    for name in held.keys() - holds.keys():
        yield "ZREM", keys.LEASES, name
        yield "HDEL", keys.video(after.id), fields.running(held[name])
    if _files_of(before) - _files_of(after):
        yield "ZADD", keys.GARBAGE, "LT", now, after.id
    if after.once != before.once and after.once and before.once:
        yield "HDEL", keys.ONCE, before.once.key
        yield "HSET", keys.ONCE, after.once.key, after.id
    for name in holds.keys() - held.keys():
        yield "ZADD", keys.LEASES, now + lease, name


def additions(video: Video, now: float, lease: float) -> Iterator[Command]:
    """The Redis commands that add the video's missing index entries.

    A command's reply is 1 if it added an entry, so the caller can tell whether any was missing.
    Each running step needs a lease, a deadline that its worker keeps extending to show that it is
    alive. A missing lease is created to expire in `lease` seconds.
    """
    for (key, member), score in (_scores(video, now) | _for_search(video)).items():
        yield "ZADD", key, "NX", score, member
    for name in _leases(video):
        yield "ZADD", keys.LEASES, "NX", now + lease, name
    yield "HSETNX", keys.PLAY_KEYS, video.play_key, video.id
    if video.once:
        yield "HSETNX", keys.ONCE, video.once.key, video.id
    if video.job:
        yield "ZADD", keys.COUNTERS, "GT", video.job.number, "number"
    if (late_by := video.created_at - ids.time_of(video.id)) > _LATE_SECONDS:
        yield "ZADD", keys.COUNTERS, "GT", late_by, "longest upload"
    yield from _usage(video)


def removals(video_id: str, video: Video | None, owner: str | None = None) -> Iterator[Command]:
    """The commands that remove the video's index entries.

    If `video` is None, as when Redis has evicted its hash, only the entries that can be found from
    the id and the owner are removed.
    """
    owner = video.owner if video else owner
    filters = itertools.product({None, owner}, (None, *State), (None, False, True))
    lists = *itertools.starmap(keys.listed, filters), *map(keys.numbers, {None, owner})
    for key in (*_LISTS_OF_IDS, *lists):
        yield "ZREM", key, video_id
    for key in _LINES:
        yield "ZREM", key, lines.member(owner, video_id)
    if owner:
        yield "SIZE", keys.sizes(owner), video_id
    yield "ZREMRANGEBYLEX", keys.TEXTS, f"[{video_id}", f"({video_id}!"
    if video:
        for key, member in _scores(video, 0) | _for_search(video):
            yield "ZREM", key, member
        for name in _leases(video):
            yield "ZREM", keys.LEASES, name
        yield "HDEL", keys.PLAY_KEYS, video.play_key
