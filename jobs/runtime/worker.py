"""An RQ worker that outlasts Redis, leaves no ffmpeg behind, and stops within seconds."""

import gc
import importlib
import os
import signal
import socket
import threading
import time
import uuid
from contextlib import suppress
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
from reelq.service import snapshots
from reelq.state import connection, dispatch
from reelq.storage import scratch
from reelq.workflow.steps import Kind

PRESENCE_SECONDS = 10  # a worker that is silent this long no longer counts
STOP_SECONDS = 7


def _preload() -> None:
    """Do once what every forked job would otherwise do again."""
    for kind in Kind:
        importlib.import_module(f"jobs.{kind}")
    Record.build_all()
    Image.preinit()
    abilities.preload("-filters")
    for name in dispatch.QUEUES:
        dispatch.queue(name).get_redis_server_version()
    gc.freeze()


class Worker(rq.Worker):
    def __init__(self, queues: Any = (), name: str | None = None, **options: Any) -> None:
        log.configure()
        connection.wait_out_outages()
        snapshots.check_format()
        _preload()
        names = [getattr(queue, "name", queue) for queue in queues]
        options |= {
            "connection": connection.connect(decode=False, timeout=15),
            "job_monitoring_interval": 3,
            "default_worker_ttl": None,
        }
        super().__init__(
            [queue for queue in names if queue in dispatch.QUEUES] or dispatch.QUEUES,
            name=name or f"{socket.gethostname()[:30]}-{os.getpid()}-{uuid.uuid4().hex[:4]}",
            **options,
        )

    @property
    def dequeue_timeout(self) -> int:
        return 3

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """Registers anew each time, in case Redis came back empty or we were given up on."""
        pipe = self.connection.pipeline() if pipeline is None else pipeline
        super().heartbeat(PRESENCE_SECONDS, pipe)
        worker_registration.register(self, pipe)
        if pipeline is None:
            if pipe.execute()[0]:
                self.connection.hset(self.key, mapping=self.serialize())
            with suppress(OSError):
                scratch.sweep()

    def get_heartbeat_ttl(self, job: Job, working_time: float = 0) -> int:
        return PRESENCE_SECONDS

    def execute_job(self, job: Job, queue: rq.Queue) -> None:
        try:
            super().execute_job(job, queue)
        finally:
            self._end_group()

    def fork_work_horse(self, job: Job, queue: rq.Queue) -> None:
        super().fork_work_horse(job, queue)
        self._group = self.horse_pid

    def main_work_horse(self, job: Job, queue: rq.Queue) -> None:
        process.die_with_parent()
        super().main_work_horse(job, queue)

    def _end_group(self) -> None:
        """Whatever the horse started and did not live to stop."""
        if group := vars(self).pop("_group", None):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        """The running step is handed back, not waited for. Redis may be away, so none is used."""
        if self._stop_requested:
            return
        self._stop_requested = True
        threading.Thread(target=self._exit_regardless, daemon=True).start()
        if self.horse_pid:
            with suppress(ProcessLookupError):
                os.kill(self.horse_pid, signal.SIGTERM)
        elif self.get_state() != "busy":
            raise StopRequested

    def _exit_regardless(self) -> None:
        time.sleep(STOP_SECONDS)
        self._end_group()
        os._exit(0)

    def unsubscribe(self) -> None:
        """The listening thread is a daemon, and waiting for it would only delay the exit."""
