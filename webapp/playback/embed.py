"""The player's page for other sites' iframes, and its oEmbed endpoint."""

import math
import re
from typing import Any

from flask import Blueprint, abort, g, render_template, request, url_for
from flask.typing import ResponseReturnValue
from pydantic import ConfigDict, Field

from reelq.auth.links import Links, Right
from reelq.base import embedding
from reelq.base.errors import Fault, Forbidden, no_such_video
from reelq.base.record import Record
from reelq.workflow import published
from reelq.workflow.video import Video
from webapp.playback import player
from webapp.playback.grants import PlaybackToken, find_video, granted
from webapp.server.access import Unauthorized, base_url, public

blueprint = Blueprint("embed", __name__)
_NO = ("0", "false", "no", "off")
_YES = ("", "1", "true", "yes", "on")
_TIMES = (
    r"(?:(?:(\d{1,3}):)?(\d{1,4}):)?(\d{1,6}(?:\.\d+)?)",  # 90, 1:30 or 0:01:30
    r"(?:(\d{1,3})h)?(?:(\d{1,4})m)?(?:(\d{1,6}(?:\.\d+)?)s?)?",  # 1m30s
)


class OembedQuery(Record):
    model_config = ConfigDict(extra="ignore")  # Consumers add parameters of their own.

    url: str = Field(max_length=4000)
    format: str = "json"
    maxwidth: int | None = Field(None, gt=0)
    maxheight: int | None = Field(None, gt=0)


def seconds_in(text: str) -> float:
    """Parse a start time such as 90, 1:30 or 1m30s.

    An invalid time gives 0 and no error, because a viewer cannot fix the embed's URL.
    """
    for form in _TIMES:
        if found := re.fullmatch(form, text.strip(), re.ASCII):
            hours, minutes, seconds = (float(part or 0) for part in found.groups())
            return 3600 * hours + 60 * minutes + seconds
    return 0


def _options(duration: float | None) -> dict[str, Any]:
    asked = request.args
    start, captions = seconds_in(asked.get("t", "")), asked.get("captions")
    # "no" does not turn captions off, because it is the language code for Norwegian.
    if captions is not None and captions.lower() in ("0", "false", "off"):
        captions = "off"
    elif captions is not None and captions.lower() in _YES:
        captions = "on"
    flags = {n: asked.get(n, "0").lower() not in _NO for n in ("autoplay", "muted", "loop")}
    return flags | {"start": start if start < (duration or start + 1) else 0, "captions": captions}


def _page(access: str, source: dict[str, object], duration: float | None = None) -> str:
    query = request.query_string.decode("ascii", "ignore")
    own_url = f"{base_url()}/embed/{access}{'?' if query else ''}{query}"
    return render_template(
        "embed.html",
        source=source,
        source_url=url_for("embed.source", access=access),
        oembed_url=f"{base_url()}/oembed",
        own_url=own_url,
        options=_options(duration),
    )


def page_with(fault: Fault) -> str:
    """Render the embedded player's page with an error in place of the video.

    The player shows a message for the error's code, and recovers if the error goes away.
    """
    return _page((request.view_args or {}).get("access", "none"), player.problem(fault.code))


def _streamable(access: str) -> tuple[Video, PlaybackToken]:
    """The video and the parsed token of an embed's URL, if that token permits streaming."""
    given = granted(access)
    given.require(Right.STREAMING)
    return find_video(given), given


@blueprint.get("/embed/<access>")
@public
def page(access: str) -> ResponseReturnValue:
    """Serve the embedded player's page.

    The media URLs in the page reuse the token `access` from the page's own URL. Newly signed tokens
    would expire later, and so let a viewer keep watching after their link has expired.
    """
    video, given = _streamable(access)
    g.embed_sites = video.embed_sites
    return _page(access, player.source(video, access, given.right), video.main_output.seconds)


@blueprint.get("/embed/<access>/source.json")
@public
def source(access: str) -> ResponseReturnValue:
    video, given = _streamable(access)
    return player.source(video, access, given.right)


@blueprint.get("/oembed")
@public
def oembed() -> ResponseReturnValue:
    query = OembedQuery.model_validate({name: text for name, text in request.args.items() if text})
    if query.format != "json":
        abort(501, "Only the format json is offered.")
    if not (found := re.search(r"/embed/([^/?#]+)(\?[^#]*)?(#.*)?$", query.url)):
        raise no_such_video()
    access, options = found[1], found[2] or ""
    try:
        video, given = _streamable(access)
    except Forbidden as refusal:  # oEmbed specifies 401 for a private resource.
        raise Unauthorized(refusal.code, refusal.message) from None
    shape = published.shape(video)
    width, height = embedding.size(shape, query.maxwidth, query.maxheight)
    fixed = (width, height) if query.maxwidth or query.maxheight else None
    answer = {
        "version": "1.0",
        "type": "video",
        "provider_name": "reelq",
        "width": width,
        "height": height,
        "html": embedding.code(f"{base_url()}/embed/{access}{options}", shape, fixed),
        "duration": video.main_output.seconds,
    }
    links = Links(video, base_url(), int(given.expires) if given.expires else None)
    return answer | _thumbnail(links, query)


def _thumbnail(links: Links, query: OembedQuery) -> dict[str, Any]:
    """oEmbed's fields for the video's poster, scaled down to the size that the query allows."""
    # oEmbed requires a thumbnail's size. A poster's label holds it, such as "1280x720".
    poster = published.first(links.video, "poster")
    if not (poster and poster.item.label):
        return {}
    width, height = map(int, poster.item.label.split("x"))
    url = links.play(poster.name, Right.IMAGES)
    if width > (query.maxwidth or math.inf) or height > (query.maxheight or math.inf):
        width, height = embedding.size((width, height), query.maxwidth, query.maxheight)
        url = f"{links.play('thumbnail.jpg', Right.IMAGES)}?width={width}&height={height}&fit=crop"
    return {"thumbnail_url": url, "thumbnail_width": width, "thumbnail_height": height}
