"""The `reelq` command. Each command imports what it needs, so that the others start quickly."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from reelq.base.errors import Fault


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
    return f"Redis is not answering; is reelq running? ({error})"


def _setting(flag: str, variable: str, **more: Any) -> Callable[[Any], Any]:
    """An option that is passed on, to this process and those it starts, as its variable."""

    def export(_context: click.Context, _parameter: click.Parameter, value: object) -> None:
        if value is not None:
            os.environ[variable] = str(value)

    return click.option(flag, callback=export, expose_value=False, **more)


data = _setting(
    "--data", "REELQ_DATA", type=click.Path(file_okay=False), help="[default: reelq-data]"
)
workers = click.option("--workers", type=click.IntRange(0), help="[default: one for each core]")
profile = click.option(
    "--profile", multiple=True, default=["web"], help="May be repeated. [default: web]"
)


def service_options(command: Any) -> Any:
    host = _setting("--host", "REELQ_HOST", help="[default: 127.0.0.1]")
    port = _setting("--port", "PORT", type=click.IntRange(1, 65535), help="[default: 8000]")
    return host(port(workers(data(command))))


@click.group(cls=Commands)
@click.version_option(package_name="reelq")
def main() -> None:
    """A self-hosted video transcoding service."""


@main.command()
@service_options
def up(workers: int | None) -> None:
    """Run everything until Ctrl-C."""
    from reelq.cli import service

    service.up(workers)


@main.command()
@service_options
def start(workers: int | None) -> None:
    """Run everything in the background."""
    from reelq.cli import daemon

    daemon.start(workers)


@main.command()
@service_options
def stop(**_: object) -> None:
    """Stop it; unfinished videos go on at the next start."""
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
@click.option("--dry-run", is_flag=True, help="Only say what would be imported.")
@click.option("--private", is_flag=True, help="Make every video private, whatever a CSV says.")
@click.option(
    "--priority", type=click.Choice(["high", "normal", "low"]), default="low", show_default=True
)
@profile
@data
def import_(
    source: Path, dry_run: bool, private: bool, priority: str, profile: tuple[str, ...]
) -> None:
    """Queue a folder of videos, or a CSV of paths or URLs with ids. Safe to run again."""
    from reelq.cli import bulk

    options = {"priority": priority, "profile": list(profile)}
    bulk.run(source, options, private=private, dry_run=dry_run)


@main.command()
@click.argument("video_id", required=False)
@click.option("--failed", is_flag=True, help="Retry every failed video.")
@data
def retry(video_id: str | None, failed: bool) -> None:
    """Retry a failed or cancelled video; its finished chunks are kept."""
    from reelq.cli import service
    from reelq.service import actions

    if bool(video_id) == failed:
        raise click.UsageError("Give a video's id, or --failed.")
    service.connect()
    if video_id:
        click.echo(f"Retrying {actions.retry(video_id).id}.")
    else:
        click.echo(f"Retrying {actions.retry_failed()} videos.")


@main.command()
@click.argument("video_ids", metavar="ID...", nargs=-1, required=True)
@data
def delete(video_ids: tuple[str, ...]) -> None:
    """Delete videos, with their files. This works on a full disk, and while reelq is stopped."""
    from reelq.cli import upkeep

    upkeep.delete(video_ids)


@main.command()
@click.argument("video_ids", metavar="[ID]...", nargs=-1)
@click.option("--repair", is_flag=True, help="Make damaged outputs again from the source.")
@click.option("--read", is_flag=True, help="Also read every segment and compare its checksum.")
@data
def verify(video_ids: tuple[str, ...], repair: bool, read: bool) -> None:
    """Find files that have gone from storage or changed, in these videos or in all."""
    from reelq.cli import upkeep

    upkeep.verify(video_ids, repair=repair, read=read)


@main.command()
@data
def doctor() -> None:
    """Check Redis, storage and ffmpeg."""
    from reelq.cli import doctor

    doctor.report()


@main.command()
@data
def secret() -> None:
    """Print the secret that webhooks are signed with."""
    from reelq.settings import settings

    click.echo(settings().webhook_secret)


@main.group()
def token() -> None:
    """Named API tokens."""


@token.command()
@click.argument("name")
@data
def create(name: str) -> None:
    """Print a new token. It cannot be shown again."""
    from reelq.service import tokens

    click.echo(tokens.create(name))


@token.command("list")
@data
def list_() -> None:
    """Print the names."""
    from reelq.service import tokens

    for name in tokens.names():
        click.echo(name)


@token.command()
@click.argument("name")
@data
def revoke(name: str) -> None:
    """End a token, and the browser sessions signed in with it."""
    from reelq.service import tokens

    tokens.revoke(name)
