"""`reelq start`, `stop` and `status`."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import click
import psutil

from reelq.cli import pidfile, service
from reelq.cli.supervisor import PYTHON
from reelq.settings import settings
from reelq.state.queue import stats
from reelq.state.search import listing

WAIT_SECONDS = 60


def start(workers: int | None) -> None:
    if pidfile.running():
        raise pidfile.already_running()
    log = settings().folder() / "reelq.log"
    command = [*PYTHON, "reelq", "up", *([] if workers is None else ["--workers", str(workers)])]
    with log.open("ab") as file:
        said_before = file.tell()
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=file,
            start_new_session=True,
        )
    deadline = time.monotonic() + WAIT_SECONDS
    while not (pidfile.running() == process.pid and service.is_healthy()):
        if process.poll() is not None:
            sys.exit(log.read_bytes()[said_before:].decode(errors="replace").strip())
        if time.monotonic() > deadline:
            sys.exit(f"reelq has started but is not healthy yet. See {log}.")
        time.sleep(0.1)
    click.echo(f"{service.greeting()}\nIts log is {log}.")


def stop() -> None:
    if not (pid := pidfile.running()):
        click.echo("reelq is not running.")
        return
    os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + WAIT_SECONDS + settings().drain_seconds
    while pidfile.running() == pid:
        if time.monotonic() > deadline:
            sys.exit(f"reelq (pid {pid}) has not stopped.")
        time.sleep(0.05)
    click.echo("reelq has stopped.")


def status() -> None:
    if not (pid := pidfile.running()):
        click.echo("reelq is not running.")
        sys.exit(3)
    click.echo(f"reelq is running (pid {pid}).\n\nProcesses")
    for child in psutil.Process(pid).children():
        with suppress(psutil.Error):
            words = child.cmdline()
            name = words[3].replace("gunicorn", "web") if words[1:3] == PYTHON[1:] else "redis"
            click.echo(f"  {name:12}pid {child.pid}")
    now = stats.status()
    click.echo("\nQueues")
    for queue in now.queues:
        click.echo(
            f"  {queue.name:12}{queue.jobs} jobs, {queue.waiting_videos} more videos waiting"
        )
    click.echo("\nVideos")
    for state, count in now.states.items():
        click.echo(f"  {state:12}{count}")
    if failing := len(listing.with_failures()):
        click.echo(f"\nVideos with a failed encode, revision or profile: {failing}.")
        click.echo("`reelq retry --failed` tries them again.")
