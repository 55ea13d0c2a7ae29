"""Run an RQ worker: `python worker.py [NAME]`, or `rq worker -c worker -w worker.Worker`."""

import sys

from jobs.runtime.worker import Worker
from reelq.settings import settings
from reelq.state.queue import queues

# `rq worker -c worker` reads these two.
REDIS_URL = settings().redis_address
QUEUES = queues.ALL

if __name__ == "__main__":
    Worker(QUEUES, *sys.argv[1:2]).work(logging_level="WARNING")
