"""Receive the viewing statistics that players post. The playback URL is the credential."""

import ipaddress
from contextlib import suppress
from typing import Any

from flask import Blueprint, request
from redis import RedisError

from reelq.auth.links import Right
from reelq.base.errors import Fault
from reelq.playback import views
from reelq.settings import settings
from reelq.state.connection import outage_of
from webapp.playback.grants import find_video, granted, require_signature, video_in_redis
from webapp.playback.recent import Batched, Recent
from webapp.server.access import public

blueprint = Blueprint("reports", __name__)
ROUTE = f"/play/<access>/{views.NAME}"
MOST_BYTES = 2**13


def _look_up(play_key: str) -> tuple[views.Watched, bool] | None:
    video = video_in_redis(play_key)
    return (views.Watched.of(video), video.private) if video else None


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
    is_counted = settings().count_views and video.present.seconds
    if is_counted and (fault := _count(views.prepared(report, video, _network_of(address)))):
        raise fault


def _network_of(address: str) -> str:
    """What to count as one client: an IPv4 address, or an IPv6 address's /64 network.

    One IPv6 client can use any address in its /64.
    """
    with suppress(ValueError):
        if ":" in address and not ipaddress.IPv6Address(address).ipv4_mapped:
            return str(ipaddress.IPv6Network((address, 64), strict=False))
    return address


@Batched
def _count(reports: list[dict[str, Any]]) -> Fault | None:
    try:
        views.count(reports)
    except RedisError as error:
        return outage_of(error)
    return None


@blueprint.post(ROUTE)
@public
def report(access: str) -> tuple[str, int]:
    """Record the viewing statistics that a player posts.

    The body is parsed as JSON whatever its Content-Type, since a browser's `fetch` and
    `sendBeacon` label a string body as text/plain.
    """
    request.max_content_length = MOST_BYTES
    take(access, request.get_data(), request.remote_addr or "")
    return "", 204
