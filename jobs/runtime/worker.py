"""An RQ worker that outlasts Redis, leaves no ffmpeg behind, and stops within seconds.

RQ forks a "work horse" for each job and waits for it. A transfer only waits on another server, so
its horse is left to run while the worker takes its next job.
"""

import gc
import importlib
import os
import signal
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
from rq import worker_registration
from rq.exceptions import StopRequested
from rq.job import Job

from reelq import log
from reelq.base.record import Record
from reelq.media import abilities, process
from reelq.service import deployment, lost_steps
from reelq.state import connection, queues
from reelq.storage import scratch
from reelq.workflow.steps import Kind

PRESENCE_SECONDS = 10  # A worker that is silent this long no longer counts.
STOP_SECONDS = 7


def _preload() -> None:
    """Do once what every forked job would otherwise do again."""
    for kind in Kind:
        importlib.import_module(f"jobs.{kind}")
    Record.build_all()
    Image.preinit()
    abilities.preload("-filters")
    for name in queues.ALL:
        queues.queue(name).get_redis_server_version()
    gc.freeze()


class Worker(queues.ListedWorker):
    def __init__(self, _queues: Any = (), name: str | None = None, **options: Any) -> None:
        """It always takes from all of our queues, and from no others."""
        log.configure()
        connection.wait_out_outages()
        try:
            connection.once_writable(deployment.require)
        except deployment.Refused as refusal:
            refusal.exit()
        _preload()
        options |= {
            "connection": connection.connect(decode=False, timeout=15),
            "job_monitoring_interval": 3,
            "default_worker_ttl": None,
            "queue_class": queues.Queue,
        }
        name = name or f"{socket.gethostname()[:30]}-{os.getpid()}-{uuid.uuid4().hex[:4]}"
        super().__init__(queues.ALL, name=name, **options)
        self._transfers: dict[int, Job] = {}  # By the process id of each one's horse.
        self._horse_group = 0

    @property
    def dequeue_timeout(self) -> int:
        return 3

    def register_birth(self) -> None:
        connection.once_writable(super().register_birth)

    def check_for_suspension(self, burst: bool) -> None:
        """`rq suspend` is meant for the site's own workers."""

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """Registers anew each time, in case Redis came back empty or we were given up on."""
        if pipeline is not None:
            super().heartbeat(PRESENCE_SECONDS, pipeline)
            worker_registration.register(self, pipeline)
            return
        connection.once_writable(self._show_presence)
        if not self.is_horse:
            self._reap_transfers()
            with suppress(OSError):
                scratch.sweep()

    def _show_presence(self) -> None:
        pipe = self.connection.pipeline()
        self.heartbeat(pipeline=pipe)
        was_forgotten, *_ = pipe.execute()
        if was_forgotten:
            self.connection.hset(self.key, mapping=self.serialize())

    def get_heartbeat_ttl(self, job: Job, working_time: float = 0) -> int:
        """Nobody renews a transfer's entry in RQ's list of started jobs, so it lasts throughout."""
        return int(job.timeout or 0) if job.origin in queues.TRANSFERS else PRESENCE_SECONDS

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, rq.Queue] | None:
        """With `--burst` the worker is not done while a transfer may yet lead to more jobs."""
        dequeue = partial(super().dequeue_job_and_maintain_ttl, timeout, max_idle_time)
        while True:
            had_transfers = bool(self._transfers)
            found = connection.once_writable(dequeue)
            if found or timeout is not None or not had_transfers:
                return found
            time.sleep(0.1)

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        if queue.name in queues.TRANSFERS:
            self._start_transfer(job, queue)
            return
        try:
            super().execute_job(job, queue)
        finally:
            _kill_group(self._horse_group)
            self._horse_group = 0

    def fork_work_horse(self, job: Job, queue: rq.Queue) -> None:
        super().fork_work_horse(job, queue)
        self._horse_group = self.horse_pid

    def main_work_horse(self, job: Job, queue: rq.Queue) -> None:
        process.die_with_parent()
        super().main_work_horse(job, queue)

    def handle_work_horse_killed(self, job: Job, *_: Any) -> None:
        """The step need not wait for its lease to run out."""
        _kill_group(self._horse_group)
        lost_steps.take_back_from(self.name, only=(job.args[0], job.args[1]))

    def _start_transfer(self, job: Job, queue: rq.Queue) -> None:
        execution = self.prepare_execution(job)
        self.fork_work_horse(job, queue)
        self._transfers[self.horse_pid] = job
        self._horse_pid = self._horse_group = 0
        self.executions.pop(execution.id, None)
        self.set_state("idle")

    def _reap_transfers(self) -> None:
        for pid, job in list(self._transfers.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                del self._transfers[pid]
                _kill_group(pid)
            if ended and status:
                lost_steps.take_back_from(self.name, only=(job.args[0], job.args[1]))
        has_room = len(self._transfers) < queues.TRANSFERS_PER_WORKER
        self._ordered_queues = [q for q in self.queues if has_room or q.name in queues.WORK]

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        """Running steps are handed back, not waited for. Redis may be away, so none is used."""
        if self._stop_requested:
            return
        self._stop_requested = True
        threading.Thread(target=self._exit_regardless, daemon=True).start()
        for pid in filter(None, (self.horse_pid, *self._transfers)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        if not self.horse_pid and self.get_state() != "busy":
            raise StopRequested

    def teardown(self) -> None:
        """Transfers die with the worker, so they first get the time to hand their steps back."""
        for pid in () if self.is_horse else self._transfers:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGTERM)
                os.waitpid(pid, 0)
        super().teardown()  # type: ignore[no-untyped-call]

    def _exit_regardless(self) -> None:
        time.sleep(STOP_SECONDS)
        for group in (self._horse_group, *self._transfers):
            _kill_group(group)
        os._exit(0)

    def unsubscribe(self) -> None:
        """The listening thread is a daemon, and waiting for it would only delay the exit."""


def _kill_group(horse_pid: int) -> None:
    """End whatever a horse started and did not live to stop."""
    if horse_pid:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(horse_pid, signal.SIGKILL)
