"""`reelq reencode`: give a whole library other profiles. The workers do the work."""

import sys
from collections import Counter
from collections.abc import Sequence

import click

from reelq import log
from reelq.base.errors import BadInput
from reelq.cli import following, service
from reelq.cli.choosing import Filters
from reelq.planning.profile import Profile
from reelq.service import actions, intake, records
from reelq.settings import settings
from reelq.state import plans
from reelq.workflow import revising
from reelq.workflow.output import Output
from reelq.workflow.video import Priority, Video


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
    followed = []
    counts = Counter({"to encode" if dry_run else "queued": 0, "under way": 0, "done already": 0})
    with following.bar("Queueing", len(chosen)) as advance:
        for number, video_id in enumerate(chosen, 1):
            try:
                counts[_reencode(records.find(video_id), profiles, priority, dry_run=dry_run)] += 1
                followed.append(video_id)
            except BadInput as refusal:
                click.echo(f"{video_id}: {refusal.message}", err=True)
                counts["refused"] += 1
            advance(number)
    click.echo(", ".join(f"{count} {what}" for what, count in counts.items()) + ".")
    failed = {} if dry_run else following.report(followed, wait=wait)
    sys.exit(bool(counts["refused"] or failed))


def _reencode(video: Video, profiles: list[Profile], priority: Priority, *, dry_run: bool) -> str:
    """A video that has these very profiles, or is getting them, is left alone. So it resumes."""

    def are_these(outputs: list[Output]) -> bool:
        """Captions that were asked for later are no reason to encode again."""
        held = [plans.profile(video.id, output) for output in outputs if not output.transcribes]
        return held == [profile for profile in profiles if not profile.transcribes]

    if video.running_revision and are_these(revising.wanted_outputs(video)):
        return "under way"
    if not video.running_revision and are_these(list(video.outputs.values())):
        return "done already"
    if dry_run:
        actions.with_profiles(video, profiles, priority)  # It refuses what a real run would.
        click.echo(f"{video.id}\t{', '.join(video.outputs)}\t{video.name!r}")
        return "to encode"
    stopped = video.revision if video.revision and video.revision.state.stopped else None
    if stopped and not stopped.source and are_these(list(stopped.parked.values())):
        actions.retry(video.id)  # Its finished chunks are kept.
    else:
        actions.set_profiles(video.id, profiles, priority)
    return "queued"
