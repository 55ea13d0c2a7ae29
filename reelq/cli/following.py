"""Show how far the work on many videos has come."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from reelq.state import listing, stats

_LOOK_SECONDS = 1


@contextmanager
def bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """It gives a function that takes how many are done. Only a terminal shows the bar."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    progress = Progress(*columns, console=console, speed_estimate_period=3600, transient=True)
    with progress if console.is_terminal else nullcontext():
        task = progress.add_task(title, total=total)
        yield lambda done: progress.update(task, completed=done)


def report(video_ids: Sequence[str], *, wait: bool) -> int:
    """Gives how many have failed."""
    counts = listing.count_by_outcome(video_ids)
    if wait and counts["to do"]:
        click.echo(_described(counts))
        with bar("Encoding", len(video_ids)) as advance:
            while counts["to do"]:
                advance(len(video_ids) - counts["to do"])
                time.sleep(_LOOK_SECONDS)
                counts = listing.count_by_outcome(video_ids)
    if video_ids:
        click.echo(_described(counts))
    return counts["failed"]


def _described(counts: Counter[str]) -> str:
    text = "Encoding: " + ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    if not counts["to do"]:
        return f"{text}."
    if "worker" in stats.missing_processes():
        return f"{text}. No worker is running."
    if pace := stats.seconds_per_video():
        return f"{text}; about {timedelta(seconds=round(pace * counts['to do']))} left."
    return f"{text}. There is an estimate once the first is finished."
