"""`reelq up`: run the Procfile's processes, and a private Redis unless REDIS_URL is set."""

import math
import shutil
import socket
import sys
import urllib.request
from contextlib import suppress
from urllib.parse import quote

import click
from redis import RedisError

from reelq import capacity, log
from reelq.cli import pidfile, supervisor
from reelq.cli.supervisor import Child
from reelq.durability import deployment, restore
from reelq.media import abilities
from reelq.settings import settings
from reelq.state import connection


def require_programs() -> None:
    chosen = settings()
    needed = [chosen.ffmpeg, chosen.ffprobe]
    if not chosen.redis_url:
        needed.append("redis-server")
    if missing := [name for name in needed if not shutil.which(name)]:
        raise click.ClickException(f"Install {' and '.join(missing)} first, or run scripts/setup.")
    if abilities.is_older_than(abilities.OLDEST_VERSION):
        raise click.ClickException(f"ffmpeg {abilities.version()} is too old; 5.1 is needed.")


def connect() -> None:
    """Prepare a command to read videos from Redis.

    Refuse a Redis database that belongs to a reelq installation with other storage. If Redis has
    lost its data, wait until every video's record has been restored from storage.
    """
    deployment.require()
    restore.require_restored(patience=math.inf)


def _require_port() -> None:
    host, port = settings().host, settings().port
    try:
        socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ).close()
    except OSError as error:
        raise click.ClickException(
            f"Cannot listen on {host}:{port}: {error.strerror}. Try --port."
        ) from None


def is_healthy() -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(f"{settings().local_url}/healthz", timeout=1):
        return True
    return False


def greeting() -> str:
    base = settings().public_url or settings().local_url
    return f"reelq is running. Sign in at {base}/?token={quote(settings().api_token, safe='')}"


def up(workers: int | None) -> None:
    log.configure()
    require_programs()
    _ = settings().catalog  # Fail on a bad profiles file here, not in every child process.
    with pidfile.holding():
        _require_port()
        count = capacity.workers() if workers is None else workers
        with supervisor.supervising(supervisor.private_redis()) as running:
            running.wait_for_redis()
            # Check that the Redis database does not belong to a reelq installation with other
            # storage. If Redis is down, carry on: each child process makes the same check later.
            with suppress(RedisError):
                deployment.require()
            connection.hang_up()
            running.add([Child("web", supervisor.WEB), *supervisor.pipeline(count)])
            greeted = False
            while not running.stopping:
                running.pause()
                if not greeted and (greeted := is_healthy()):
                    click.echo(greeting())
    if running.was_refused:
        sys.exit(1)
