"""A client that stalls or trickles in a request's body must not hold its thread for ever."""

import math
from collections.abc import Iterable
from typing import IO
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.exceptions import RequestTimeout

from reelq.settings import settings
from reelq.watchdog import Watchdog


class _TimedBody:
    def __init__(self, body: IO[bytes], watchdog: Watchdog) -> None:
        self._body, self._watchdog = body, watchdog

    def read(self, size: int) -> bytes:
        """gunicorn returns only when it has all `size` bytes, so the time allowed follows that."""
        self._watchdog.allow(settings().slow_seconds + size / settings().min_bytes_per_second)
        try:
            data = self._body.read(size)
        except TimeoutError:
            raise RequestTimeout("The request's body stopped arriving.") from None
        finally:
            self._watchdog.allow(math.inf)
        if self._watchdog.expired:
            raise RequestTimeout("The request's body arrived too slowly.")
        return data


def limit(app: WSGIApplication) -> WSGIApplication:
    def limited(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        connection = environ.get("gunicorn.socket")
        has_body = environ.get("CONTENT_LENGTH") or environ.get("HTTP_TRANSFER_ENCODING")
        if not (connection and has_body):
            return app(environ, start_response)
        connection.settimeout(settings().slow_seconds)
        with Watchdog() as watchdog:
            watchdog.watch(connection)
            environ["wsgi.input"] = _TimedBody(environ["wsgi.input"], watchdog)
            return app(environ, start_response)

    return limited
