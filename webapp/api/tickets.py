"""Routes for upload tickets: secret URLs with which a browser uploads one video.

A site's backend requests the ticket and hands it to the browser, which then needs no API token.
"""

import time
from datetime import datetime

from flask import Response, request
from pydantic import Field

from reelq.base.record import Record
from reelq.ingest import tickets
from reelq.library import view
from reelq.settings import settings
from webapp.api import tus
from webapp.api.blueprint import UPLOAD, api, file_or
from webapp.server import incoming, owners
from webapp.server.access import base_url, count, for_uploaders, public, require


class Ticket(Record):
    url: str = Field(description="The browser's upload URL. Its last part is the ticket.")
    max_bytes: int
    expires_at: datetime


class OfTicket(Record):
    ticket: str


class Redeemed(Record):
    id: str = Field(description="The video's id.")


@api.post("/tickets", tags=[UPLOAD], responses={201: Ticket})
@for_uploaders
@owners.for_owners
def create_ticket(body: tickets.Terms) -> tuple[Ticket, int]:
    """Get a URL to which a browser may upload one video, without your API token.

    The browser posts a multipart `file` to the URL, or uses the URL as a tus client's endpoint.
    """
    if body.replaces:
        require("manage")
        owners.find(body.replaces)
    else:
        body = body.but(owner=owners.own(body.owner))
    ticket = Ticket(
        url=f"{base_url()}/api/tickets/{tickets.issue(body, base_url())}",
        max_bytes=body.max_bytes,
        expires_at=view.moment(time.time() + body.expires_in),
    )
    return ticket, 201


@api.post(
    "/tickets/<ticket>",
    tags=[UPLOAD],
    responses={201: Redeemed},
    openapi_extensions=file_or(None) | {"security": []},
)
@public
def redeem_ticket(path: OfTicket) -> Response | tuple[Redeemed, int]:
    """Upload a video with a ticket. The reply reveals nothing about the video except its id."""
    grant = tickets.look_up(path.ticket)
    count(settings().sign_in_limit, "ticket", path.ticket)
    if "Tus-Resumable" in request.headers:
        size, name, _ = tus.announced()
        return tus.begin(tickets.redeem(grant, name, size))
    with tickets.reservation(grant) as room:
        file, name = incoming.form_file(grant.terms.max_bytes, room=room)
        video = tickets.accept(tickets.redeem(grant, name, file.stat().st_size), file, room)
    return Redeemed(id=video.id), 201
