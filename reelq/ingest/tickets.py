"""Upload tickets: single-use tokens that let a browser upload one video without an API token.

The backend of the site that uses reelq requests the ticket and sets its terms (the upload's options
and limits), which the browser cannot change.
"""

import secrets
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import Field, model_validator

from reelq.base.errors import Conflict, NotFound, TooLarge
from reelq.base.record import example
from reelq.ingest import intake, replacing
from reelq.ingest.intake import Draft
from reelq.ingest.options import UploadOptions
from reelq.ingest.quotas import Reservation
from reelq.ingest.uploads import Upload
from reelq.planning.trim import WHOLE
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.search import listing
from reelq.workflow.version import Source
from reelq.workflow.video import TICKET_PREFIX, IdempotencyKey, Video


class Terms(UploadOptions):
    model_config = example(max_bytes=2 * 10**9, external_id="post-7")

    max_bytes: int = Field(5 * 10**9, gt=0, le=2**53)
    max_seconds: float | None = Field(
        None, gt=0, description="A longer video fails as `too_long`, before any of it is encoded."
    )
    expires_in: int = Field(
        3600, gt=0, le=24 * 3600, description="The upload must start within this many seconds."
    )
    replaces: str | None = Field(
        None, description="The id of a video whose source the upload replaces."
    )

    @model_validator(mode="after")
    def _a_replacement_has_no_options(self) -> Self:
        if self.replaces and (
            more := self.model_fields_set & UploadOptions.model_fields.keys() - {"trim"}
        ):
            raise ValueError(
                f"{min(more)}: not allowed with `replaces`; a replaced video keeps its options"
            )
        return self


class Grant(NamedTuple):
    """A single-use upload token (`ticket`), and the options and limits of its upload (`terms`).

    The backend that requested the token set the terms. The browser that uploads cannot change them.
    """

    ticket: str
    terms: Terms
    base_url: str


def issue(terms: Terms, base_url: str) -> str:
    # Validate the upload's options now, so that any error goes to the backend that chose them. The
    # browser that later uploads with the token (the ticket) could not correct them.
    intake.draft(terms, Source())
    if terms.replaces:
        replacing.require_replaceable(terms.replaces)
    else:
        Reservation(terms.owner).hold(0).release()
    ticket = secrets.token_hex(16)
    fields = {"terms": terms.model_dump_json(exclude_unset=True), "base_url": base_url}
    pipe = redis().pipeline().hset(keys.ticket(ticket), mapping=fields)
    pipe.expire(keys.ticket(ticket), terms.expires_in).execute()
    return ticket


def look_up(ticket: str) -> Grant:
    terms, base_url = redis().hmget(keys.ticket(ticket), ["terms", "base_url"])
    if not terms:
        raise NotFound("not_found", "There is no such upload ticket, or it has expired.")
    if listing.id_for_once(TICKET_PREFIX + ticket):
        raise Conflict("key_reused", "This ticket has been used. Ask for a new ticket.")
    return Grant(ticket, Terms.model_validate_json(terms), base_url or "")


def reservation(grant: Grant) -> Reservation:
    """The reservation to hold in the owner's quota while a browser's form upload arrives."""
    if grant.terms.replaces:
        return replacing.reservation(replacing.require_replaceable(grant.terms.replaces))
    return Reservation(grant.terms.owner, f"ticket {grant.ticket}")


def redeem(grant: Grant, name: str, size: int) -> Upload:
    """Check a file's size against the limit of its upload token, and build the `Upload` record.

    Nothing is stored yet, and the token (the ticket) is not used up.
    """
    terms = grant.terms
    if size > terms.max_bytes:
        message = f"The file is over this upload's limit of {terms.max_bytes:,} bytes."
        raise TooLarge("too_large", message)
    source = Source(size=size, max_seconds=terms.max_seconds)
    if terms.replaces:
        return Upload.of_replacement(terms.replaces, source, terms.trim or WHOLE).but(
            ticket=grant.ticket
        )
    draft = intake.draft(terms, source, name=name, base_url=grant.base_url)
    once = IdempotencyKey(key=TICKET_PREFIX + grant.ticket, request=draft.video.id)
    return Upload.of_new_video(draft.but(once=once)).but(ticket=grant.ticket)


def accept(upload: Upload, file: Path, reserved: Reservation) -> Video:
    """Accept a complete file from a form upload, and use up its single-use token (the ticket).

    If the upload creates a video, the ticket becomes part of that video's idempotency key, and
    `look_up` refuses the ticket from then on. If the upload replaces a video's source, no such key
    is created, so the ticket is deleted from Redis instead.
    """
    if upload.video:
        return intake.accept(Draft(upload.video, list(upload.profiles)), file, reserved=reserved)
    video = replacing.with_file(upload.target, file, upload.trim, upload.source.max_seconds)
    redis().delete(keys.ticket(upload.ticket or ""))
    return video
