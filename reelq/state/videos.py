"""A video's hash. Every change is one compare-and-set, with all that follows from it."""

import json
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from reelq.base.errors import no_such_video
from reelq.log import log
from reelq.packaging.presentation import Presentation
from reelq.packaging.step_media import StepMedia
from reelq.planning.plan import WholePlan
from reelq.planning.profile import Profile
from reelq.settings import settings
from reelq.state import dispatch, indexes, keys, outbox, stats
from reelq.state.connection import clock, redis
from reelq.state.indexes import Command
from reelq.workflow import lifecycle, timeline
from reelq.workflow.result import StepResult
from reelq.workflow.steps import Step
from reelq.workflow.timeline import Event
from reelq.workflow.video import FORMAT_VERSION, PRIORITIES, Video

MAX_EVENTS = 100
SAVE_EVERY = 3  # seconds of finished work that a lost Redis may cost

_RUN_ALL = "for _, command in ipairs(cjson.decode(ARGV[1])) do redis.call(unpack(command)) end"
_COMPARE_AND_SET = f"""
local held = redis.call('HMGET', KEYS[1], 'state', 'lock_version')
if held[1] ~= ARGV[2] or held[2] ~= ARGV[3] then return 0 end
{_RUN_ALL}
return 1
"""
_CREATE = f"""
local other = ARGV[3] ~= '' and redis.call('HGET', KEYS[2], ARGV[3])
if other then return other end
if redis.call('EXISTS', KEYS[1]) == 0 and not redis.call('ZSCORE', KEYS[3], ARGV[4]) then
  {_RUN_ALL}
end
return ARGV[2]
"""


class Snapshot(NamedTuple):
    """All that Redis holds of a video."""

    fields: dict[str, str]
    events: list[str]

    @property
    def video(self) -> Video:
        return Video.model_validate_json(self.fields["record"])

    def plans(self) -> list[WholePlan]:
        return [WholePlan.model_validate_json(text) for text in self._named("plan:").values()]

    def pieces(self, profile: str) -> dict[str, StepMedia]:
        found = self._named(f"piece:{profile}-")
        return {
            f"{profile}-{name}": StepMedia.model_validate_json(text) for name, text in found.items()
        }

    def stream(self, profile: str) -> Presentation | None:
        plan = self.fields.get(f"plan:{profile}")
        return (
            Presentation.of(WholePlan.model_validate_json(plan), self.pieces(profile))
            if plan
            else None
        )

    def streams(self, profiles: Iterable[str]) -> list[Presentation]:
        return [stream for profile in profiles if (stream := self.stream(profile))]

    def _named(self, prefix: str) -> dict[str, str]:
        return {k.removeprefix(prefix): v for k, v in self.fields.items() if k.startswith(prefix)}


def _script(commands: Iterable[Command]) -> str:
    return json.dumps([[str(part) for part in command] for command in commands])


def _own_fields(video: Video) -> dict[str, str]:
    return {
        "format": str(FORMAT_VERSION),
        "state": video.state,
        "lock_version": str(video.lock_version),
        "record": video.model_dump_json(),
    }


def profile_fields(profiles: Iterable[Profile]) -> dict[str, str]:
    return {f"profile:{profile.name}": profile.model_dump_json() for profile in profiles}


def result_fields(step: Step, result: StepResult) -> dict[str, str]:
    records = {f"plan:{step.profile}": result.plan, f"piece:{step.name}": result.piece}
    return {name: record.model_dump_json() for name, record in records.items() if record}


def first_snapshot(video: Video, profiles: Iterable[Profile]) -> Snapshot:
    event = Event(time=video.created_at, type="state", state=video.state)
    return Snapshot(_own_fields(video) | profile_fields(profiles), [event.model_dump_json()])


def _writes(video: Video, fields: Mapping[str, str], events: Iterable[str]) -> Iterator[Command]:
    for name, value in {**fields, **_own_fields(video)}.items():
        yield "HSET", keys.video(video.id), name, value
    for event in events:
        yield "RPUSH", keys.events(video.id), event
        yield "LTRIM", keys.events(video.id), -MAX_EVENTS, -1


def tombstone(video: Video) -> str:
    return f"{video.id} {video.play_key} {int(video.private)}"


def create(video: Video, snapshot: Snapshot) -> str:
    """Return the video's id or, if its `once` key is taken, the id of the video that has it."""
    commands = [
        *_writes(video, snapshot.fields, snapshot.events),
        *indexes.updates(None, video, clock(), 0),
        ("ZREM", keys.UNCLAIMED, video.id),
        *stats.updates(None, video, 0),
    ]
    arguments = _script(commands), video.id, video.once.key if video.once else "", tombstone(video)
    return str(redis().eval(_CREATE, 3, keys.video(video.id), keys.ONCE, keys.DELETED, *arguments))


