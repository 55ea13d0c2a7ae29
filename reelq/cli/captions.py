"""`reelq captions` and `reelq speech-model`. The workers do the transcribing."""

import sys
import time
from collections import Counter
from collections.abc import Sequence

import click

from reelq import log
from reelq.base.errors import BadInput
from reelq.cli import following, service
from reelq.cli.choosing import Filters
from reelq.planning.profile import spoken_language
from reelq.service import actions, records
from reelq.settings import settings
from reelq.speech import calls, model
from reelq.state import stats
from reelq.workflow.output import State
from reelq.workflow.video import Video

_WATCHED_AT_ONCE = 200


def run(
    video_ids: Sequence[str],
    filters: Filters,
    language: str,
    *,
    again: bool,
    dry_run: bool,
    wait: bool,
) -> None:
    settings().log_level = "warning"
    log.configure()
    try:
        language = spoken_language(language)
    except ValueError as problem:
        raise click.BadParameter(str(problem), param_hint="--language") from None
    calls.require_model()
    service.connect()
    chosen, followed = list(video_ids) or [video.id for video in filters.videos()], []
    counts = Counter({"to caption" if dry_run else "queued": 0, "under way": 0, "done already": 0})
    with following.bar("Queueing", len(chosen)) as advance:
        for number, video_id in enumerate(chosen, 1):
            try:
                outcome = _queue(records.find(video_id), language, again=again, dry_run=dry_run)
            except BadInput as refusal:
                click.echo(f"{video_id}: {refusal.message}", err=True)
                outcome = "refused"
            counts[outcome] += 1
            followed += [video_id] if outcome in ("queued", "under way") else []
            advance(number)
    click.echo(", ".join(f"{count} {what}" for what, count in counts.items()) + ".")
    failures = _wait_for(sorted(followed)) if wait and followed else 0
    sys.exit(bool(counts["refused"] or failures))


def _queue(video: Video, language: str, *, again: bool, dry_run: bool) -> str:
    work = video.transcription
    if work and not work.state.settled:
        return "under way"
    is_done = work.checked if work else bool(video.spoken_track)
    if is_done and not again:
        return "done already"
    if dry_run:
        click.echo(f"{video.id}\t{video.name!r}")
        return "to caption"
    actions.transcribe(video.id, language)
    return "queued"


def _wait_for(video_ids: list[str]) -> int:
    """Gives the number of failures. The oldest videos are worked on first."""
    if "worker" in stats.missing_processes():
        click.echo("No worker is running.", err=True)
    counts: Counter[str] = Counter()
    with following.bar("Captioning", total := len(video_ids)) as advance:
        while video_ids:
            time.sleep(1)
            going = []
            for video in records.find_many(video_ids[:_WATCHED_AT_ONCE]):
                if (work := video.transcription) and not work.state.settled:
                    going.append(video.id)
                elif work:
                    counts[work.state] += 1
                    for text in (work.error.message,) if work.error else work.warnings:
                        click.echo(f"{video.id} ({video.name!r}): {text}", err=True)
            video_ids = going + video_ids[_WATCHED_AT_ONCE:]
            advance(total - len(video_ids))
    click.echo("Captions: " + ", ".join(f"{n:,} {state}" for state, n in counts.items()) + ".")
    return counts[State.FAILED]


def fetch_model() -> None:
    log.configure()
    with following.bar(f"Fetching {settings().speech_model}", 100) as advance:
        calls.fetch(lambda share: advance(int(100 * share)))
    click.echo(model.folder())
