"""Serve under the path of REELQ_PUBLIC_URL, whether or not the proxy in front takes it off."""

from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.routing import Map


def mounted(app: WSGIApplication, prefix: str, routes: Map) -> WSGIApplication:
    is_route = routes.bind("").test

    def under_prefix(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path, method = environ["PATH_INFO"], environ["REQUEST_METHOD"]
        if f"{path}/".startswith(f"{prefix}/"):
            rest = path.removeprefix(prefix) or "/"
            # The prefix may also be how one of our own paths starts, as /videos is.
            if is_route(rest, method) or not is_route(path, method):
                environ["PATH_INFO"] = rest
        environ["SCRIPT_NAME"] = prefix
        return app(environ, start_response)

    return under_prefix
