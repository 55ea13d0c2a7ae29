"""reelq's RQ queues and workers, kept apart from other applications' on the same Redis."""

from functools import cache
from typing import Any, Literal, NamedTuple

import rq
import rq_scheduler
from rq.worker import BaseWorker

from reelq.base import ids
from reelq.state import keys
from reelq.state.connection import FEW_CLIENTS, redis, rq_redis
from reelq.workflow.pipelines import TRANSFER_KINDS
from reelq.workflow.task import PRIORITIES, Kind, Priority

Sort = Literal["transfer", "urgent", "ordinary"]
# How many network-bound jobs (such as downloads, and copies to a destination) a worker runs at
# once, in addition to its one CPU-bound job.
TRANSFERS_PER_WORKER = 8


def name_of(priority: Priority, sort: Sort) -> str:
    return f"reelq-{priority}" if sort == "ordinary" else f"reelq-{priority}-{sort}"


# The names of the RQ queues for background work, in the order in which workers take from them.
# TRANSFERS is for network-bound steps, and WORK for all others. In WORK, each priority has an
# urgent queue, for the steps that begin or complete an output, ahead of its ordinary queue. Urgent
# steps cannot starve ordinary ones, because a video has few of them, and a video's very first step
# always goes to the ordinary queue.
TRANSFERS = [name_of(priority, "transfer") for priority in PRIORITIES]
WORK = [name for p in PRIORITIES for name in (name_of(p, "urgent"), name_of(p, "ordinary"))]
# The queues for jobs that make a segment or image which a viewer has requested. They ignore the
# video's priority. Audio and stream-copied video take so little work that they have a separate
# queue, LIGHT, and never wait behind a video encode.
ENCODES, LIGHT = "reelq-viewers", "reelq-viewers-light"
THUMBNAILS, ANIMATIONS = "reelq-viewers-thumbnails", "reelq-viewers-animations"
FOR_VIEWERS = [LIGHT, ENCODES, THUMBNAILS, ANIMATIONS]
ALL = [*FOR_VIEWERS, *TRANSFERS, *WORK]


class Lane(NamedTuple):
    """A group of RQ queues, from which one worker runs up to `width` jobs at once.

    A worker has several such groups, and a full one does not hold up the others.
    """

    queues: list[str]
    width: int


def lanes(most_clients: int) -> list[Lane]:
    """A worker's groups of queues, each with its limit on concurrent jobs.

    Each running job needs a Redis connection, so the limits are lower if Redis allows few clients.
    """
    is_narrow = most_clients < FEW_CLIENTS
    images = [THUMBNAILS, ANIMATIONS]
    return [
        *([Lane([LIGHT, *images], 1)] if is_narrow else [Lane([LIGHT], 2), Lane(images, 2)]),
        Lane([ENCODES], 2),
        Lane(TRANSFERS, 1 if is_narrow else TRANSFERS_PER_WORKER),
        Lane(WORK, 1),
    ]


# Lua: enqueue an RQ job so that the owners of videos are served round robin.
# KEYS[1]: the job's queue.
# KEYS[2]: the same queue or, if KEYS[1] is an urgent queue, the ordinary queue of that priority.
# ARGV: the job's id; '1' if it is a transfer (a network-bound job, ranked only among such jobs).
# If all jobs have one owner, the job is appended to KEYS[1]. Otherwise each job is given a rank:
# one plus the number of its owner's jobs that are running or are queued ahead of it. The new job is
# inserted into KEYS[2], behind the last job of the same or a lower rank. If the new job is urgent,
# its rank counts only running jobs, so it overtakes its owner's queued jobs without taking other
# owners' turns.
# Running jobs are read from the sorted set `keys.LEASES`. Its members and RQ job ids both start
# with a video's id, and the owner is read from that video's hash.
_PUSH_IN_TURN = f"""
if redis.call('EXISTS', '{keys.OWNERS}') == 0 then return redis.call('RPUSH', KEYS[1], ARGV[1]) end
local owners, steps, owner_count = {{}}, {{}}, 0
local function owner_of(name)
  local id = string.sub(name, 1, {ids.LENGTH})
  owners[id] = owners[id] or redis.call('HGET', '{keys.video("")}' .. id, 'owner') or ''
  return owners[id]
end
local function rank(name)
  local owner = owner_of(name)
  if not steps[owner] then owner_count = owner_count + 1 end
  steps[owner] = (steps[owner] or 0) + 1
  return steps[owner]
end
local function is_transfer(lease)
  for kind in string.gmatch('{" ".join((Kind.FETCH, *TRANSFER_KINDS))}', '%S+') do
    if string.find(lease, '-' .. kind, 1, true) then return true end
  end
  return false
end
for _, lease in ipairs(redis.call('ZRANGE', '{keys.LEASES}', 0, -1)) do
  if is_transfer(lease) == (ARGV[2] == '1') then rank(lease) end
end
local running = steps[owner_of(ARGV[1])] or 0
local jobs, ranks = redis.call('LRANGE', KEYS[2], 0, -1), {{}}
for n, job in ipairs(jobs) do ranks[n] = rank(job) end
local own = rank(ARGV[1])
if owner_count == 1 then return redis.call('RPUSH', KEYS[1], ARGV[1]) end
if KEYS[1] ~= KEYS[2] then own = running + 1 end
for n = #jobs, 1, -1 do
  if ranks[n] <= own then return redis.call('LINSERT', KEYS[2], 'AFTER', jobs[n], ARGV[1]) end
end
return redis.call('LPUSH', KEYS[2], ARGV[1])
"""


class Queue(rq.Queue):
    redis_queues_keys = keys.QUEUES

    @property
    def possible_keys(self) -> tuple[str, str]:
        """The two Redis lists in which a job sent to this queue may be found.

        When several owners have jobs, a job for an "-urgent" queue is put in the matching ordinary
        queue instead, so that owners take turns. For any other queue the two keys are the same.
        """
        return self.key, self.key.removesuffix("-urgent")

    def push_job_id(self, job_id: str, pipeline: Any = None, at_front: bool = False) -> None:
        if at_front or self.name in FOR_VIEWERS:
            super().push_job_id(job_id, pipeline, at_front)
        else:
            client = self.connection if pipeline is None else pipeline
            client.eval(_PUSH_IN_TURN, 2, *self.possible_keys, job_id, int(self.name in TRANSFERS))


class Scheduler(rq_scheduler.Scheduler):  # type: ignore[misc]
    scheduled_jobs_key = keys.SCHEDULED_JOBS
    queue_class = Queue


class ListedWorker(rq.Worker):
    """An RQ worker that registers in reelq's own set of workers instead of RQ's global set."""

    redis_workers_keys = keys.WORKERS

    @classmethod
    def all(cls, *_: Any, **__: Any) -> list[BaseWorker]:
        """The live workers, sorted by name.

        As a side effect, RQ removes from `keys.WORKERS` each worker whose Redis key has expired.
        """
        found = (
            ListedWorker.find_by_key(key, rq_redis()) for key in redis().smembers(keys.WORKERS)
        )
        return sorted(filter(None, found), key=lambda worker: worker.name)


@cache
def queue(name: str) -> Queue:
    return Queue(name, connection=rq_redis())


def forget_worker(name: str) -> None:
    key = ListedWorker.redis_worker_namespace_prefix + name
    redis().pipeline().delete(key).srem(keys.WORKERS, key).execute()
