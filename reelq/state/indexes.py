"""The entries that a video has in Redis's indexes, derived from its record alone."""

import re
from collections.abc import Iterator

from reelq.state import keys
from reelq.workflow.video import RemoteJob, Slot, State, Video

Command = tuple[str | int | float, ...]
DELIVERY_GRACE = 1.0  # seconds that a handed-out step gets to reach its queue


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())[:20]


def words_of(video: Video) -> list[str]:
    return words(f"{video.name} {video.external_id or ''}")


def lease_name(video_id: str, slot: Slot) -> str:
    return f"{video_id} {slot.step.name} {slot.token}"


def _scores(video: Video | None, now: float) -> dict[tuple[str, str], float]:
    if video is None:
        return {}
    lists = [keys.ALL, keys.in_state(video.state)]
    if video.external_id is not None:
        lists.append(keys.with_external_id(video.external_id))
    if not (video.admitted or video.state.settled):
        lists.append(keys.waiting(video.priority))
    # A video that only waits for a later try leaves its place to another.
    if any(slot.token or (slot.due <= now and not slot.error) for slot in video.slots.values()):
        lists.append(keys.busy(video.priority))
    scores: dict[str, float] = dict.fromkeys(lists, 0)
    if dues := [slot.due for slot in video.slots.values() if not slot.token]:
        scores[keys.DUE] = min(dues) + DELIVERY_GRACE
    if video.state is State.FINISHED and video.source:
        scores[keys.FINISHED_WITH_SOURCE] = video.settled_at or now
    if video.state is State.FAILED and not video.checked:  # good outputs never expire
        scores[keys.FAILED_SINCE] = video.settled_at or now
    if video.number:
        scores[keys.NUMBERS] = video.number
    return {(key, video.id): score for key, score in scores.items()} | {
        (keys.WORDS, f"{word} {video.id}"): 0 for word in words_of(video)
    }


def _leases(video: Video | None) -> dict[str, str]:
    running = [slot for slot in video.slots.values() if slot.token] if video else []
    return {lease_name(video.id, slot): slot.step.name for slot in running if video}


def _open_remote_jobs(video: Video | None) -> dict[str, RemoteJob]:
    jobs = video.remote_jobs.values() if video else ()
    return {
        job.pass_through: job for job in jobs if job.done or not (video and video.state.settled)
    }


def updates(
    before: Video | None, after: Video | None, now: float, lease: float
) -> Iterator[Command]:
    video = after or before
    assert video
    old, new = _scores(before, now), _scores(after, now)
    busy = (keys.busy(video.priority), video.id)  # depends on the time, so `old` may be wrong
    for key, member in {*old, busy} - new.keys():
        yield "ZREM", key, member
    for (key, member), score in new.items():
        if old.get((key, member)) != score or (key, member) == busy:
            yield "ZADD", key, score, member
    held, holds = _leases(before), _leases(after)
    for name in held.keys() - holds.keys():
        yield "ZREM", keys.LEASES, name
        yield "HDEL", keys.video(video.id), f"running:{held[name]}"
    for name in holds.keys() - held.keys():
        yield "ZADD", keys.LEASES, now + lease, name
    for name, job in _open_remote_jobs(before).items():
        if not job.done and name not in _open_remote_jobs(after):
            yield "ZADD", keys.REMOTE_CANCELS, now, job.model_dump_json()
    lookups = {keys.PLAY_KEYS: video.play_key} | ({keys.ONCE: video.once.key} if video.once else {})
    for key, name in lookups.items():
        if not before:
            yield "HSET", key, name, video.id
        if not after:
            yield "HDEL", key, name
    if video.number and not before:
        yield "ZADD", keys.COUNTERS, "GT", video.number, "number"
