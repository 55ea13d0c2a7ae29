"""Turn every exception into an error response in the form that the client expects.

That is our JSON, Zencoder's JSON, the embedded player's page, or an HTML page.
"""

import math

from flask import Flask, Response, jsonify, make_response, render_template, request
from pydantic import ValidationError
from redis import RedisError
from werkzeug.exceptions import HTTPException, MethodNotAllowed, RequestedRangeNotSatisfiable

from reelq.base.errors import (
    BadInput,
    Crash,
    DiskFull,
    Fault,
    Outage,
    name_the_fields,
    outage_behind,
)
from reelq.log import log
from reelq.state.connection import outage_of
from webapp.playback import embed
from webapp.server import access

_RETRY_AFTER_SECONDS = {Outage.status: 5, DiskFull.status: 60}


def _as_fault(error: Exception) -> Fault:
    match error:
        case Fault():
            return error
        case ValidationError():
            return BadInput("invalid_request", name_the_fields(error.errors()))
        case HTTPException():
            code = "too_large" if error.code == 413 else error.name.lower().replace(" ", "_")
            fault = Fault(code, error.description or error.name)
            fault.status = error.code or 500
            return fault
        case RedisError():
            log.warning("Redis failed", error=str(error))
            return outage_of(error)
        case OSError() if outage := outage_behind(error):
            log.warning("storage failed", error=str(error))
            return outage
    log.error("unexpected error", endpoint=request.endpoint, exc_info=error)
    return Crash("internal_error", "Something went wrong; the server's log has the details.")


def _is_for_a_program() -> bool:
    path = request.path
    is_data = path.startswith(("/api/", "/play/", "/source/", "/metrics", "/oembed"))
    is_script_of_dashboard = path.startswith("/rq/") and request.method == "POST"
    return (is_data and path != "/api/docs") or path.endswith(".json") or is_script_of_dashboard


def _respond(error: Exception) -> Response:
    fault = _as_fault(error)
    status = fault.status
    if request.path.startswith("/api/v2/"):
        limited = fault.code == "rate_limited"
        status = {429: 403, 400: 422}.get(status, status)
        response = jsonify(
            errors=["403 Forbidden (Rate Limit Exceeded)" if limited else fault.message]
        )
    elif request.endpoint == "embed.page":
        response = make_response(embed.page_with(fault))
    elif _is_for_a_program():
        response = jsonify(error={"code": fault.code, "message": fault.message})
    elif status == 401:
        response = make_response(access.sign_in_page())
    else:
        response = make_response(render_template("error.html", fault=fault))
    response.status_code = status
    response.cache_control.no_store = True
    if wait := fault.retry_after or _RETRY_AFTER_SECONDS.get(status):
        response.headers["Retry-After"] = str(math.ceil(wait))
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, RequestedRangeNotSatisfiable):
        response.headers["Content-Range"] = f"bytes */{error.length}"
    if isinstance(error, MethodNotAllowed):
        response.allow.update(error.valid_methods or ())
    return response


def register(app: Flask) -> None:
    app.register_error_handler(Exception, _respond)
