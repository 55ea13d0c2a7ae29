"""The Flask app: pages, API, uploads, playback and the mounted rq-dashboard."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NoReturn
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response
from flask_openapi3 import Info, OpenAPI
from pydantic import BaseModel, ValidationError
from redis import RedisError
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.routing import Map

from reelq import log
from reelq.base.record import Record
from reelq.durability import deployment
from reelq.media import abilities
from reelq.settings import settings
from reelq.state import connection

# Some of these modules are imported only for a side effect: importing them adds their routes to the
# shared `api` blueprint.
from webapp.api import (  # noqa: F401
    docs,
    encoding,
    extras,
    owners,
    tickets,
    tus,
    upload,
    videos,
    webhooks,
    zencoder,
)
from webapp.api.blueprint import api
from webapp.dashboard import mounting
from webapp.pages import assets, filters, library, operations
from webapp.playback import embed, play, reports
from webapp.server import access, clients, errors, headers, traffic
from webapp.server.incoming import SpoolingRequest


class App(OpenAPI):
    def make_response(self, rv: Any) -> Response:
        """Extend Flask so that a view may return a pydantic model, which is sent as JSON."""
        body, status = rv[:2] if isinstance(rv, tuple) else (rv, 200)
        if isinstance(body, BaseModel):
            return Response(body.model_dump_json(), status, mimetype="application/json")
        return super().make_response(rv)


def _raise(error: ValidationError) -> NoReturn:
    raise error


def create() -> Flask:
    log.configure()
    connection.act_as(connection.WEB)
    _check_deployment()
    Record.build_all()
    abilities.preload("-encoders")
    chosen = settings()
    app = App(
        __name__,
        static_folder=None,
        info=Info(title="reelq", version="1", description=docs.ABOUT),
        security_schemes={"token": {"type": "http", "scheme": "bearer"}},
        validation_error_status=400,
        validation_error_callback=_raise,
        doc_ui=False,
    )
    app.request_class = SpoolingRequest
    app.secret_key = chosen.key("sessions")
    app.config.update(
        MAX_CONTENT_LENGTH=4 * 2**20,  # Each upload route sets a higher limit of its own.
        MAX_FORM_MEMORY_SIZE=2 * 2**20,
        # Browsers share cookies between a host's ports. The name is derived from this service's
        # secret, so that two reelq services on one host do not overwrite each other's cookie.
        SESSION_COOKIE_NAME=f"reelq_{chosen.key('cookie').hex()[:6]}",
        SESSION_COOKIE_PATH=chosen.path_prefix or "/",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_REFRESH_EACH_REQUEST=False,
    )
    app.url_map.merge_slashes = False
    app.json.sort_keys = False  # type: ignore[attr-defined]
    app.session_interface = access.Sessions()
    traffic.register(app)
    app.before_request(access.guard)
    app.after_request(headers.add)
    errors.register(app)
    assets.register(app)
    for part in (access, filters, library, embed, play, reports, operations, tus, docs, zencoder):
        app.register_blueprint(part.blueprint)
    app.register_api(api)
    mounting.mount(app)
    # Compile the templates now. Otherwise the first request for each page would block the event
    # loop while its template was compiled.
    for name in app.jinja_env.list_templates(["html"]):
        app.jinja_env.get_template(name)
    app.wsgi_app = clients.limit(app.wsgi_app)  # type: ignore[method-assign, assignment]
    if chosen.path_prefix:
        app.wsgi_app = mounted(app.wsgi_app, chosen.path_prefix, app.url_map)  # type: ignore[method-assign, assignment]
    if hops := chosen.proxies:
        app.wsgi_app = ProxyFix(app.wsgi_app, x_for=hops, x_proto=1, x_host=1)  # type: ignore[method-assign]
    return app


def _check_deployment() -> None:
    try:
        # If Redis is down, start anyway. The first request that needs Redis repeats this check.
        with suppress(RedisError):
            deployment.require()
    except deployment.Refused as refusal:
        refusal.exit()
    connection.hang_up()  # gunicorn's master only forks the workers, so it needs no connection.


def mounted(app: WSGIApplication, prefix: str, routes: Map) -> WSGIApplication:
    is_route = routes.bind("").test

    def under_prefix(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path, method = environ["PATH_INFO"], environ["REQUEST_METHOD"]
        if f"{path}/".startswith(f"{prefix}/"):
            rest = path.removeprefix(prefix) or "/"
            # Strip the prefix, unless the whole path matches a route and the stripped path does
            # not. That happens when a proxy has stripped the prefix already, and the route itself
            # begins with the same text as the prefix (such as /videos).
            if is_route(rest, method) or not is_route(path, method):
                environ["PATH_INFO"] = rest
        environ["SCRIPT_NAME"] = prefix
        return app(environ, start_response)

    return under_prefix
