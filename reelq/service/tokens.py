"""Named API tokens. Only their digests are kept: in storage, and in Redis to be looked up."""

import hashlib
import hmac
import secrets

from reelq.base.errors import Conflict, NotFound
from reelq.settings import settings
from reelq.state import keys
from reelq.state.connection import redis
from reelq.storage import layout, storage

MAIN = "main"


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def owner(token_digest: str) -> str | None:
    """The token's name, if it is valid."""
    if hmac.compare_digest(token_digest, digest(settings().api_token)):
        return MAIN
    name: str | None = redis().hget(keys.TOKENS, token_digest)
    return name


def _stored() -> dict[str, str]:
    found = (key for key in storage().keys(layout.TOKENS) if not key.endswith(".part"))
    return {key.removeprefix(layout.TOKENS): storage().read(key).decode() for key in found}


def names() -> list[str]:
    return sorted(_stored().values())


def create(name: str) -> str:
    if name in (MAIN, *names()):
        raise Conflict("name_taken", f"There is already a token named {name!r}.")
    token = f"reelq_{secrets.token_hex(24)}"
    storage().write(layout.TOKENS + digest(token), name.encode())
    redis().hset(keys.TOKENS, digest(token), name)
    return token


def revoke(name: str) -> None:
    digests = [key for key, owned_by in _stored().items() if owned_by == name]
    if not digests:
        raise NotFound("not_found", f"There is no token named {name!r}.")
    redis().hdel(keys.TOKENS, *digests)
    storage().delete(*(layout.TOKENS + key for key in digests))


def restore() -> None:
    pipe = redis().pipeline().delete(keys.TOKENS)
    for key, name in _stored().items():
        pipe.hset(keys.TOKENS, key, name)
    pipe.execute()
