"""Authentication, scopes and rate limits. A route needs a token unless it is marked `public`."""

import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

import limits
from flask import (
    Blueprint,
    Flask,
    current_app,
    g,
    redirect,
    render_template,
    request,
    session,
    url_for,
)
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from limits.storage import RedisStorage
from limits.strategies import FixedWindowRateLimiter
from redis import RedisError

from reelq.auth import tokens
from reelq.base import bounded_json, urls
from reelq.base.errors import Fault, Forbidden
from reelq.durability import deployment
from reelq.settings import settings
from reelq.state.connection import refuses_writes, rq_redis
from webapp.server import owners

View = TypeVar("View", bound=Callable[..., Any])
blueprint = Blueprint("access", __name__)


class Unauthorized(Fault):
    status = 401


class Sessions(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        return base_url().startswith("https:")


def base_url() -> str:
    return (settings().public_url or request.url_root).rstrip("/")


def public(view: View) -> View:
    """Mark a route as needing no API token: it is open to all, or its URL is the credential."""
    view.__dict__["is_public"] = True
    return view


def for_uploaders(view: View) -> View:
    """Mark a route as needing the scope `upload`.

    An unmarked route needs `read` for GET and HEAD, and `manage` for other methods.
    """
    view.__dict__["scope"] = "upload"
    return view


def guard() -> ResponseReturnValue | None:
    # Reset `may_use_buckets`, which allows s3:// URLs. A request whose token is limited to one
    # owner sets it to False, and that value would carry over to the next request on the same
    # keep-alive connection.
    urls.may_use_buckets.set(True)
    view = current_app.view_functions.get(request.endpoint or "")
    if request.method == "OPTIONS" or request.endpoint == "static" or hasattr(view, "is_public"):
        return None
    if request.endpoint == "pages.home" and "token" in request.args:
        return _sign_in(request.args["token"])
    by_method: tokens.Scope = "read" if request.method in ("GET", "HEAD") else "manage"
    authenticate(getattr(view, "scope", by_method))
    owners.confine(view)
    return None


def _zencoder_key() -> str | None:
    if key := request.headers.get("Zencoder-Api-Key") or request.args.get("api_key"):
        return key
    try:
        # Ignore Content-Type, which a browser's script may not have set to JSON.
        body = bounded_json.parse(request.get_data())
    except ValueError:
        return None
    key = body.get("api_key") if isinstance(body, dict) else None
    return key if isinstance(key, str) else None


def _presented() -> str | None:
    if request.path.startswith("/api/v2/") and (key := _zencoder_key()):
        return key
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def authenticate(scope: tokens.Scope) -> None:
    deployment.require()
    token = _presented()
    found = _session_token() if token is None else tokens.find(tokens.digest(token))
    if not found:
        if token:
            count(settings().sign_in_limit, "wrong-token", request.remote_addr or "")
        raise Unauthorized(
            "unauthorized", "A valid token is needed: `Authorization: Bearer <token>`."
        )
    if token is None:
        _refuse_other_sites()
    else:
        count(settings().rate_limit, "token", found.name)
    g.token = found
    require(scope)


def require(scope: tokens.Scope) -> None:
    if not g.token.may(scope):
        raise Forbidden("missing_scope", f"This needs a token with the scope `{scope}`.")


def _session_token() -> tokens.Token | None:
    is_open = "id" in session and tokens.is_open(session["id"])
    return tokens.find(session["token"]) if is_open else None


def _refuse_other_sites() -> None:
    """Guard against CSRF: refuse a write unless the browser says that it came from our origin."""
    if request.method in ("GET", "HEAD"):
        return
    if site := request.headers.get("Sec-Fetch-Site"):
        ours = site == "same-origin"
    else:  # Browsers send Sec-Fetch-Site only over TLS or loopback.
        hosts = request.host, urlsplit(base_url()).netloc
        ours = urlsplit(request.headers.get("Origin", "")).netloc in hosts
    if not ours:
        raise Forbidden("cross_site", "This request came from another site, so it was refused.")


def sign_in_page() -> str:
    """Render the sign-in form in place of the requested page. Signing in leads to that page."""
    then = request.script_root + request.full_path.rstrip("?") if request.method == "GET" else ""
    return render_template("sign_in.html", then=then, was_signed_in="id" in session)


def _sign_in(token: str, then: str = "") -> ResponseReturnValue:
    count(settings().sign_in_limit, "sign-in", request.remote_addr or "")
    digest = tokens.digest(token.strip())
    if not tokens.find(digest):
        return render_template("sign_in.html", wrong=True, then=then), 401
    session.clear()
    session.permanent, session["token"] = True, digest
    session["id"] = tokens.new_session()
    is_ours = then.startswith("/") and then[1:2] not in ("/", "\\") and then.isprintable()
    return redirect(then if is_ours else url_for("pages.home"), 303)


@blueprint.post("/sign-in")
@public
def sign_in() -> ResponseReturnValue:
    return _sign_in(request.form.get("token", ""), request.form.get("then", ""))


@blueprint.get("/sign-in")
@blueprint.get("/sign-out")
@public
def go_home() -> ResponseReturnValue:
    """Redirect to the home page.

    /sign-in and /sign-out are meant for POST, but a browser may GET them from its history.
    """
    return redirect(url_for("pages.home"), 303)


@blueprint.post("/sign-out")
@public
def sign_out() -> ResponseReturnValue:
    """End the session. The route is public because another tab may have signed out already."""
    _refuse_other_sites()
    if "id" in session:
        # Revoke the session on the server too, so that a stolen copy of the cookie is useless.
        tokens.end_session(session["id"])
    session.clear()
    return go_home()


class RateLimited(Fault):
    status = 429


@cache
def _limiter() -> FixedWindowRateLimiter:
    pool = rq_redis().connection_pool
    return FixedWindowRateLimiter(
        RedisStorage("redis://", connection_pool=pool, key_prefix="reelq:limit")
    )


def count(rule: str, *who: str) -> None:
    limit = limits.parse(rule)
    try:
        is_allowed = _limiter().hit(limit, *who)
    except RedisError as error:
        if not refuses_writes(error):
            raise
        # Redis is full or read-only. Skip the rate limit, so that users can still read, and delete
        # videos to free memory.
        return
    if not is_allowed:
        wait = _limiter().get_window_stats(limit, *who).reset_time - time.time()
        raise RateLimited("rate_limited", "Too many requests; slow down.", retry_after=max(wait, 1))
