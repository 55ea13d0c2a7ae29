"""The `reelq` command. Imports are inside the commands, so that each command starts quickly."""

from pathlib import Path
from typing import Any

import click

from reelq.base.errors import Fault
from reelq.base.words import counted
from reelq.cli import credentials
from reelq.cli.options import (
    data,
    dry_run,
    owner,
    priority,
    profile,
    service_options,
    wait,
    which_videos,
    workers,
)


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Fault as fault:
            raise click.ClickException(fault.message) from None
        except OSError as error:
            raise click.ClickException(str(error)) from None
        except Exception as error:
            if type(error).__module__ != "redis.exceptions":
                raise
            raise click.ClickException(_about_redis(error)) from None


def _about_redis(error: Any) -> str:
    from reelq.state.connection import outage_of, refuses_writes

    if refuses_writes(error):
        return outage_of(error).message
    return (
        f"Redis is not answering; is reelq running? ({error})\n"
        "If it is, run this in the same folder, or with the same --data and environment."
    )


@click.group(cls=Commands)
@click.version_option(package_name="reelq")
def main() -> None:
    """A self-hosted video transcoding service."""


@main.command()
@service_options
def up(workers: int | None) -> None:
    """Run the whole service in the foreground, until Ctrl-C."""
    from reelq.cli import service

    service.up(workers)


@main.command()
@service_options
def start(workers: int | None) -> None:
    """Run the whole service in the background."""
    from reelq.cli import daemon

    daemon.start(workers)


@main.command()
@service_options
def stop(**_: object) -> None:
    """Stop the service. Unfinished videos resume at the next start."""
    from reelq.cli import daemon

    daemon.stop()


@main.command()
@service_options
def status(**_: object) -> None:
    """Show processes, queues and videos. Exits with 3 if nothing is running."""
    from reelq.cli import daemon

    daemon.status()


@main.command()
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path))
@profile
@workers
def convert(
    files: tuple[Path, ...], output: Path, profile: tuple[str, ...], workers: int | None
) -> None:
    """Convert FILES into OUTPUT/<name>/. Run it again to resume."""
    from reelq.cli import convert

    convert.convert(files, output, list(profile), workers)


@main.command("import")
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@dry_run
@wait
@click.option("--private", is_flag=True, help="Make every video private, whatever a CSV says.")
@owner("The owner of each video for which a CSV names none.")
@click.option(
    "--restore-deleted", is_flag=True, help="Import rows again whose videos were deleted."
)
@click.option(
    "--map",
    "map_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the map of ids and URLs, as .csv or .json. [default: in the data folder]",
)
@priority
@profile
@data
def import_(source: Path, priority: str, profile: tuple[str, ...], **options: Any) -> None:
    """Queue a folder of videos, or a CSV of paths or URLs with ids.

    Run the command again to retry failures, apply changes, and see the progress.
    """
    from reelq.cli.importing import command

    command.run(source, {"priority": priority, "profile": list(profile)}, **options)


@main.command()
@click.option("--profile", multiple=True, required=True, help="May be repeated.")
@which_videos
@dry_run
@wait
@priority
@data
def reencode(
    video_ids: tuple[str, ...],
    profile: tuple[str, ...],
    priority: Any,
    dry_run: bool,
    wait: bool,
    **filters: Any,
) -> None:
    """Re-encode the given videos, or all finished videos, with other profiles. URLs stay the same.

    Run the command again to resume, and to see the progress.
    """
    from reelq.cli import following, reencode

    chosen = following.filters_beside(video_ids, filters)
    reencode.run(list(profile), video_ids, chosen, priority, dry_run=dry_run, wait=wait)


@main.command()
@click.option(
    "--language", default="auto", help="The spoken language, such as en. [default: detected]"
)
@click.option("--again", is_flag=True, help="Include videos that have had captions.")
@which_videos
@dry_run
@wait
@data
def captions(
    video_ids: tuple[str, ...],
    language: str,
    again: bool,
    dry_run: bool,
    wait: bool,
    **filters: Any,
) -> None:
    """Generate captions from speech for the given videos, or for all finished videos.

    Videos that have had captions are skipped. Run the command again to retry failures.
    """
    from reelq.cli import captions, following

    chosen = following.filters_beside(video_ids, filters)
    captions.run(video_ids, chosen, language, again=again, dry_run=dry_run, wait=wait)


@main.command("speech-model")
@data
def speech_model() -> None:
    """Download the speech model ahead of its first use, and print its folder."""
    from reelq.cli import captions

    captions.fetch_model()


@main.command()
@click.argument("video_id", required=False)
@click.option("--failed", is_flag=True, help="Retry every failed video.")
@data
def retry(video_id: str | None, failed: bool) -> None:
    """Retry a failed or cancelled video; its finished chunks are kept."""
    from reelq.cli import service
    from reelq.library import actions

    if bool(video_id) == failed:
        raise click.UsageError("Give a video's id, or --failed.")
    service.connect()
    if video_id:
        click.echo(f"Retrying {actions.retry(video_id).id}.")
    else:
        click.echo(f"Retrying {counted(actions.retry_failed(), 'video')}.")


@main.command()
@click.argument("video_ids", metavar="ID...", nargs=-1, required=True)
@data
def delete(video_ids: tuple[str, ...]) -> None:
    """Delete videos, with their files. This works on a full disk, and while reelq is stopped."""
    from reelq.cli import upkeep

    upkeep.delete(video_ids)


@main.command()
@click.argument("video_ids", metavar="[ID]...", nargs=-1)
@click.option("--repair", is_flag=True, help="Re-encode damaged outputs from the source.")
@click.option("--read", is_flag=True, help="Also read every segment and compare its checksum.")
@data
def verify(video_ids: tuple[str, ...], repair: bool, read: bool) -> None:
    """Find missing or changed files in storage, for the given videos or for all videos."""
    from reelq.cli import upkeep

    upkeep.verify(video_ids, repair=repair, read=read)


@main.command()
@data
def doctor() -> None:
    """Check Redis, storage, ffmpeg and the speech model."""
    from reelq.cli import doctor

    doctor.report()


@main.command()
@data
def alive() -> None:
    """A liveness probe: exit with 1 unless a worker or scheduler on this host is responsive."""
    from reelq import liveness

    if not liveness.is_alive():
        seconds = liveness.STUCK_SECONDS
        raise click.ClickException(
            f"No worker or scheduler on this host has been responsive for {seconds} s."
        )


@main.command()
@data
def secret() -> None:
    """Print the secret that webhooks are signed with."""
    from reelq.settings import settings

    if not settings().has_secret:
        raise click.ClickException(
            f"reelq has never run with the data folder {settings().data}. Start it first, or run "
            "this in the same folder, or with the same --data and environment."
        )
    click.echo(settings().webhook_secret)


main.add_command(credentials.token)
main.add_command(credentials.key)
