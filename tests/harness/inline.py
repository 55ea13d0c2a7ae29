"""reelq in the test's own process: Flask's test client, with a real Redis and a real ffmpeg.

There is no worker or scheduler. Jobs and chores run, one at a time, when the test waits.
"""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from unittest import mock

import redis

from jobs.chores import retention, schedule
from jobs.runtime import signals
from jobs.runtime.runner import StepFailed
from reelq.durability import deployment, restore
from reelq.media import abilities
from reelq.settings import settings
from reelq.state import connection, keys, pubsub, timers
from reelq.state.queue import admission, queues
from reelq.storage import s3_client, storage
from tests.harness.servers import http_server, redis_server
from tests.harness.service import DEADLINE, Deployment, until
from webapp import app
from webapp.playback import recent
from webapp.server import access, headers

_PERIODIC = (
    restore.restore_if_needed,
    schedule.requeue_due,
    admission.admit_waiting,
    retention.expired_sources,
    retention.expired_failures,
    retention.idle_segments,
)


def forget_settings():
    for cached in (
        settings,
        storage,
        connection._pool,
        connection.redis,
        connection.rq_redis,
        queues.queue,
        deployment.require,
        abilities._listing,
        s3_client._client,
        s3_client.region_of,
        s3_client.bucket_url,
        access._limiter,
        headers._media_origins,
    ):
        cached.cache_clear()


@contextmanager
def configured(env):
    """Give the code in this process its settings."""
    try:
        with mock.patch.dict(os.environ, env, clear=True):
            forget_settings()
            yield
    finally:
        forget_settings()


class Inline(Deployment):
    """Its URLs work, since a loopback server passes requests on to the test client.

    Settings belong to the process, so only the one that was entered last may be used.
    """

    def __init__(self, folder, workers=2, **settings):
        super().__init__(folder, workers, **{"log_level": "warning"} | settings)

    def __enter__(self):
        with ExitStack() as stack:
            bridge = stack.enter_context(http_server(self._pass_on, port=self.port))
            bridge.seen = mock.Mock(append=lambda exchange: None)
            self.env["REDIS_URL"] = stack.enter_context(redis_server(self.folder))
            stack.enter_context(configured(self.env))
            stack.callback(lambda: connection._pool().inner.disconnect())
            for owner, name, value in (
                (signals, "signal", _NO_SIGNALS),
                (pubsub, "about", self._work_while_waiting),
                (recent, "FRESH_SECONDS", 0),
            ):
                stack.enter_context(mock.patch.object(owner, name, value))
            # The app expects gevent's one thread.
            self._thread = stack.enter_context(ThreadPoolExecutor(1))
            self.flask = self.run(app.create).test_client(use_cookies=False)
            self._chores = schedule.chores_by_timer()
            self.chores()
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *_):
        self._close()

    def run(self, function, *arguments, **options):
        return self._thread.submit(function, *arguments, **options).result()

    def _connect(self, **options):
        return redis.Redis.from_url(self.env["REDIS_URL"], **options)

    def _pass_on(self, exchange):
        request = {"method": exchange.command, "headers": exchange.headers.items()}
        request |= {"data": exchange.body, "base_url": self.url, "buffered": True}
        reply = self.run(self.flask.open, exchange.path, **request)
        exchange.reply(reply.status_code, reply.data, dict(reply.headers))

    @contextmanager
    def _work_while_waiting(self, _):
        """A request that waits for a segment runs the job itself."""

        def wait(seconds):
            if not self._next_job(queues.FOR_VIEWERS) and not self._next_job(queues.ALL):
                time.sleep(seconds)

        yield SimpleNamespace(clear=lambda: None, wait=wait)

    def _next_job(self, names):
        among = list(map(queues.queue, names))
        if found := queues.Queue.dequeue_any(among, None, connection.rq_redis()):
            with suppress(StepFailed):
                found[0].perform()
        return bool(found)

    def _run_chores(self):
        for number in range(self.workers):  # Plans and limits follow how many there are.
            connection.redis().sadd(keys.WORKERS, f"rq:worker:inline-{number}")
        for chore in _PERIODIC:
            chore()
        for timer in timers.with_any_due(self._chores):
            self._chores[timer][0]()

    def chores(self):
        self.run(self._run_chores)

    def next_job(self, names=queues.ALL):
        """False if none is queued."""
        return self.run(self._next_job, names)

    def work(self):
        """Until no job is queued and no chore is due."""
        self.chores()
        while self.next_job():
            while self.next_job():
                pass
            self.chores()

    def until(self, condition, seconds=DEADLINE):
        """It does no more work than the condition needs."""

        def holds_after_work():
            self.chores()
            while not (value := condition()) and self.next_job():
                pass
            return value

        return until(holds_after_work, seconds)

    def settled(self, video_id, seconds=DEADLINE):
        self.work()
        return super().settled(video_id, seconds)


# Only a main thread can handle signals.
_NO_SIGNALS = mock.Mock(SIGTERM=signal.SIGTERM, SIGUSR1=signal.SIGUSR1)
