"""`reelq delete` and `reelq verify`."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import click
from redis import RedisError

from reelq import log
from reelq.base.errors import BadInput, NotFound
from reelq.cli import service
from reelq.durability import deletion, deployment, integrity, records
from reelq.library import actions
from reelq.settings import settings
from reelq.state.queue import stats
from reelq.state.search.selection import Selection
from reelq.workflow import revisions
from reelq.workflow.video import Video

SHOWN_PATHS = 3


def _log_only_errors() -> None:
    settings().log_level = "error"
    log.configure()


def delete(video_ids: Sequence[str]) -> None:
    _log_only_errors()
    with suppress(RedisError):
        deployment.require_pair()
    missing = False
    for video_id in video_ids:
        try:
            deletion.delete(video_id)
            click.echo(f"Deleted {video_id}.")
        except NotFound as error:
            click.echo(f"{video_id}: {error.message}", err=True)
            missing = True
    sys.exit(missing)


def verify(video_ids: Sequence[str], *, repair: bool, read: bool) -> None:
    """Check the videos' stored files, and exit with 1 if any remain missing or changed.

    With `repair`, re-encode the damaged outputs. With `read`, also compare segments' checksums.
    """
    _log_only_errors()
    service.connect()
    looked_at, damaged, remaking = 0, set(), set()
    for video in [records.find(each) for each in video_ids] or Selection().every(records.find_many):
        looked_at += 1
        if not (damage := _damage_to(video, read=read)):
            continue
        damaged.add(video.id)
        _describe(video, damage)
        if repair and damage.outputs and not damage.has_lost_source and _repair(video, damage):
            remaking.add(video.id)
    repaired = {video_id for video_id in sorted(remaking) if _is_repaired(video_id, read=read)}
    summary = f"{looked_at} checked, {len(damaged)} damaged"
    if repair:
        click.echo(f"{summary}, {len(repaired)} repaired.")
    else:
        click.echo(f"{summary}. Add --repair to make outputs again." if damaged else f"{summary}.")
    sys.exit(damaged != repaired)


def _damage_to(video: Video, *, read: bool) -> integrity.Damage | None:
    """Find a video's missing or changed files in storage.

    If any are found, reload the video's record and check again. That rules out files that were
    replaced or deleted on purpose during the first check.
    """
    with suppress(NotFound):
        if integrity.inspect(video, read=read):
            records.confirm(video.id)
            return integrity.inspect(records.find(video.id), read=read)
    return None


def _describe(video: Video, damage: integrity.Damage) -> None:
    if damage.has_lost_source:
        click.echo(f"{video.id}: the source is missing or changed, so nothing can be made again.")
    for name, paths in damage.outputs.items():
        more = f" and {len(paths) - SHOWN_PATHS} more" if len(paths) > SHOWN_PATHS else ""
        click.echo(
            f"{video.id}: {name}: missing or changed: {', '.join(paths[:SHOWN_PATHS])}{more}"
        )
    for name in (track.name for track in damage.tracks if track.origin != "source"):
        click.echo(f"{video.id}: {name} is missing or changed. Add it again.")


def _repair(video: Video, damage: integrity.Damage) -> bool:
    """Queue the damaged outputs for re-encoding. Return False if the request is refused.

    If an earlier `reelq verify --repair` has begun to re-encode an output, it is not restarted.
    """

    def decide(video: Video) -> Video:
        begun = (o.name for o in video.outputs_of(video.next or video.live) if not video.is_live(o))
        kept = (t for t in video.tracks if t not in damage.tracks or t.origin != "source")
        return revisions.repair(video.but(tracks=tuple(kept)), damage.outputs.keys() - begun)

    names = ", ".join(damage.outputs)
    try:
        actions.change(video.id, decide)
    except BadInput as refusal:
        click.echo(f"{video.id}: {names} cannot be made again. {refusal.message}")
        return False
    click.echo(f"{video.id}: {names} is being made again.")
    return True


def _is_repaired(video_id: str, *, read: bool) -> bool:
    """Wait for a video's repair, and return whether it succeeded.

    The workers do the repair, so it continues if this command is interrupted.
    """
    with suppress(NotFound):
        while (video := records.find(video_id)).latest is not video.live:
            if "worker" in stats.missing_processes():
                click.echo(f"{video_id}: no worker is running. It will be repaired once one is.")
                return False
            time.sleep(0.3)
        if error := video.next_error:
            click.echo(f"{video_id}: it could not be made again. {error.message}")
        return not integrity.inspect(video, read=read)
    return True
