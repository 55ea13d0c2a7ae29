"""Owners take turns for places and for workers, against real Redis and RQ."""

import itertools
from collections import Counter

import pytest

from jobs.runtime.runner import StepFailed
from reelq.base import ids
from reelq.ingest import intake
from reelq.ingest.options import UploadOptions
from reelq.state import keys
from reelq.state.connection import redis, rq_redis
from reelq.state.queue import admission, dispatch, lines, queues
from reelq.state.records import fields, hashes, videos
from reelq.workflow import attempts, changes
from reelq.workflow.attempts import StepResult
from reelq.workflow.task import Kind, Stage, Step
from reelq.workflow.version import Source
from tests.harness import plans

_times = itertools.count(1000)


@pytest.fixture(autouse=True)
def two_workers(empty_redis):
    redis().sadd(keys.WORKERS, "a", "b")
    lines.recent_count_by_owner.cache_clear()


def add(owner, count=1, urgent=False, **traits):
    """Each has a thousand chunks to encode."""
    added = []
    for moment in itertools.islice(_times, count):
        video = plans.video(
            id=ids.new(moment), play_key=str(moment), created_at=moment, owner=owner, **traits
        )
        todo = (Step(kind=Kind.CHUNK, workflow=video.main_output.id, count=1000, urgent=urgent),)
        video = video.with_workflow(video.main_output.but(stage=Stage.ENCODE, todo=todo))
        hashes.put(fields.of_video(video), copies="", replacing=None)
        added.append(video.id)
    admission.admit_waiting()
    return added


def begin_next_step():
    job, _ = queues.Queue.dequeue_any(list(map(queues.queue, queues.WORK)), None, rq_redis())
    video_id, name, dispatch_id = job.args

    def claim(video, now):
        return attempts.claim(video, name, dispatch_id, token="t", worker="w", now=now)

    return videos.change(video_id, claim), name


def owners_of_next_steps(running, count):
    for _ in range(count):
        video, name = running.pop(0)
        videos.change(
            video.id, lambda v, now, name=name: attempts.complete(v, name, "t", StepResult(), now)
        )
        running.append(begin_next_step())
        yield running[-1][0].owner


def admitted(video_ids):
    return [video.id for video in videos.load_many(video_ids) if video.admitted]


@pytest.mark.parametrize("backlogged", ["big", None])
def test_a_backlog_takes_no_more_steps_from_a_newcomer_than_one_video_would(backlogged):
    backlog = add(backlogged, 30)
    # Downloads run beside the encodes, and so cost their owner no turn.
    redis().zadd(keys.LEASES, {f"{each} source-fetch-0 t": 2e9 for each in backlog[-9:]})
    running = [begin_next_step(), begin_next_step()]
    assert admitted(backlog) == backlog[:8]
    add("small")
    steps = list(owners_of_next_steps(running, 20))
    assert (steps[0], Counter(steps)) == ("small", {"small": 10, backlogged: 10})


def test_urgent_steps_do_not_shut_another_owner_out():
    add("big", urgent=True)
    running = [begin_next_step(), begin_next_step()]
    [small] = videos.load_many(add("small"))
    assert Counter(owners_of_next_steps(running, 20)) == {"small": 10, "big": 10}
    for video in map(videos.load, (small.id, running[0][0].id, running[1][0].id)):
        assert all(
            slot.token or dispatch.is_on_its_way(video, slot) for slot in video.slots.values()
        )


def test_without_owners_steps_run_in_the_order_in_which_they_were_queued():
    first, second = add(None, 2)
    assert [begin_next_step()[0].id for _ in range(4)] == [first, first, second, second]


def test_free_places_go_round_the_owners_and_each_takes_its_oldest():
    blockers = [video_id for n in range(8) for video_id in add(f"blocker {n}")]
    waiting = {owner: add(owner, 5) for owner in ("a", "ab", None)}
    assert not any(map(admitted, waiting.values())), "as many owners as there are places are busy"
    assert admission.position(videos.load(waiting["a"][1])) == 8 + 2 + 2 * 2
    for video_id in blockers[:6]:
        videos.change(video_id, lambda video, _: changes.cancel(video))
    admission.admit_waiting()
    assert [admitted(own) for own in waiting.values()] == [own[:2] for own in waiting.values()]


def test_a_higher_priority_goes_before_any_turn():
    add("a", 8, priority="high")
    assert admitted(add("b")) == []


def test_with_many_workers_a_newcomer_may_use_as_many_as_a_whole_backlog():
    redis().sadd(keys.WORKERS, *range(18))
    add("big", 60)
    [small] = videos.load_many(add("small"))
    assert (len(small.slots), admission.workers_to_plan_for(small, "normal")) == (20, 10)


def test_a_lost_hash_does_not_hold_up_its_owners_line():
    blockers = [video_id for n in range(8) for video_id in add(f"blocker {n}")]
    lost, following = add("a", 2)
    redis().delete(keys.video(lost))
    hashes.remove(blockers[0])
    for _ in range(2):
        admission.admit_waiting()
    assert admitted([following]) == [following]


def test_a_failed_download_leaves_the_next_one_for_the_scheduler_to_start():
    dead = Source(url="http://127.0.0.1:9/gone.mp4")
    intake.accept_many([intake.draft(UploadOptions(), dead) for _ in range(20)])
    transfers = queues.queue(queues.name_of("normal", "transfer"))
    queued = transfers.count
    job, _ = queues.Queue.dequeue_any([transfers], None, rq_redis())
    with pytest.raises(StepFailed):
        job.func(*job.args)
    assert transfers.count == queued - 1
    admission.admit_waiting()
    assert transfers.count == queued
