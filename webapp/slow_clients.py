"""A client that stalls or trickles in a request's body must not hold its connection for ever."""

from collections.abc import Iterable
from typing import IO
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import gevent
from werkzeug.exceptions import RequestTimeout

from reelq.settings import settings


class _TimedBody:
    def __init__(self, body: IO[bytes]) -> None:
        self._body = body

    def read(self, size: int) -> bytes:
        """gunicorn returns only when it has all `size` bytes, so the time allowed follows that."""
        seconds = settings().slow_seconds + size / settings().min_bytes_per_second
        try:
            with gevent.Timeout(seconds, RequestTimeout("The request's body arrived too slowly.")):
                return self._body.read(size)
        except TimeoutError:
            raise RequestTimeout("The request's body stopped arriving.") from None


def limit(app: WSGIApplication) -> WSGIApplication:
    def limited(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ.get("CONTENT_LENGTH") or environ.get("HTTP_TRANSFER_ENCODING"):
            environ["wsgi.input"] = _TimedBody(environ["wsgi.input"])
        return app(environ, start_response)

    return limited
