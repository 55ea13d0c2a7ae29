"""An RQ worker that survives Redis outages, leaves no ffmpeg behind, and stops within seconds.

RQ's standard worker forks a process for a job and waits for it. This one keeps dequeuing, so that
while one encoding job runs, it can also run uploads, downloads and jobs that viewers wait for.
"""

import gc
import importlib
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

import rq
from PIL import Image
from redis import RedisError
from rq import worker_registration
from rq.exceptions import NoSuchJobError, StopRequested
from rq.executions import Execution
from rq.job import Job

from jobs.runtime.horses import Horse, Horses
from jobs.runtime.runner import StepFailed
from reelq import liveness, log
from reelq.base.record import Record
from reelq.durability import deployment, lost_steps
from reelq.media import process
from reelq.state import connection, keys
from reelq.state.queue import dispatch, queues
from reelq.state.queue.registries import JobName
from reelq.storage import scratch
from reelq.workflow.task import Kind

PRESENCE_SECONDS = 10  # A worker with no heartbeat for this long counts as dead.
STOP_SECONDS = 7
HEARTBEAT_SECONDS = 3
# How often, in seconds, a busy worker checks whether its jobs' processes have ended. A job normally
# wakes the worker when it ends, but a killed one cannot.
LOOK_SECONDS = 0.5
_EXIT_SECONDS = 1  # How long a job's process may take to exit after reporting that it is done.


def _preload() -> None:
    """Import modules and fill caches before any fork, so that each job need not do so again."""
    for function in (*map(dispatch.function_of, Kind), "jobs.segments.run", "jobs.images.run"):
        importlib.import_module(function.rpartition(".")[0])
    for imported_on_first_use in ("numpy.ma", "numpy.fft", "multiprocessing.dummy"):
        importlib.import_module(imported_on_first_use)
    Record.build_all()
    Image.init()
    for name in queues.ALL:
        queues.queue(name).get_redis_server_version()
    gc.freeze()


