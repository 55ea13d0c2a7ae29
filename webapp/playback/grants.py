"""Check playback tokens. A token is the part of a playback URL that grants access.

It is unguessable and, if the video is private, signed. Tokens that reelq issues are signed with an
HMAC. A customer's site can also issue tokens itself, as JWTs.
"""

import hmac
import re
import time
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

import jwt

from reelq.auth import links, tokens
from reelq.auth.links import Right
from reelq.base.errors import Forbidden, NotFound, no_such_video
from reelq.durability import deployment, records, restore
from reelq.state.records import videos
from reelq.state.search import listing
from reelq.storage import layout
from reelq.workflow import published
from reelq.workflow.video import Video
from webapp.playback.recent import Recent

_OURS = re.compile(r"(([0-9a-f]{20,32})([iaptcs]?))(?:\.(\d{1,12})\.([0-9a-f]{32}))?", re.ASCII)
_JWT = re.compile(r"[\w-]{10,500}\.[\w-]{1,2000}\.[\w-]{0,200}", re.ASCII)


class Times(NamedTuple):
    """The times in a video, in seconds, for which an images-only JWT allows images.

    `time` is the time of a thumbnail. `start` and `end` are the range of an animated preview.
    """

    time: float | None = None
    start: float | None = None
    end: float | None = None


class PlaybackToken(NamedTuple):
    # Identifies the video. In a playback URL, this is the video's play key, an unguessable id. In a
    # URL for the source file, it is the video's id followed by a prefix of the source's id.
    subject: str
    expires: float | None = None  # None if the token is unsigned.
    right: Right = Right.DOWNLOAD
    times: Times = Times()

    @property
    def left(self) -> int | None:
        """Seconds until the token expires, or None if it is unsigned."""
        return None if self.expires is None else max(0, int(self.expires - time.time())) + 1

    def require(self, needed: Right) -> None:
        if not self.right.includes(needed):
            purpose = self.right.name.lower()
            raise Forbidden(f"{purpose}_only", f"This link is for {purpose} only.")


def granted(access: str) -> PlaybackToken:
    if parts := _OURS.fullmatch(access):
        signed, subject, mark, expires, signature = parts.groups()
        if not expires:
            return PlaybackToken(subject, None, Right(mark))
        if not hmac.compare_digest(signature, links.signature(signed, int(expires))):
            raise Forbidden("bad_signature", "This link is not valid.")
        return PlaybackToken(subject, _unexpired(int(expires)), Right(mark))
    if not _JWT.fullmatch(access):
        raise no_such_video()
    if not (key := _signing_keys(_key_id(access))):
        raise _invalid("its `kid` header names no key, or one that has been revoked")
    claims = _claims(access, key.secret)
    ends = _unexpired(claims["exp"])
    play_key, owner = _play_keys(claims["sub"]) or (None, None)
    if not play_key or key.owner not in (None, owner):
        raise no_such_video()
    return PlaybackToken(play_key, ends, _right_in(claims), Times(*map(claims.get, Times._fields)))


def _unexpired(expires: float) -> float:
    if expires <= time.time():
        raise Forbidden("link_expired", "This link has expired.")
    return expires


def _invalid(reason: object) -> Forbidden:
    return Forbidden("bad_signature", f"This link is not valid: {str(reason).rstrip('.')}.")


@lru_cache(4096)
def _key_id(token: str) -> str:
    try:
        return str(jwt.get_unverified_header(token).get("kid"))
    except jwt.InvalidTokenError as error:
        raise _invalid(error) from None


@lru_cache(4096)
def _claims(token: str, secret: str) -> dict[str, Any]:
    """Verify a JWT and return its claims.

    `iat` is not checked, because the clock of the site that signed the JWT may be ahead of ours.
    The result is cached and can outlive the JWT, so the caller must check that `exp` is not past.
    """
    unchecked: Any = dict.fromkeys(("verify_exp", "verify_iat", "verify_aud"), False)
    try:
        claims = jwt.decode(token, secret, ["HS256"], unchecked | {"require": ["sub", "exp"]})
    except jwt.InvalidTokenError as error:
        raise _invalid(error) from None
    # Refuse an `exp` so large that it must be in milliseconds. Read as seconds, it would make a
    # link that never expires.
    if type(claims["exp"]) not in (int, float) or not claims["exp"] < 10**11:
        raise _invalid("`exp` must be a number of seconds since 1970")
    if claims.get("only", "images") != "images":
        raise _invalid("`only` must be `images`, or be left out")
    for name in Times._fields:
        if type(value := claims.get(name, 0)) not in (int, float) or not 0 <= value < 10**7:
            raise _invalid(f"`{name}` must be a number of seconds")
    return claims


def _right_in(claims: dict[str, Any]) -> Right:
    if "only" in claims:
        return Right.IMAGES
    return Right.DOWNLOAD if claims.get("download") is True else Right.STREAMING


def _play_key_and_owner(video_id: str) -> tuple[str, str | None] | None:
    try:
        video = records.find(video_id)
    except NotFound:
        return None
    return video.play_key, video.owner


class _Place(NamedTuple):
    is_private: bool
    prefix: str
    # The ids of the video's outputs (one for each encode), whose segments may be served. None if
    # the video's record could not be read.
    outputs: Collection[str] | None


def video_in_redis(play_key: str) -> Video | None:
    """Load the video that has this play key (the id in its playback URLs), if Redis has it.

    Unlike `find_video`, this checks no access, and does not restore a missing video from storage.
    """
    video_id = listing.id_for_play_key(play_key)
    return next(iter(videos.load_many([video_id])), None) if video_id else None


def _place_of(play_key: str) -> _Place | None:
    video = video_in_redis(play_key)
    return _Place(video.private, layout.media(video), frozenset(video.outputs)) if video else None


_signing_keys = Recent(tokens.signing_key)
_play_keys = Recent(_play_key_and_owner)
_places = Recent(_place_of)


def media_prefix(given: PlaybackToken, output_id: str | None = None) -> str:
    """Check the token's access, and return the storage prefix of the video's media files.

    This uses a short-lived cache, to avoid loading the video for each segment. If Redis is down, a
    signed token gets the private prefix and an unsigned one the public prefix. That is safe because
    a private video's files are not under the public prefix.
    """
    is_signed = given.left is not None
    by_the_token = _Place(is_signed, layout.media_of(given.subject, private=is_signed), None)
    place = _places(given.subject, can_do_without=True) or by_the_token
    require_signature(given, is_private=place.is_private)
    # The requested encode is not in the cached list. It is either newer than the cache, or has been
    # replaced or deleted, so load the video to find out which.
    is_unknown = output_id and place.outputs is not None and output_id not in place.outputs
    if is_unknown and output_id not in find_video(given).outputs:
        raise published.replaced()
    return place.prefix


def require_signature(given: PlaybackToken, *, is_private: bool) -> None:
    if is_private and given.left is None:
        raise Forbidden("signature_needed", "This video is private, so its link must be signed.")


def find_video(given: PlaybackToken) -> Video:
    deployment.require()
    if not (video_id := listing.id_for_play_key(given.subject)):
        restore.require_restored()
        video_id = listing.id_for_play_key(given.subject)
    if not video_id:
        raise no_such_video()
    video = records.find(video_id)
    require_signature(given, is_private=video.private)
    return video
