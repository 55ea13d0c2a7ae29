"""gunicorn's settings."""

from gevent import monkey

# This comes before all other imports, so that every socket, lock and thread is gevent's.
monkey.patch_all()

import math  # noqa: E402
import os  # noqa: E402
import resource  # noqa: E402

from reelq import capacity  # noqa: E402
from reelq.settings import settings  # noqa: E402

_MOST_OPEN_FILES = 60_000
_SPARE_FILES = 200  # File descriptors kept back from clients, for Redis, S3 and files on disk.
# The most file descriptors that one client needs. An upload holds three: its socket, its temporary
# folder, and the file being written there.
_FILES_PER_CLIENT = 3
# The memory that a web process uses with full caches and no clients.
_BYTES_WHEN_IDLE = 250 * 2**20
# The memory to allow for each client: as much as an upload uses, since no request uses more.
_BYTES_PER_CLIENT = 250 * 2**10


def _raise_open_file_limit() -> int:
    """Raise the soft limit on open files, and return the new limit.

    A few hundred clients would be enough to reach the usual limit of 1,024.
    """
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
    return limit


_host = "0.0.0.0" if "DYNO" in os.environ else settings().host
bind = f"{f'[{_host}]' if ':' in _host else _host}:{settings().port}"
workers = settings().web_processes
worker_class = "webapp.server.worker.Worker"
worker_connections = min(
    (_raise_open_file_limit() - _SPARE_FILES) // _FILES_PER_CLIENT,
    max(100, (capacity.memory() // workers - _BYTES_WHEN_IDLE) // _BYTES_PER_CLIENT),
)
preload_app = True
# On shutdown, requests that are still running after this many seconds are cut off.
graceful_timeout = 5 + math.ceil(settings().drain_seconds)
# Seconds that an idle connection stays open. A proxy in front must time out first, or it may send a
# request on a connection that we are closing. Heroku's router waits 90 s.
keepalive = 95
loglevel = "warning"
control_socket_disable = True
# Allow long headers, because tus (resumable uploads) sends an upload's metadata in a header.
limit_request_field_size = 32_768
