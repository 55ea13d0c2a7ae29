"""Run an RQ worker: `python worker.py`, or `rq worker -c worker -w worker.Worker`."""

from jobs.runtime.worker import Worker
from reelq.settings import settings
from reelq.state.dispatch import QUEUES

REDIS_URL = settings().redis_address

if __name__ == "__main__":
    Worker(QUEUES).work(logging_level="WARNING")