class Worker(queues.ListedWorker):
    def __init__(self, _queues: Any = (), name: str | None = None, **options: Any) -> None:
        """`_queues` is ignored: the worker listens on all of reelq's queues, and no others."""
        log.configure()
        liveness.watch_this_thread()
        connection.act_as(connection.WORKER, waits_out_outages=True)
        try:
            connection.once_writable(deployment.require)
        except deployment.Refused as refusal:
            refusal.exit()
        _preload()
        options |= {
            "connection": connection.rq_redis(),
            "default_worker_ttl": None,
            "queue_class": queues.Queue,
        }
        name = name or f"{socket.gethostname()[:30]}-{os.getpid()}-{uuid.uuid4().hex[:4]}"
        super().__init__(queues.ALL, name=name, **options)
        self._horses = Horses(queues.lanes(connection.most_clients()))
        self._last_beat, self._is_idle = 0.0, False

    @property
    def dequeue_timeout(self) -> int:
        return HEARTBEAT_SECONDS

    def register_birth(self) -> None:
        connection.once_writable(super().register_birth)

    def check_for_suspension(self, burst: bool) -> None:
        """Ignore `rq suspend`, which may be aimed at another application that shares this Redis."""

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """Send a heartbeat and register again, as Redis may have lost or expired this worker."""
        if pipeline is not None:
            super().heartbeat(PRESENCE_SECONDS, pipeline)
            worker_registration.register(self, pipeline)
            return
        connection.once_writable(self._show_presence)
        self._last_beat = time.monotonic()
        liveness.beat()
        with suppress(OSError):
            scratch.sweep()

    def _show_presence(self) -> None:
        pipe = self.connection.pipeline()
        self.heartbeat(pipeline=pipe)
        for horse in self._horses.running:
            horse.execution.heartbeat(horse.job.started_job_registry, PRESENCE_SECONDS, pipe)
        was_forgotten, *_ = pipe.execute()
        if was_forgotten:
            self.connection.hset(self.key, mapping=self.serialize())

    def get_heartbeat_ttl(self, job: Job, working_time: float = 0) -> int:
        return PRESENCE_SECONDS

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, rq.Queue] | None:
        """Wait for the next job. While jobs are running, also wake up to reap those that end."""
        while self._horses.running:
            if found := connection.once_writable(self._wait_beside_jobs):
                return found
        self._is_idle = True
        try:
            if self._stop_requested:
                raise StopRequested
            dequeue = partial(super().dequeue_job_and_maintain_ttl, timeout, max_idle_time)
            return connection.once_writable(dequeue)
        finally:
            self._is_idle = False

    def _wait_beside_jobs(self) -> tuple[Job, rq.Queue] | None:
        with_room = [] if self._stop_requested else self._horses.queues_with_room()
        open_queues = {queue.key: queue for queue in self.queues if queue.name in with_room}
        popped = connection.redis().blpop([keys.wake(self.name), *open_queues], LOOK_SECONDS)
        key, value = popped or (None, "")
        has_ended = key == keys.wake(self.name) and any(
            str(h.pid) == value for h in self._horses.running
        )
        for horse, status in self._horses.ended(wait=_EXIT_SECONDS if has_ended else 0):
            self.executions.pop(horse.execution.id, None)
            if status:
                self._fail_dead_job(horse, status)
        if time.monotonic() - self._last_beat > HEARTBEAT_SECONDS:
            self.heartbeat()
        with suppress(NoSuchJobError):
            if key in open_queues:
                return Job.fetch(value, self.connection), open_queues[key]
        return None

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        execution = self.prepare_execution(job)

        def fork() -> int:
            others, self.executions = self.executions, {execution.id: execution}
            self.fork_work_horse(job, queue)
            pid, self._horse_pid, self.executions = self.horse_pid, 0, others
            return int(pid)

        self._horses.start(job, queue, execution, fork)

    def main_work_horse(self, job: Job, queue: rq.Queue) -> None:
        process.die_with_parent()
        self._horses = Horses()
        super().main_work_horse(job, queue)

    def perform_job(self, job: Job, queue: rq.Queue, execution: Execution) -> bool:
        """Run the job in the forked process, then wake the parent worker so it can take another."""
        try:
            return super().perform_job(job, queue, execution)
        finally:
            wake = keys.wake(self.name)
            with suppress(RedisError):
                pipe = self.connection.pipeline()
                pipe.rpush(wake, os.getpid())
                pipe.expire(wake, PRESENCE_SECONDS)
                pipe.execute()

    def handle_exception(self, job: Job, *exc_info: Any) -> None:
        if not isinstance(exc_info[1], StepFailed):
            super().handle_exception(job, *exc_info)

    def _fail_dead_job(self, horse: Horse, status: int) -> None:
        """Fail an RQ job whose process died, and record the failure in the video's record too.

        The job's step can then be retried at once. Otherwise the retry would wait for the job's
        lock on the step (its lease) to expire.
        """
        job = JobName.of(horse.job.id)
        lost_steps.take_back_from(self.name, only=(job.video_id, job.step))
        reason = f"The job's process ended with status {os.waitstatus_to_exitcode(status)}."
        self.handle_job_failure(
            horse.job, horse.queue, exc_string=reason, execution=horse.execution
        )

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        """Tell running jobs to stop and requeue their work, and exit within `STOP_SECONDS`.

        This makes no call to Redis, which may be down.
        """
        if self._stop_requested:
            return
        self._stop_requested = True
        threading.Thread(target=self._exit_regardless, daemon=True).start()
        self._horses.tell_to_stop()
        if self._is_idle:
            raise StopRequested

    def teardown(self) -> None:
        """Tell running jobs to stop, and wait while they requeue their work.

        The jobs' processes are killed when the worker exits, so the worker must outlast them.
        """
        self._horses.tell_to_stop()
        while self._horses.running:
            list(self._horses.ended(wait=1))
        super().teardown()  # type: ignore[no-untyped-call]

    def _exit_regardless(self) -> None:
        time.sleep(STOP_SECONDS)
        for horse in self._horses.running:
            horse.kill()
        os._exit(0)

    def subscribe(self) -> None:
        """Do not subscribe to RQ's pub/sub commands, which would take another Redis connection.

        reelq cancels a job without those commands: it changes the video's record, and the running
        job notices the change.
        """
