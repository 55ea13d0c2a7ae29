"""A ticket lets a browser upload one video, on terms that only the site's backend can set."""

import secrets
from typing import NamedTuple, Self

from pydantic import Field, model_validator

from reelq.base.errors import Conflict, NotFound, TooLarge
from reelq.ingest import intake, replacing, uploads
from reelq.ingest.options import UploadOptions
from reelq.planning.profile import Profile
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.search import listing
from reelq.workflow.source import Source
from reelq.workflow.video import IdempotencyKey, Video


class Terms(UploadOptions):
    max_bytes: int = Field(5 * 10**9, gt=0, le=2**53)
    expires_in: int = Field(3600, gt=0, le=24 * 3600, description="Seconds in which to start.")
    replaces: str | None = Field(
        None, description="The id of a video that the upload is a new source for."
    )

    @model_validator(mode="after")
    def _a_replacement_has_no_options(self) -> Self:
        if self.replaces and (more := self.model_fields_set & UploadOptions.model_fields.keys()):
            raise ValueError(f"{min(more)}: a video that is replaced keeps its options")
        return self


class Grant(NamedTuple):
    """What the backend's authenticated request decided. The uploader can change none of it."""

    ticket: str
    terms: Terms
    base_url: str


def issue(terms: Terms, base_url: str) -> str:
    intake.draft(terms)  # Bad terms are refused now, because only the backend can correct them.
    if terms.replaces:
        replacing.require_replaceable(terms.replaces)
    ticket = secrets.token_hex(16)
    fields = {"terms": terms.model_dump_json(exclude_unset=True), "base_url": base_url}
    pipe = redis().pipeline().hset(keys.ticket(ticket), mapping=fields)
    pipe.expire(keys.ticket(ticket), terms.expires_in).execute()
    return ticket


def look_up(ticket: str) -> Grant:
    terms, base_url = redis().hmget(keys.ticket(ticket), ["terms", "base_url"])
    if not terms:
        raise NotFound("not_found", "There is no such upload ticket, or it has expired.")
    if listing.id_for_once(f"ticket:{ticket}"):
        raise Conflict("key_reused", "This ticket has been used.")
    # A ticket from reelq 0.1 has no base URL, so its video's URLs use the configured address.
    return Grant(ticket, Terms.model_validate_json(terms), base_url or "")


def redeem(grant: Grant, name: str, size: int) -> tuple[Video, list[Profile]]:
    if size > (limit := grant.terms.max_bytes):
        raise TooLarge("too_large", f"The file is over this upload's limit of {limit:,} bytes.")
    if grant.terms.replaces:
        return uploads.draft_of_replacement(grant.terms.replaces, size), []
    video, profiles = intake.draft(grant.terms, name=name, base_url=grant.base_url)
    once = IdempotencyKey(key=f"ticket:{grant.ticket}", request=video.id)
    return video.but(source=Source(size=size), once=once), profiles


def use_up(ticket: str) -> None:
    """For a replacement. A new video's ticket is used up by the video's `once` key."""
    redis().delete(keys.ticket(ticket))