def _parse(record: str | None) -> Video:
    if record is None:
        raise no_such_video()
    return Video.model_validate_json(record)


def load(video_id: str) -> Video:
    return _parse(redis().hget(keys.video(video_id), "record"))


def load_many(video_ids: Iterable[str]) -> list[Video]:
    pipe = redis().pipeline(transaction=False)
    for video_id in video_ids:
        pipe.hget(keys.video(video_id), "record")
    return [_parse(record) for record in pipe.execute() if record]


def load_profile(video_id: str, name: str) -> Profile:
    if text := redis().hget(keys.video(video_id), f"profile:{name}"):
        return Profile.model_validate_json(text)
    raise no_such_video()


def load_plan(video_id: str, profile: str) -> WholePlan:
    if text := redis().hget(keys.video(video_id), f"plan:{profile}"):
        return WholePlan.model_validate_json(text)
    raise no_such_video()


def snapshot(video_id: str) -> Snapshot:
    pipe = redis().pipeline().hgetall(keys.video(video_id)).lrange(keys.events(video_id), 0, -1)
    found = Snapshot(*pipe.execute())
    if "record" not in found.fields:
        raise no_such_video()
    return found


def events(video_id: str) -> list[Event]:
    return [Event.model_validate_json(e) for e in redis().lrange(keys.events(video_id), 0, -1)]


def _commit(before: Video, commands: Iterable[Command]) -> bool:
    expected = before.state.value, before.lock_version
    return bool(
        redis().eval(_COMPARE_AND_SET, 1, keys.video(before.id), _script(commands), *expected)
    )


def change(
    video_id: str,
    decide: Callable[[Video, float], Video],
    *,
    fields: Mapping[str, str] | None = None,
    event: Event | None = None,
) -> Video:
    """Apply `decide` to the latest record and the time, again if another change came first."""
    while True:
        pipe = redis().pipeline(transaction=False).hget(keys.video(video_id), "record").time()
        for priority in PRIORITIES:
            pipe.zcard(keys.busy(priority))
        record, redis_time, *busy, workers = pipe.scard(dispatch.WORKERS).execute()
        before, now = _parse(record), clock(redis_time)
        window = lifecycle.window(workers, busy[PRIORITIES.index(before.priority)])
        after = decide(before.but(lock_version=before.lock_version + 1), now)
        after = lifecycle.advance(after, window, now)
        if after.state not in lifecycle.TRANSITIONS[before.state]:
            raise RuntimeError(f"a video cannot go from {before.state} to {after.state}")
        told = [event] if event else []
        if after.state is not before.state:
            told.append(Event(type="state", state=after.state, error=after.error))
        commands = [
            *_writes(after, fields or {}, (e.but(time=now).model_dump_json() for e in told)),
            *indexes.updates(before, after, now, settings().lease_seconds),
            *outbox.additions(timeline.deliveries(before, after, now)),
            *stats.updates(before, after, now),
            (
                "ZADD",
                keys.UNSAVED,
                "LT",
                now + (0 if after.state.settled else SAVE_EVERY),
                video_id,
            ),
        ]
        if _commit(before, commands):
            break
        time.sleep(random.uniform(0, 0.002 * window))  # or those who lost would collide again
    if after.state is not before.state:
        log.info(after.state.value, video=video_id, **(dict(after.error) if after.error else {}))
    dispatch.send_new(before, after, now)
    return after


def remove(video_id: str, last_sweep_in: float) -> Video:
    while True:
        video, now = load(video_id), clock()
        pending = redis().hkeys(keys.deliveries(video_id))
        commands = [
            *indexes.updates(video, None, now, 0),
            *(("ZREM", keys.OUTBOX, f"{video_id} {message}") for message in pending),
            ("DEL", keys.video(video_id), keys.events(video_id), keys.deliveries(video_id)),
            # Neither its upload nor its ticket can make the video again.
            (
                "DEL",
                keys.upload(video.upload or ""),
                keys.ticket(video.once.key.removeprefix("ticket:") if video.once else ""),
            ),
            ("ZREM", keys.UNSAVED, video_id),
            ("ZADD", keys.DELETED, now + last_sweep_in, tombstone(video)),
            *stats.updates(video, None, now),
        ]
        if _commit(video, commands):
            return video


def was_deleted(video: Video) -> bool:
    """A missing hash is not proof: Redis may have lost it."""
    return redis().zscore(keys.DELETED, tombstone(video)) is not None
