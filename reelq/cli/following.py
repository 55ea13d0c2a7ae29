"""Shared by the bulk commands: select videos, queue work on them, and show progress."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from reelq.base.errors import BadInput
from reelq.durability import records
from reelq.state.queue import stats
from reelq.state.search import listing
from reelq.state.search.selection import Selection
from reelq.workflow.task import State
from reelq.workflow.video import Video

QUEUED, UNDER_WAY, DONE, REFUSED = "queued", "under way", "done already", "refused"
_LOOK_SECONDS = 1
_READ_AT_ONCE = 500


@contextmanager
def bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, on a terminal only. Yields a function that sets the completed count."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    progress = Progress(*columns, console=console, speed_estimate_period=3600, transient=True)
    with progress if console.is_terminal else nullcontext():
        task = progress.add_task(title, total=total)
        yield lambda done: progress.update(task, completed=done)


def queue_each(
    video_ids: Sequence[str], queue: Callable[[Video], str], usual: str
) -> dict[str, list[str]]:
    """Call `queue` on each video, print a count for each outcome, and return the ids by outcome.

    `queue` queues one video's work and returns a label for the outcome, such as "queued" or "done
    already". `usual` is the label that most videos should get, whose count is printed first.
    """
    outcomes: dict[str, list[str]] = {usual: [], UNDER_WAY: [], DONE: []}
    with bar("Queueing", len(video_ids)) as advance:
        for number, video_id in enumerate(video_ids, 1):
            try:
                outcome = queue(records.find(video_id))
            except BadInput as refusal:
                click.echo(f"{video_id}: {refusal.message}", err=True)
                outcome = REFUSED
            outcomes.setdefault(outcome, []).append(video_id)
            advance(number)
    click.echo(", ".join(f"{len(ids)} {what}" for what, ids in outcomes.items()) + ".")
    return outcomes


def report(video_ids: Sequence[str], *, wait: bool) -> dict[str, str]:
    """Print how far the videos' encoding has got.

    With `wait`, block until none of the videos is queued or being encoded, print each failure's
    error message, and return those messages by video id.
    """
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
    return dict(_failures(video_ids)) if wait and counts["failed"] else {}


def _failures(video_ids: Sequence[str]) -> Iterator[tuple[str, str]]:
    for start in range(0, len(video_ids), _READ_AT_ONCE):
        for video in records.find_many(list(video_ids[start : start + _READ_AT_ONCE])):
            if error := video.next_error or (video.error if video.state is State.FAILED else None):
                name = video.external_id or video.name
                click.echo(f"{video.id} ({name!r}): {error.message}", err=True)
                yield video.id, error.message


def _described(counts: Counter[str]) -> str:
    text = "Encoding: " + ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    if not counts["to do"]:
        return f"{text}."
    if "worker" in stats.missing_processes():
        return f"{text}. No worker is running."
    if pace := stats.seconds_per_video():
        return f"{text}; about {timedelta(seconds=round(pace * counts['to do']))} left."
    return f"{text}. There is an estimate once the first is finished."


@dataclass(frozen=True)
class Filters:
    owner: str | None
    search: str | None
    external_id: str | None
    has_profile: str | None
    before: datetime | None
    since: datetime | None

    def videos(self) -> Iterator[Video]:
        """The finished videos that match the filters, newest first."""
        found = Selection(
            state=State.FINISHED,
            owner=self.owner,
            search=self.search,
            external_id=self.external_id,
            created_after=self.since.timestamp() if self.since else None,
            created_before=self.before.timestamp() if self.before else None,
        ).every(records.find_many)
        return (video for video in found if self.has_profile in (None, *video.live.outputs))


def filters_beside(video_ids: Sequence[str], given: dict[str, Any]) -> Filters:
    if video_ids and any(given.values()):
        raise click.UsageError("Give ids or filters, not both.")
    return Filters(**given)
