"""`reelq reencode`: change the profiles of many videos. The workers do the encoding."""

import sys
from collections.abc import Sequence
from functools import partial

import click

from reelq import log
from reelq.cli import following, service
from reelq.cli.following import DONE, QUEUED, REFUSED, UNDER_WAY, Filters
from reelq.library import actions
from reelq.settings import settings
from reelq.workflow.task import Priority
from reelq.workflow.version import Version
from reelq.workflow.video import Video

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
    asked = actions.NewProfiles(list(names), priority)
    service.connect()
    chosen = list(video_ids) or [each.id for each in filters.videos() if not each.job]
    queue = partial(_reencode, asked=asked, dry_run=dry_run)
    outcomes = following.queue_each(chosen, queue, _WOULD_QUEUE if dry_run else QUEUED)
    followed = [each for what, ids in outcomes.items() if what != REFUSED for each in ids]
    failed = {} if dry_run else following.report(followed, wait=wait)
    sys.exit(bool(REFUSED in outcomes or failed))


def _reencode(video: Video, asked: actions.NewProfiles, *, dry_run: bool) -> str:
    """Queue one video's re-encode with the requested profiles, and return the outcome's label.

    A video that already has these profiles, or is being encoded with them, is skipped. Running
    `reelq reencode` again therefore resumes where an interrupted run stopped.
    """

    def encoded(video: Video, version: Version) -> list[str]:
        """The ids of the outputs (one for each profile) in this version of the video.

        Automatic captions are left out, because adding them needs no re-encode.
        """
        return [output.id for output in video.outputs_of(version) if not output.recipe.language]

    # Work out the changed video without saving it, so that a dry run raises the same refusals as a
    # real run.
    after = asked.revised(video)
    assert after.next
    if encoded(after, after.next) == encoded(video, video.latest):
        return DONE if video.latest is video.live else UNDER_WAY
    if dry_run:
        click.echo(f"{video.id}\t{', '.join(video.live.outputs)}\t{video.name!r}")
        return _WOULD_QUEUE
    asked.apply(video.id)
    return QUEUED
