"""Named API tokens, keys that sign playback URLs, and browser sessions that were signed out.

All three are kept in storage (a folder or S3), and copied to Redis for fast lookups. An API token
itself is never stored, only its SHA-256 digest.
"""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from reelq.base.errors import Conflict, NotFound
from reelq.settings import settings
from reelq.state import keys, trust
from reelq.state.connection import redis
from reelq.storage import layout, storage
from reelq.storage.base import DRAFT_SUFFIX

MAIN = "main"
SESSION_SECONDS = 31 * 24 * 3600
_KEY_ID = re.compile(r"[0-9]{8}-[0-9a-f]{12}")
Scope = Literal["read", "upload", "manage"]
_SEPARATOR = "\0"  # Separates a stored token's name, scopes and owner. No name can contain it.


class Token(NamedTuple):
    name: str
    scopes: tuple[str, ...] = ("manage",)
    owner: str | None = None  # If set, the token gives access only to this owner's videos.

    @classmethod
    def of(cls, stored: str) -> "Token":
        """Parse a token's stored text: its name, scopes and owner, joined by a separator.

        A token stored without scopes gets `manage`, which allows everything.
        """
        name, scopes, owner, *_ = (stored + 2 * _SEPARATOR).split(_SEPARATOR)
        return cls(name, tuple(scopes.split() or ["manage"]), owner or None)

    def may(self, scope: Scope) -> bool:
        return scope in self.scopes or "manage" in self.scopes


class SigningKey(NamedTuple):
    secret: str
    owner: str | None  # If set, URLs signed with this key work only for this owner's videos.


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def find(token_digest: str) -> Token | None:
    """Look a token up by its digest. None if the token is unknown or revoked."""
    if hmac.compare_digest(token_digest, digest(settings().api_token)):
        return Token(MAIN)
    stored = _look_up(layout.TOKENS + token_digest) if token_digest else None
    return None if stored is None else Token.of(stored)


def named() -> list[Token]:
    return sorted(map(Token.of, _stored(layout.TOKENS).values()))


def create(name: str, scopes: Sequence[Scope] = (), owner: str | None = None) -> str:
    if name in (MAIN, *(each.name for each in named())):
        raise Conflict("name_taken", f"There is already a token named {name!r}.")
    token = f"reelq_{secrets.token_hex(24)}"
    _issue(layout.TOKENS + digest(token), _SEPARATOR.join([name, " ".join(scopes), owner or ""]))
    return token


def revoke(name: str) -> None:
    found = [key for key, text in _stored(layout.TOKENS).items() if Token.of(text).name == name]
    if not found:
        raise NotFound("not_found", f"There is no token named {name!r}.")
    _remove(found)


def create_signing_key(owner: str | None = None) -> str:
    """Create a key with which a site signs playback URLs, and return the key's id.

    The key's secret is not stored: it is derived from the id and the service's own secret.
    """
    key_id = f"{time.strftime('%Y%m%d', time.gmtime())}-{secrets.token_hex(6)}"
    _issue(layout.SIGNING_KEYS + key_id, owner or "")
    return key_id


def signing_keys() -> dict[str, str]:
    """Map each signing key's id to its owner, or to "" if it has no owner."""
    stored = sorted(_stored(layout.SIGNING_KEYS).items())
    return {key.removeprefix(layout.SIGNING_KEYS): owner for key, owner in stored}


def signing_secret(key_id: str) -> str:
    return settings().key(f"signing {key_id}").hex()


def signing_key(key_id: str) -> SigningKey | None:
    """Look a signing key up by its id. None if the key is unknown or revoked."""
    owner = _look_up(layout.SIGNING_KEYS + key_id) if _KEY_ID.fullmatch(key_id) else None
    return None if owner is None else SigningKey(signing_secret(key_id), owner or None)


def revoke_signing_key(key_id: str) -> None:
    if key_id not in signing_keys():
        raise NotFound("not_found", f"There is no signing key {key_id!r}.")
    _remove([layout.SIGNING_KEYS + key_id])


def _remove(found: list[str]) -> None:
    # Delete from Redis before storage. If either delete fails, storage then still lists the entry,
    # so a retry can find it.
    redis().hdel(keys.TOKENS, *found)
    storage().delete(*found)
    # A restore, which copies all tokens from storage to Redis, may have put the entries back
    # meanwhile, so delete them again. A restore may also have read the entries but not yet written
    # them. It WATCHes the hash `keys.TOKENS`, so incrementing a field there makes it start over.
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
        expired = {key for key in ended if _has_expired(key.removeprefix(layout.SIGNED_OUT))}
        storage().delete(*expired)
        stored = {
            trust.WHOLE: "",
            **_stored(layout.TOKENS),
            **_stored(layout.SIGNING_KEYS),
            **{key: value for key, value in ended.items() if key not in expired},
        }
        pipe.multi()
        pipe.delete(keys.TOKENS).hset(keys.TOKENS, mapping=stored)

    redis().transaction(fill, keys.TOKENS)


def _has_expired(session: str) -> bool:
    return int(session.partition("-")[0]) < time.time()


def _issue(key: str, value: str) -> None:
    """Store a new API token or signing key.

    Adding one writes to storage and then to Redis, so Redis is pinged first. Otherwise, with Redis
    down, the request would fail and leave a credential in storage that the user was never shown.
    """
    redis().ping()
    _add(key, value)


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
