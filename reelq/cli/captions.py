"""`reelq captions` and `reelq speech-model`. The workers do the transcribing."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial

import click

from reelq import log
from reelq.cli import following, service
from reelq.cli.following import DONE, QUEUED, REFUSED, UNDER_WAY, Filters
from reelq.durability import records
from reelq.library import actions
from reelq.planning.profile import spoken_language
from reelq.settings import settings
from reelq.speech import calls, model
from reelq.state.queue import stats
from reelq.workflow import published
from reelq.workflow.task import State
from reelq.workflow.tracks import SPEECH
from reelq.workflow.video import Video

_WOULD_QUEUE = "to caption"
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
    chosen = list(video_ids) or [video.id for video in filters.videos()]
    queue = partial(_queue, language=language, again=again, dry_run=dry_run)
    outcomes = following.queue_each(chosen, queue, _WOULD_QUEUE if dry_run else QUEUED)
    followed = sorted([*outcomes.get(QUEUED, []), *outcomes[UNDER_WAY]])
    failures = _wait_for(followed) if wait and followed else 0
    sys.exit(bool(REFUSED in outcomes or failures))


def _queue(video: Video, language: str, *, again: bool, dry_run: bool) -> str:
    work = video.transcription
    if work and not video.state_of(work).settled:
        return UNDER_WAY
    # A finished transcription counts as done even if the video has no caption track: there may have
    # been no speech, or the owner may have removed the track.
    has_had_one = any(track.made_as == SPEECH for track in video.tracks)
    is_done = published.spoken_track(video) or has_had_one or (work and work.checked)
    if is_done and not again:
        return DONE
    if dry_run:
        click.echo(f"{video.id}\t{video.name!r}")
        return _WOULD_QUEUE
    actions.transcribe(video.id, language)
    return QUEUED


def _wait_for(video_ids: list[str]) -> int:
    """Wait until these videos are captioned or have failed, and return the number of failures.

    Workers take the oldest videos first, so only the front of the list is polled.
    """
    if "worker" in stats.missing_processes():
        click.echo("No worker is running.", err=True)
    counts: Counter[str] = Counter()
    with following.bar("Captioning", total := len(video_ids)) as advance:
        while video_ids:
            time.sleep(1)
            going = []
            for video in records.find_many(video_ids[:_WATCHED_AT_ONCE]):
                if (work := video.transcription) and not video.state_of(work).settled:
                    going.append(video.id)
                elif work:
                    counts[video.state_of(work)] += 1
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
