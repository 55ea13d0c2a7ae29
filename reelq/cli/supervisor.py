"""Run child processes, restart any that exit, and leave none behind on shutdown."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import psutil
from redis import RedisError

from reelq.base.errors import StorageError
from reelq.durability import deployment, lost_steps
from reelq.log import log
from reelq.media.process import die_with_parent
from reelq.settings import settings
from reelq.state.connection import redis
from reelq.state.queue import queues

PYTHON = [sys.executable, "-P", "-m"]  # -P: never import a worker.py from the current folder.
WEB = [*PYTHON, "gunicorn", "-c", "python:webapp.gunicorn", "webapp:create_app()"]
WORKER = [*PYTHON, "worker"]
STOP_SECONDS = 8


@dataclass
class Child:
    name: str
    command: list[str]
    process: "subprocess.Popen[bytes] | None" = None
    not_before: float = 0
    # For a worker, the name under which its running process is registered with RQ.
    worker_name: str | None = None


def private_redis() -> list[Child]:
    chosen = settings()
    if chosen.redis_url:
        return []
    options = {
        "port": 0,
        "unixsocket": chosen.redis_socket,
        "unixsocketperm": 600,
        "dir": chosen.folder("redis"),
        "logfile": "redis.log",
        "appendonly": "yes",
        "save": "",
    }
    return [
        Child(
            "redis", ["redis-server", *(str(p) for k, v in options.items() for p in (f"--{k}", v))]
        )
    ]


def pipeline(workers: int) -> list[Child]:
    return [
        *(Child(f"worker.{n + 1}", WORKER) for n in range(workers)),
        Child("scheduler", [*PYTHON, "scheduler"]),
    ]


class Supervisor:
    def __init__(self, children: list[Child], output: IO[bytes] | None) -> None:
        self.children, self.output = children, output
        self.stopping = self.was_refused = False

    def add(self, children: list[Child]) -> None:
        self.children += children
        self.tend()

    def wait_for_redis(self) -> None:
        """Wait until the Redis that reelq runs itself has loaded its data.

        Returns at once if REDIS_URL names an external Redis.
        """
        while not self.stopping and not settings().redis_url:
            with suppress(RedisError):
                if settings().redis_socket.exists() and redis().dbsize() is not None:
                    return
            self.pause(0.02)

    def tend(self) -> None:
        """Start every child that is not running, each at most once a second."""
        for child in self.children:
            if child.process and child.process.poll() is not None:
                self._bury(child, child.process)
            if not (child.process or self.was_refused) and time.monotonic() >= child.not_before:
                self._start(child)

    def _start(self, child: Child) -> None:
        child.not_before = time.monotonic() + 1
        command = child.command
        if command == WORKER:
            child.worker_name = f"{socket.gethostname()[:30]}-{child.name}-{secrets.token_hex(3)}"
            command = [*command, child.worker_name]
        child.process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=self.output,
            # Without this variable, macOS aborts a forked RQ job if the job is the first to use
            # certain system libraries.
            env=os.environ | {"OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES"},
            # In a new process group, the child does not get the terminal's Ctrl-C, so the
            # supervisor can stop the children in order. A new session would also shield the child
            # from Ctrl-C, but Linux may share the CPU equally among sessions, which would defeat
            # the lower CPU priority (niceness) that ffmpeg runs with.
            process_group=0,
            preexec_fn=lambda: die_with_parent(signal.SIGTERM),
        )

    def _bury(self, child: Child, process: "subprocess.Popen[bytes]") -> None:
        _signal_group(process, signal.SIGKILL)
        child.process = None
        if process.returncode == deployment.REFUSED_STATUS:
            self.stopping = self.was_refused = True
            return
        log.warning("restarting", process=child.name, status=process.returncode)
        # Requeue the dead worker's jobs on a thread. Redis may be down too, and a blocking call
        # here would keep the supervisor from restarting Redis.
        if child.worker_name:
            threading.Thread(target=_take_back_steps, args=[child.worker_name], daemon=True).start()

    def pause(self, seconds: float = 0.1) -> None:
        time.sleep(seconds)
        if not self.stopping:
            self.tend()

    def stop(self) -> None:
        """Stop all child processes. Redis stops last, so workers can requeue unfinished jobs."""
        everything = psutil.Process().children(recursive=True)
        others = [child for child in self.children if child.name != "redis"]
        self.children = [child for child in self.children if child.name == "redis"]
        self._end(others, STOP_SECONDS + settings().drain_seconds)
        last, self.children = self.children, []
        self._end(last, 30)
        for straggler in everything:
            with suppress(psutil.Error):
                straggler.kill()

    def _end(self, children: list[Child], seconds: float) -> None:
        running = [child.process for child in children if child.process]
        deadline = time.monotonic() + seconds
        for process in running:
            process.terminate()
        while time.monotonic() < deadline and any(process.poll() is None for process in running):
            time.sleep(0.01)
            self.tend()
        for process in running:
            _signal_group(process, signal.SIGKILL)
            process.wait()


def _take_back_steps(worker_name: str) -> None:
    # Errors can be ignored. A worker must keep renewing its claim on each job that it runs, and the
    # scheduler requeues any job whose claim has expired.
    with suppress(RedisError, StorageError):
        lost_steps.take_back_from(worker_name)
        queues.forget_worker(worker_name)


def _signal_group(process: "subprocess.Popen[bytes]", number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


@contextmanager
def supervising(children: list[Child], output: IO[bytes] | None = None) -> Iterator[Supervisor]:
    supervisor = Supervisor(children, output)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, SIGHUP is ignored and must stay ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: setattr(supervisor, "stopping", True))
    try:
        supervisor.tend()
        yield supervisor
    finally:
        supervisor.stop()
