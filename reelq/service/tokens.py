"""Named API tokens, and browser sessions that have ended.

Both are kept in storage, and in Redis to be looked up. Of a token only its digest is kept.
"""

import hashlib
import hmac
import secrets
import time
from typing import Any

from reelq.base.errors import Conflict, NotFound
from reelq.settings import settings
from reelq.state import keys, trust
from reelq.state.connection import redis
from reelq.storage import layout, storage
from reelq.storage.base import DRAFT_SUFFIX

MAIN = "main"
SESSION_SECONDS = 31 * 24 * 3600


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def owner(token_digest: str) -> str | None:
    """The token's name, if it is valid."""
    if hmac.compare_digest(token_digest, digest(settings().api_token)):
        return MAIN
    return _look_up(layout.TOKENS + token_digest) if token_digest else None


def names() -> list[str]:
    return sorted(_stored(layout.TOKENS).values())


def create(name: str) -> str:
    if name in (MAIN, *names()):
        raise Conflict("name_taken", f"There is already a token named {name!r}.")
    token = f"reelq_{secrets.token_hex(24)}"
    _add(layout.TOKENS + digest(token), name)
    return token


def revoke(name: str) -> None:
    found = [key for key, owned_by in _stored(layout.TOKENS).items() if owned_by == name]
    if not found:
        raise NotFound("not_found", f"There is no token named {name!r}.")
    redis().hdel(keys.TOKENS, *found)  # First, so that the command can be run again if it fails.
    storage().delete(*found)
    # This write also makes a restore that has already read the token start again.
    redis().pipeline().hdel(keys.TOKENS, *found).hincrby(keys.TOKENS, "revocations").execute()


def new_session() -> str:
    return f"{int(time.time()) + SESSION_SECONDS}-{secrets.token_hex(12)}"


def end_session(session: str) -> None:
    _add(layout.SIGNED_OUT + session, "")


def is_open(session: str) -> bool:
    return not _has_expired(session) and _look_up(layout.SIGNED_OUT + session) is None


def restore() -> None:
    def fill(pipe: Any) -> None:
        ended = _stored(layout.SIGNED_OUT)
        expired = [key for key in ended if _has_expired(key.removeprefix(layout.SIGNED_OUT))]
        storage().delete(*expired)
        stored = {trust.WHOLE: "", **_stored(layout.TOKENS), **ended}
        pipe.multi()
        pipe.delete(keys.TOKENS).hset(keys.TOKENS, mapping=stored)

    redis().transaction(fill, keys.TOKENS)


def _has_expired(session: str) -> bool:
    return int(session.partition("-")[0]) < time.time()


def _add(key: str, value: str) -> None:
    storage().write(key, value.encode())
    redis().hset(keys.TOKENS, key, value)


def _look_up(key: str) -> str | None:
    if trust.is_restored():
        found: str | None = redis().hget(keys.TOKENS, key)
        return found
    data = storage().read_if_there(key)
    return None if data is None else data.decode()


def _stored(prefix: str) -> dict[str, str]:
    sizes = {k: size for k, size in storage().sizes(prefix).items() if not k.endswith(DRAFT_SUFFIX)}
    return {key: storage().read(key).decode() if size else "" for key, size in sizes.items()}
