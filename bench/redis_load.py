"""What a chunk costs Redis, with 200 workers that do all but encode.

Each is a thread with RQ's own worker loop, and reelq's claim, heartbeats and publication.
"""

import io
import os
import random
import secrets
import sys
import threading
import time

import rq
from redis import Redis
from rq.timeouts import TimerDeathPenalty

from bench import common
from reelq import log
from reelq.packaging.presentation import Segment, SegmentRun, StepMedia
from reelq.state import connection, keys
from reelq.state.queue import admission, leases, queues
from reelq.state.records import fields, hashes, videos
from reelq.workflow import attempts
from reelq.workflow.attempts import StepResult
from reelq.workflow.task import Kind, Stage, Step
from tests.harness import plans
from tests.harness.servers import redis_server
from tests.harness.service import environment, until

CHUNK_SECONDS = 8
TRACK = SegmentRun(
    codec="avc1.640028",
    setup=1,
    timescale=12000,
    start=0,
    segments=[Segment(size=10**6, crc=10**9, ticks=48000)] * 2,
)
MEDIA = StepMedia(
    plan="plan", folder="folder", tracks=dict.fromkeys("abcd", TRACK)
).model_dump_json()
waits = []


def pretend(video_id, name, dispatch_id):
    token, began = secrets.token_hex(5), time.monotonic()
    video = videos.change(
        video_id,
        lambda v, now: attempts.claim(v, name, dispatch_id, token=token, worker="w", now=now),
    )
    waited = time.monotonic() - began
    for _ in range(round(2 * CHUNK_SECONDS * random.uniform(0.7, 1.3))):
        time.sleep(0.5)
        assert leases.renew(video_id, video.slots[name], 1)
    began = time.monotonic()
    videos.change(
        video_id,
        lambda v, now: attempts.complete(v, name, token, StepResult(work=8), now),
        more=lambda _: {fields.made(video.main_output.id, video.slots[name].step.span): MEDIA},
    )
    waits.append(waited + time.monotonic() - began)


class Job(rq.job.Job):
    func = staticmethod(pretend)


class Worker(rq.SimpleWorker):
    redis_workers_keys = keys.WORKERS
    death_penalty_class = TimerDeathPenalty

    def _install_signal_handlers(self):
        pass


def measure(count, workers):
    redis = connection.redis()
    for _ in range(count):
        video = plans.video(id=secrets.token_hex(10), play_key=secrets.token_hex(16))
        todo = (Step(kind=Kind.CHUNK, workflow=video.main_output.id, count=100_000),)
        video = video.with_workflow(video.main_output.but(stage=Stage.ENCODE, todo=todo))
        hashes.put(fields.of_video(video), copies="", replacing=None)
    admission.admit_waiting()
    time.sleep(2 * CHUNK_SECONDS)
    waits.clear()
    before = redis.info()
    time.sleep(seconds := 30)
    after, taken = redis.info(), sorted(waits)
    commands, *cpu = (
        after[key] - before[key]
        for key in ("total_commands_processed", "used_cpu_sys", "used_cpu_user")
    )
    common.say(
        f"{count} video(s), {workers} workers",
        chunks=len(taken),
        commands_per_chunk=commands // len(taken),
        redis_ms_per_chunk=1000 * sum(cpu) / len(taken),
        redis_busy_percent=100 * sum(cpu) / seconds,
        median_wait_ms=1000 * taken[len(taken) // 2],
    )


if __name__ == "__main__":
    parser = common.parser(__doc__, footage=False)
    parser.add_argument("--workers", type=int, default=200)
    parser.add_argument("--videos", type=int, default=20)
    args = parser.parse_args()
    with common.workspace() as folder, redis_server(folder, "--appendonly", "yes") as url:
        os.environ.update(environment(REDIS_URL=url, data=folder, log_level="error"))
        log.configure()
        connection.act_as(connection.Share(1000, 1000))
        for _ in range(args.workers):
            worker = Worker(queues.WORK, connection=Redis.from_url(url), job_class=Job)
            threading.Thread(
                target=worker.work, kwargs={"logging_level": "CRITICAL"}, daemon=True
            ).start()
        until(lambda: connection.redis().scard(keys.WORKERS) == args.workers)
        measure(args.videos, args.workers)
        sys.stderr = io.StringIO()  # Each worker complains when its Redis stops.
    os._exit(0)  # The workers never end by themselves.
