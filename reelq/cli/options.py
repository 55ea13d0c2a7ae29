"""The options that several commands share."""

import os
from collections.abc import Callable
from typing import Any

import click

from reelq.base import owner_names


def _setting(flag: str, variable: str, **more: Any) -> Callable[[Any], Any]:
    """An option that sets an environment variable, for this process and its children."""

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
priority = click.option(
    "--priority", type=click.Choice(["high", "normal", "low"]), default="low", show_default=True
)
dry_run = click.option(
    "--dry-run", is_flag=True, help="Show what would be done, and change nothing."
)
wait = click.option("--wait", is_flag=True, help="Wait for the work to finish, and show progress.")


def owner(meaning: str) -> Callable[[Any], Any]:
    def check(_context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
        try:
            return None if name is None else owner_names.checked(name)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return click.option("--owner", metavar="NAME", callback=check, help=meaning)


def service_options(command: Any) -> Any:
    host = _setting("--host", "REELQ_HOST", help="[default: 127.0.0.1]")
    port = _setting("--port", "PORT", type=click.IntRange(1, 65535), help="[default: 8000]")
    return host(port(workers(data(command))))


def which_videos(command: Any) -> Any:
    """Add the arguments that choose a command's videos: a list of ids, or filter options."""
    for add in (
        click.option("--since", type=click.DateTime(), help="Only videos added since this time."),
        click.option("--before", type=click.DateTime(), help="Only videos added before this time."),
        click.option("--external-id", metavar="ID", help="Only videos with this external id."),
        owner("Only this owner's videos."),
        click.option("--search", metavar="WORDS", help="Only videos that match this search."),
        click.option("--has-profile", metavar="NAME", help="Only videos that have this profile."),
        click.argument("video_ids", metavar="[ID]...", nargs=-1),
    ):
        command = add(command)
    return command
