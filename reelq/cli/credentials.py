"""The commands `reelq token` and `reelq key`.

Imports are inside the commands, so that the command line starts quickly.
"""

from typing import Any

import click

from reelq.cli.options import data, owner


@click.group()
def token() -> None:
    """Manage named API tokens."""


@token.command("create")
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(["read", "upload", "manage"]),
    multiple=True,
    help="May be repeated. [default: manage, which may do everything]",
)
@owner("Limit the token to this owner's videos.")
@data
def create_token(name: str, scopes: Any, owner: str | None) -> None:
    """Create a token and print it. It cannot be shown again."""
    from reelq.auth import tokens

    click.echo(tokens.create(name, scopes, owner))


@token.command("list")
@data
def list_tokens() -> None:
    """List the tokens by name, with the scopes and owner of each restricted token."""
    from reelq.auth import tokens

    for each in tokens.named():
        scopes = "" if each.may("manage") else " ".join(each.scopes)
        click.echo(
            "\t".join(filter(None, [each.name, scopes, each.owner and f"owner {each.owner}"]))
        )


@token.command("revoke")
@click.argument("name")
@data
def revoke_token(name: str) -> None:
    """Revoke a token, and end the browser sessions that signed in with it."""
    from reelq.auth import tokens

    tokens.revoke(name)


@click.group()
def key() -> None:
    """Manage the keys with which your site signs playback URLs."""


@key.command("create")
@owner("Limit the key to signing URLs for this owner's videos.")
@data
def create_key(owner: str | None) -> None:
    """Create a signing key, and print it as two environment variables for your site."""
    from reelq.auth import tokens

    key_id = tokens.create_signing_key(owner)
    click.echo(f"REELQ_KEY_ID={key_id}\nREELQ_KEY_SECRET={tokens.signing_secret(key_id)}")


@key.command("list")
@data
def list_keys() -> None:
    """List the signing keys' ids. Each id starts with the date of its creation."""
    from reelq.auth import tokens

    for key_id, its_owner in tokens.signing_keys().items():
        click.echo(f"{key_id}\towner {its_owner}" if its_owner else key_id)


@key.command("revoke")
@click.argument("key_id", metavar="ID")
@data
def revoke_key(key_id: str) -> None:
    """Revoke a signing key. Every URL that was signed with it stops working."""
    from reelq.auth import tokens

    tokens.revoke_signing_key(key_id)
