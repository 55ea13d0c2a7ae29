"""What Status and rq-dashboard read from RQ, against real Redis."""

from datetime import timedelta

import pytest
from flask import Flask
from rq.registry import FinishedJobRegistry, StartedJobRegistry
from rq.utils import now

from reelq.state import keys
from reelq.state.connection import redis, rq_redis
from reelq.state.queue import queues, registries, stats
from webapp.dashboard import jobs


@pytest.fixture(autouse=True)
def _in_a_request(empty_redis):
    app = Flask(__name__)
    app.add_url_rule("/", "pages.home")
    with app.test_request_context():
        yield


def enqueue(queue, number):
    return queues.queue(queue).enqueue(print, job_id=f"{number:020}-web-chunk-0-1")


@pytest.mark.parametrize(("queue", "row"), [("reelq-low-urgent", "low"), (queues.LIGHT, "viewers")])
def test_oldest_counts_every_kind_of_queue(queue, row):
    job = enqueue(queue, 1)
    job.enqueued_at = now() - timedelta(hours=1)
    job.save()
    assert [each.name for each in stats.status().queues if each.oldest_seconds > 3000] == [row]


def test_finished_jobs_are_paged_without_gaps_or_repeats():
    for number in range(20):
        job = enqueue(queues.WORK[number % 2], number)
        key = FinishedJobRegistry(job.origin, rq_redis()).key
        has_expired = number < 9
        redis().zadd(key, {job.id: 1 if has_expired else 2**40 + number})
    registries.clean_up()
    pages = [jobs.page("all", "finished", offset, 4, "asc", None) for offset in (0, 4, 8)]
    assert [int(row["id"][:20]) for _, rows in pages for row in rows] == list(range(9, 20))
    assert {total for total, _ in pages} == {11}


def test_a_killed_job_does_not_stay_started():
    job = enqueue("reelq-normal", 1)
    job.set_status("started")
    redis().zadd(StartedJobRegistry(job.origin, rq_redis()).key, {f"{job.id}:execution": 1})
    assert registries.job_ids("started", queues.ALL) == [job.id]
    registries.clean_up()
    assert registries.job_ids("started", queues.ALL) == []


def test_compacting_keeps_real_jobs_and_needs_none():
    kept, lost = enqueue("reelq-normal", 1), enqueue("reelq-normal", 2)
    redis().delete(lost.key)
    jobs.compact_queue("all")
    assert registries.job_ids("queued", queues.ALL) == [kept.id]


def test_videos_that_have_no_job_yet_are_counted():
    redis().zadd(keys.waiting("low"), {f"{number:020}": 0 for number in range(6)})
    _, [row] = jobs.page("all", "queued", 0, 8, "asc", None)
    assert row["video"] == "6 videos wait for their turn"


def test_failures_are_listed_by_when_they_failed_and_not_by_when_they_expire():
    failed = [enqueue("reelq-normal", number) for number in (1, 2)]
    for second, (job, expiry) in enumerate(zip(failed, (3e9, 2e9), strict=True)):
        redis().hset(job.key, "ended_at", f"2027-01-01T00:00:0{second}.000000Z")
        redis().zadd("rq:failed:reelq-normal", {job.id: expiry})
    assert registries.job_ids("failed", queues.ALL) == [job.id for job in failed]
