"""Upload tickets: the site's backend asks for one, and its user's browser uploads to it."""

import time
from datetime import datetime

from flask import Blueprint, jsonify, request
from flask.typing import ResponseReturnValue

from reelq import view
from reelq.base.record import Record
from reelq.service import intake, tickets
from reelq.settings import settings
from webapp import incoming
from webapp.access import base_url, public
from webapp.api import tus
from webapp.api.spec import route
from webapp.throttle import count

blueprint = Blueprint("tickets", __name__)


class Ticket(Record):
    url: str
    max_bytes: int
    expires_at: datetime


@route(blueprint, "POST /api/tickets", body=tickets.Terms, returns=Ticket, status=201)
def create_ticket(body: tickets.Terms) -> Ticket:
    """Get a URL to which a browser may upload one video, without the token.

    The browser posts a multipart `file` to it, or gives it to a tus client as the endpoint.
    """
    return Ticket(
        url=f"{base_url()}/api/tickets/{tickets.issue(body, base_url())}",
        max_bytes=body.max_bytes,
        expires_at=view.moment(time.time() + body.expires_in),
    )


@blueprint.post("/api/tickets/<ticket>")
@public
def redeem(ticket: str) -> ResponseReturnValue:
    """The browser learns the video's id and nothing else."""
    grant = tickets.look_up(ticket)
    count(settings().sign_in_limit, "ticket", ticket)
    if "Tus-Resumable" in request.headers:
        size, name, _ = tus.announced()
        return tus.begin(*tickets.redeem(grant, name, size), ticket)
    file, name = incoming.form_file(grant.terms.max_bytes)
    video, profiles = tickets.redeem(grant, name, file.stat().st_size)
    return jsonify(id=intake.accept(video, profiles, file).id), 201
