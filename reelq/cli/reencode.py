"""`reelq reencode`: give a whole library other profiles. The workers do the work."""

import sys
from collections.abc import Sequence
from functools import partial

import click

from reelq import log
from reelq.cli import following, service
from reelq.cli.following import DONE, QUEUED, REFUSED, UNDER_WAY, Filters
from reelq.ingest import intake
from reelq.library import actions, keeping
from reelq.planning.profile import Profile
from reelq.settings import settings
from reelq.state.records import plans
from reelq.workflow import revising
from reelq.workflow.output import Output
from reelq.workflow.video import Priority, Video

_WOULD_QUEUE = "to encode"


def run(
    names: list[str],
    video_ids: Sequence[str],
    filters: Filters,
    priority: Priority,
    *,
    dry_run: bool,
    wait: bool,
) -> None:
    settings().log_level = "warning"
    log.configure()
    profiles = intake.choose_profiles(list(names))
    intake.require_one_awaited(profiles)
    service.connect()
    chosen = list(video_ids) or [each.id for each in filters.videos() if not each.is_zencoder_job]
    queue = partial(_reencode, profiles=profiles, priority=priority, dry_run=dry_run)
    outcomes = following.queue_each(chosen, queue, _WOULD_QUEUE if dry_run else QUEUED)
    followed = [each for what, ids in outcomes.items() if what != REFUSED for each in ids]
    failed = {} if dry_run else following.report(followed, wait=wait)
    sys.exit(bool(REFUSED in outcomes or failed))


def _reencode(video: Video, profiles: list[Profile], priority: Priority, *, dry_run: bool) -> str:
    """A video that has these very profiles, or is getting them, is left alone. So it resumes."""
    profiles = keeping.for_new_profiles(video.id, profiles)

    def are_these(outputs: list[Output]) -> bool:
        """Captions that were asked for later are no reason to encode again."""
        held = [plans.profile(video.id, output) for output in outputs if not output.transcribes]
        return held == [profile for profile in profiles if not profile.transcribes]

    if video.running_revision and are_these(revising.wanted_outputs(video)):
        return UNDER_WAY
    if not video.running_revision and are_these(list(video.outputs.values())):
        return DONE
    if dry_run:
        actions.with_profiles(video, profiles, priority)  # It refuses what a real run would.
        click.echo(f"{video.id}\t{', '.join(video.outputs)}\t{video.name!r}")
        return _WOULD_QUEUE
    stopped = video.revision if video.revision and video.revision.state.stopped else None
    if stopped and not stopped.source and are_these(list(stopped.parked.values())):
        actions.retry(video.id)  # Its finished chunks are kept.
    else:
        actions.set_profiles(video.id, profiles, priority)
    return QUEUED
