"""`reelq token` and `reelq key`. As in `main.py`, each command imports what it needs."""

from typing import Any

import click

from reelq.cli.options import data


@click.group()
def token() -> None:
    """Named API tokens."""


@token.command("create")
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(["read", "upload", "manage"]),
    multiple=True,
    help="May be repeated. [default: manage, which may do everything]",
)
@data
def create_token(name: str, scopes: Any) -> None:
    """Print a new token. It cannot be shown again."""
    from reelq.auth import tokens

    click.echo(tokens.create(name, scopes))


@token.command("list")
@data
def list_tokens() -> None:
    """Print the names, and the scopes of those that may not do everything."""
    from reelq.auth import tokens

    for owner in tokens.owners():
        click.echo(owner.name if owner.may("manage") else f"{owner.name}\t{' '.join(owner.scopes)}")


@token.command("revoke")
@click.argument("name")
@data
def revoke_token(name: str) -> None:
    """End a token, and the browser sessions signed in with it."""
    from reelq.auth import tokens

    tokens.revoke(name)


@click.group()
def key() -> None:
    """Keys with which your site signs playback URLs."""


@key.command("create")
@data
def create_key() -> None:
    """Print a new key, as two variables for your site's environment."""
    from reelq.auth import tokens

    key_id = tokens.create_signing_key()
    click.echo(f"REELQ_KEY_ID={key_id}\nREELQ_KEY_SECRET={tokens.signing_secret(key_id)}")


@key.command("list")
@data
def list_keys() -> None:
    """Print their ids, which start with the day on which they were made."""
    from reelq.auth import tokens

    for key_id in tokens.signing_keys():
        click.echo(key_id)


@key.command("revoke")
@click.argument("key_id", metavar="ID")
@data
def revoke_key(key_id: str) -> None:
    """End a key, and every URL that was signed with it."""
    from reelq.auth import tokens

    tokens.revoke_signing_key(key_id)
