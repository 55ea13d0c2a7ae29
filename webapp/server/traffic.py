"""Count each request for the metrics, and write the access log."""

import bisect
import logging
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPMethod
from typing import Any
from urllib.parse import quote

import gevent
import structlog
from flask import Flask, Response, g, request
from redis import RedisError

from reelq.settings import settings
from reelq.state import keys
from reelq.state.connection import redis

BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, float("inf"))  # In seconds.
# Path variables that are credentials, and are masked in the access log.
_SECRETS = ("access", "ticket", "upload_id")
_VARIABLE = re.compile(r"<(?:\w+:)?(\w+)>")
# The access log has its own level, so that `REELQ_LOG_LEVEL` cannot suppress it.
_log = structlog.wrap_logger(
    None, wrapper_class=structlog.make_filtering_bound_logger(logging.INFO)
)
# This process's request metrics that are not yet added to the totals in Redis. The key is (method,
# route, status, index of the latency bucket), and the value is [count, total seconds].
_unsent: dict[tuple[str, str, int, int], list[float]] = defaultdict(lambda: [0, 0])
_next_send: "gevent.Greenlet[[], None] | None" = None


def note(
    method: str, route: str, values: Mapping[str, Any], status: int, began: float, address: str
) -> None:
    """Count one HTTP request in the metrics, and write it to the access log if that is enabled.

    `route` is the URL pattern, and `values` holds the values of its variables. `began` is the
    request's start by `time.monotonic`, and `address` is the client's IP address.
    """
    global _next_send
    seconds = time.monotonic() - began
    sums = _unsent[method, route, status, bisect.bisect_left(BUCKETS, seconds)]
    sums[0] += 1
    sums[1] += seconds
    _next_send = _next_send or gevent.spawn_later(1, send)
    if settings().access_log:
        shown = {name: "-" if name in _SECRETS else str(value) for name, value in values.items()}
        path = _VARIABLE.sub(lambda found: quote(shown.get(found[1], "-")), route)
        ms = round(1000 * seconds, 1)
        _log.info("request", method=method, path=path, status=status, ms=ms, address=address)


def send() -> None:
    """Add this process's counts to the totals in Redis. If Redis is down, keep them for a retry."""
    global _next_send
    sending, pipe = dict(_unsent), redis().pipeline()
    _unsent.clear()
    for labels, (count, seconds) in sending.items():
        field = " ".join(map(str, labels))
        pipe.hincrby(keys.HTTP, f"count {field}", count)
        pipe.hincrbyfloat(keys.HTTP, f"seconds {field}", seconds)
    with suppress(RedisError):
        pipe.execute()
        sending = {}
    for labels, sums in sending.items():
        _unsent[labels] = [a + b for a, b in zip(_unsent[labels], sums, strict=True)]
    if _next_send is gevent.getcurrent():
        _next_send = gevent.spawn_later(1, send) if _unsent else None


def totals() -> dict[tuple[str, str, str], tuple[list[int], float]]:
    """Read the request metrics of all web processes from Redis.

    The result maps (method, route, status) to the number of requests in each latency bucket, and
    the total seconds that those requests took.
    """
    send()
    counts: dict[tuple[str, str, str], list[int]] = defaultdict(lambda: [0] * len(BUCKETS))
    seconds: dict[tuple[str, str, str], float] = defaultdict(float)
    for field, value in redis().hgetall(keys.HTTP).items():
        kind, method, route, status, bucket = field.split(" ")
        if kind == "count":
            counts[method, route, status][int(bucket)] = int(value)
        else:
            seconds[method, route, status] += float(value)
    return {labels: (each, seconds[labels]) for labels, each in sorted(counts.items())}


def register(app: Flask) -> None:
    @app.before_request
    def begin() -> None:
        g.began = time.monotonic()

    @app.after_request
    def end(response: Response) -> Response:
        """Count the request in the metrics.

        All unknown paths share one label, as do all unknown methods, so that clients cannot create
        an unlimited number of time series.
        """
        method = request.method if request.method in HTTPMethod.__members__ else "OTHER"
        route = request.url_rule.rule if request.url_rule else "unknown"
        values, address = request.view_args or {}, request.remote_addr or ""
        note(method, route, values, response.status_code, g.began, address)
        return response
