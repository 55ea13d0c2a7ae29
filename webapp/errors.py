"""Every error becomes a `Fault`, shown in the shape that its caller expects."""

import math

from flask import Flask, Response, jsonify, make_response, render_template, request
from pydantic import ValidationError
from redis import RedisError
from werkzeug.exceptions import HTTPException, MethodNotAllowed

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


def _respond(error: Exception) -> Response:
    fault = _as_fault(error)
    status = fault.status
    if request.path.startswith("/api/v2/"):
        limited = fault.code == "rate_limited"
        status = {429: 403, 400: 422}.get(status, status)
        response = jsonify(
            errors=["403 Forbidden (Rate Limit Exceeded)" if limited else fault.message]
        )
    elif (
        request.path.startswith(("/api/", "/play/", "/source/", "/metrics"))
        and request.path != "/api/docs"
    ):
        response = jsonify(error={"code": fault.code, "message": fault.message})
    elif status == 401:
        response = make_response(render_template("sign_in.html", then=request.path))
    else:
        response = make_response(render_template("error.html", fault=fault))
    response.status_code = status
    response.cache_control.no_store = True
    if wait := fault.retry_after or _RETRY_AFTER_SECONDS.get(status):
        response.headers["Retry-After"] = str(math.ceil(wait))
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, MethodNotAllowed):
        response.allow.update(error.valid_methods or ())
    return response


def register(app: Flask) -> None:
    app.register_error_handler(Exception, _respond)
