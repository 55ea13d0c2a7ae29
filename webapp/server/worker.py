"""gunicorn's gevent worker, in which a slow or waiting client ties up only a greenlet.

All greenlets share one thread. Sockets, locks and `time.sleep` let the others run, but computing
and work on the disk do not, so long file operations go through `reelq.storage.offload`.
"""

import gc
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import gevent
from gevent.pool import Pool
from gevent.server import StreamServer
from gevent.threadpool import ThreadPool
from gunicorn import util
from gunicorn.workers.base_async import AsyncWorker
from gunicorn.workers.ggevent import GeventWorker

from reelq.settings import settings
from reelq.storage import offload
from webapp.server import shortcut, traffic
from webapp.server.clients import Client, draining

T = TypeVar("T")
# Python's thread switch interval: how long a busy thread may keep the GIL while another wants it.
# The event loop releases the GIL at each system call, and may wait this long to get it back. The
# interval is therefore set to a tenth of Python's default.
_GIL_SECONDS = 0.0005
_STOP_CHECK_SECONDS = 0.1
_NOTICE_SECONDS = 5
_MOST_UNREAD_BYTES = 2**16
_UNREAD_SECONDS = 2


class Worker(GeventWorker):  # type: ignore[misc]
    def run(self) -> None:
        """Serve until told to stop, then let the requests in progress finish, up to a deadline.

        Unlike gunicorn's own loop, this does not let idle keep-alive connections delay the
        shutdown.
        """
        for threads in offload.ALL:
            threads.runner = partial(_run_on_thread, ThreadPool(threads.count))
        sys.setswitchinterval(_GIL_SECONDS)
        # Exempt the objects loaded so far from garbage collection. Otherwise each full collection
        # would hold the GIL while it scanned the whole app.
        gc.freeze()
        self.clients: set[Client] = set()
        greenlets = Pool(self.worker_connections)
        servers = [
            StreamServer(listener, partial(self.handle, listener), spawn=greenlets)
            for listener in self.sockets
        ]
        for server in servers:
            # Accept one connection at a time, or one process would take a whole burst of clients.
            if self.cfg.workers > 1:
                server.max_accept = 1
            server.start()
        self._serve_until(lambda: not self.alive)
        draining.set()
        # Keep accepting for a moment, until load balancers notice that /readyz fails. From here on,
        # each connection is closed after its reply.
        noticed_at = time.monotonic() + min(settings().drain_seconds, _NOTICE_SECONDS)
        # Leave one second to exit before gunicorn kills the process.
        deadline = time.monotonic() + self.cfg.graceful_timeout - 1
        self._serve_until(lambda: time.monotonic() >= noticed_at)
        for server in servers:
            server.close()
        # Give a client that has just connected time to send its request.
        gevent.sleep(_STOP_CHECK_SECONDS)
        for client in self.clients:
            client.drop_if_idle()
        self._serve_until(lambda: not greenlets or time.monotonic() >= deadline)
        with gevent.Timeout(0.5, False):
            traffic.send()

    def _serve_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self.notify()
            gevent.sleep(_STOP_CHECK_SECONDS)

    def handle(self, listener: socket.socket, accepted: socket.socket, address: Any) -> None:
        client = Client.taking_over(accepted)
        self.clients.add(client)
        try:
            AsyncWorker.handle(self, listener, client, address)
        finally:
            self.clients.remove(client)

    def handle_request(self, listener: Any, request: Any, client: Client, address: Any) -> None:
        """Serve one request. Raising StopIteration tells gunicorn to close the connection."""
        client.is_idle = False
        if not (self.alive and shortcut.answer(request, client, address[0])):
            try:
                super().handle_request(listener, request, client, address)
                if not _discard_body(request.body):
                    raise StopIteration
            except StopIteration:
                # Closing a socket with unread data sends a TCP reset, which could make the client
                # lose the reply. So stop sending, and discard incoming data briefly before closing.
                util.close_graceful(client)
                raise
        if not self.alive:
            raise StopIteration
        client.is_idle = True


def _discard_body(body: Any) -> bool:
    """Discard a small unread request body, and return whether the connection can be reused.

    A large body, such as a refused upload, is not read to its end.
    """
    with gevent.Timeout(_UNREAD_SECONDS, False), suppress(Exception):
        return not body.failed and len(body.read(_MOST_UNREAD_BYTES)) < _MOST_UNREAD_BYTES
    return False


def _run_on_thread(threads: ThreadPool, work: Callable[[], T]) -> T:
    """Run `work` on a thread of the pool, and return its result or raise its exception.

    The thread returns an exception instead of raising it, because gevent would log it as a crash.
    """

    def attempt() -> T | Exception:
        try:
            return work()
        except Exception as error:
            return error

    if isinstance(outcome := threads.apply(attempt), Exception):
        raise outcome
    return outcome
