"""Receive players' view reports. The playback URL is the credential."""

import ipaddress
from contextlib import suppress
from typing import Any

import gevent
from flask import Blueprint, request
from redis import RedisError

from reelq.auth.links import Right
from reelq.base.errors import Fault
from reelq.playback import views
from reelq.settings import settings
from reelq.state.connection import outage_of
from reelq.state.records import videos
from reelq.state.search import listing
from webapp.playback.grants import find_video, granted, require_signature
from webapp.playback.recent import Recent
from webapp.server.access import public

blueprint = Blueprint("reports", __name__)
ROUTE = f"/play/<access>/{views.NAME}"
MOST_BYTES = 2**13
_waiting: list[dict[str, Any]] = []
_next_count: "gevent.Greenlet[[], Fault | None] | None" = None


def _look_up(play_key: str) -> tuple[views.Watched, bool] | None:
    for video in videos.load_many(list(filter(None, [listing.id_for_play_key(play_key)]))):
        return views.Watched.of(video), video.private
    return None


_recent = Recent(_look_up)


def take(access: str, body: bytes, address: str) -> None:
    given = granted(access)
    given.require(Right.STREAMING)
    if found := _recent(given.subject):
        video, is_private = found
        require_signature(given, is_private=is_private)
    else:
        video = views.Watched.of(find_video(given))
    report = views.Report.model_validate_json(body)
    if settings().count_views and video.present.seconds:
        _count(views.prepared(report, video, _network_of(address)))


def _network_of(address: str) -> str:
    """The address, or for IPv6 its /64, since one client can use any address in that network."""
    with suppress(ValueError):
        if ":" in address and not ipaddress.IPv6Address(address).ipv4_mapped:
            return str(ipaddress.IPv6Network((address, 64), strict=False))
    return address


def _count(report: dict[str, Any]) -> None:
    """Count a report. Reports from one turn of the event loop share one round trip to Redis."""
    global _next_count
    _waiting.append(report)
    if _next_count is None:
        _next_count = gevent.spawn(_count_waiting)
    if fault := _next_count.get():
        raise fault


def _count_waiting() -> Fault | None:
    global _next_count
    reports, _next_count = _waiting.copy(), None
    _waiting.clear()
    try:
        views.count(reports)
    except RedisError as error:
        return outage_of(error)
    return None


@blueprint.post(ROUTE)
@public
def report(access: str) -> tuple[str, int]:
    """Take one view report. The body is JSON whatever its Content-Type: a beacon sends text."""
    request.max_content_length = MOST_BYTES
    take(access, request.get_data(), request.remote_addr or "")
    return "", 204
