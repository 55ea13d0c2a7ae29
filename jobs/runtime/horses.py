"""The processes that a worker has forked to run jobs. RQ calls each a "work horse"."""

import os
import select
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from rq import Queue
from rq.executions import Execution
from rq.job import Job

from reelq.state.queue.queues import Lane

# Seconds past a job's timeout after which the worker kills its process. A job normally ends itself
# at its timeout, but cannot if it is stuck in native code.
_TIMEOUT_GRACE = 60


class Horse(NamedTuple):
    pid: int
    job: Job
    queue: Queue
    execution: Execution
    # The read end of a pipe. The forked process holds the write end, so this becomes readable when
    # that process exits.
    pipe: int
    deadline: float

    def kill(self) -> None:
        """Kill the job's process group, which includes any ffmpeg that the job started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)


class Horses:
    def __init__(self, lanes: Sequence[Lane] = ()) -> None:
        self.lanes = lanes
        self.running: list[Horse] = []

    def start(self, job: Job, queue: Queue, execution: Execution, fork: Callable[[], int]) -> None:
        """Start the job's process by calling `fork`, and add it to the running processes.

        `fork` must return the child's pid in the parent, and never return in the child.
        """
        ours, theirs = os.pipe()
        pid = fork()
        os.close(theirs)
        deadline = time.monotonic() + (job.timeout or 0) + _TIMEOUT_GRACE
        self.running.append(Horse(pid, job, queue, execution, ours, deadline))

    def queues_with_room(self) -> list[str]:
        return [
            name
            for lane in self.lanes
            if sum(horse.queue.name in lane.queues for horse in self.running) < lane.width
            for name in lane.queues
        ]

    def ended(self, wait: float) -> Iterator[tuple[Horse, int]]:
        """Wait up to `wait` seconds for a job to end. Yield each ended process with its status.

        A process that is past its deadline is killed, and yielded too.
        """
        readable, _, _ = select.select([horse.pipe for horse in self.running], [], [], wait)
        for horse in list(self.running):
            if horse.pipe in readable or time.monotonic() > horse.deadline:
                if horse.pipe not in readable:
                    horse.kill()
                _, status = os.waitpid(horse.pid, 0)
                horse.kill()
                os.close(horse.pipe)
                self.running.remove(horse)
                yield horse, status

    def tell_to_stop(self) -> None:
        for horse in self.running:
            with suppress(ProcessLookupError):
                os.kill(horse.pid, signal.SIGTERM)
