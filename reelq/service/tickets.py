"""A ticket lets a browser upload one video, on terms that only the site's backend can set."""

import secrets

from pydantic import Field

from reelq.base.errors import Conflict, NotFound, TooLarge
from reelq.planning.profile import Profile
from reelq.service import intake
from reelq.service.order import Order
from reelq.state import keys, listing
from reelq.state.connection import redis
from reelq.workflow.video import Once, Source, Video


class Terms(Order):
    max_bytes: int = Field(5 * 10**9, gt=0, le=2**53)
    expires_in: int = Field(3600, gt=0, le=24 * 3600, description="Seconds in which to start.")


def issue(terms: Terms) -> str:
    intake.draft(terms)  # refuse bad terms now, to the one who can mend them
    ticket = secrets.token_hex(16)
    pipe = redis().pipeline().hset(keys.ticket(ticket), "terms", terms.model_dump_json())
    pipe.expire(keys.ticket(ticket), terms.expires_in).execute()
    return ticket


def terms_of(ticket: str) -> Terms:
    text = redis().hget(keys.ticket(ticket), "terms")
    if not text:
        raise NotFound("not_found", "There is no such upload ticket, or it has expired.")
    if listing.id_for_once(f"ticket:{ticket}"):
        raise Conflict("key_reused", "This ticket has been used.")
    return Terms.model_validate_json(text)


def redeem(
    ticket: str, terms: Terms, name: str, size: int, base_url: str
) -> tuple[Video, list[Profile]]:
    if size > terms.max_bytes:
        raise TooLarge(
            "too_large", f"The file is over this upload's limit of {terms.max_bytes:,} bytes."
        )
    video, profiles = intake.draft(terms, name=name, base_url=base_url)
    return video.but(
        source=Source(size=size), once=Once(key=f"ticket:{ticket}", request=video.id)
    ), profiles
