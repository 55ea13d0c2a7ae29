"""The HTML pages that list videos, show one video, and show the service's status.

They are rendered on the server. In the browser, `live.js` fetches them again to stay current.
"""

from contextlib import suppress
from typing import Any

from flask import Blueprint, render_template, request, url_for

from reelq.auth import links
from reelq.auth.links import Links, Right, steady_expiry
from reelq.base.errors import StorageError
from reelq.base.file_names import NOT_VIDEO
from reelq.base.urls import redacted
from reelq.durability import records, restore
from reelq.library import view
from reelq.packaging import caption_formats
from reelq.planning import catalog
from reelq.playback import views
from reelq.settings import settings
from reelq.state import usage
from reelq.state.queue import stats
from reelq.state.records import plans, videos
from reelq.state.search import listing
from reelq.storage import storage
from reelq.workflow.task import State
from reelq.workflow.video import Video
from webapp.api.videos import Filter, find_page
from webapp.api.webhooks import MessageView
from webapp.pages import chunk_map, wording
from webapp.playback import player
from webapp.playback.embed import seconds_in
from webapp.server import owners
from webapp.server.access import base_url

blueprint = Blueprint("pages", __name__)
CARDS = 24
# The value of the "Any failure" option in the video list's state menu. It is not a video state:
# choosing it sets the filter `has_failure` instead.
_ANY_FAILURE = "failing"
_LONGEST_TRAIL, _OFFERED_OWNERS = 100, 200
_FILTERS = Filter.model_fields.keys() - {"cursor", "limit"}


@blueprint.get("/")
@owners.for_owners
def home() -> str:
    asked = {name: value for name, value in request.args.items() if value}
    if asked.get("state") == _ANY_FAILURE:
        query = Filter.model_validate(asked | {"limit": CARDS, "state": None, "has_failure": True})
    else:
        query = Filter.model_validate(asked | {"limit": CARDS})
    page, filters = find_page(query), {name: asked[name] for name in asked if name in _FILTERS}
    # Cursors only page towards older videos. To link back to newer pages, each URL carries the
    # cursors of the pages before it, in `trail`.
    trail = asked.get("trail", "").split("-")[-_LONGEST_TRAIL:] if query.cursor else []

    def link(*cursors: str) -> str:
        *earlier, cursor = cursors
        place: dict[str, Any] = {
            **filters,
            "cursor": cursor or None,
            "trail": "-".join(earlier) or None,
        }
        return url_for("pages.home", **place)

    return render_template(
        "home.html",
        videos=page.videos,
        total=page.total,
        filters=filters,
        newest=link("") if len(trail) > 1 or any(trail) else None,
        newer=link(*trail) if query.cursor else None,
        older=link(*trail, query.cursor or "", page.next) if page.next else None,
        not_video=NOT_VIDEO.pattern,
        states={
            **{state.value: state.capitalize() for state in State},
            _ANY_FAILURE: "Any failure",
        },
        owners=[] if owners.of_token() else usage.owners(None, _OFFERED_OWNERS),
        profiles=_offered_profiles(),
        idle=stats.missing_processes(),
        base_url=base_url(),
    )


def _offered_profiles() -> dict[str, str]:
    """The description of each profile that the pages offer, by profile name."""
    known = settings().catalog
    profiles = (catalog.define({"extends": name}, known, "") for name in known)
    return {
        p.name: wording.of_profile(p) for p in profiles if settings().remote_url or not p.remote
    }


@blueprint.get("/videos/<video_id>")
def video(video_id: str) -> str:
    record = records.find(video_id)
    newest = {output.name: output for each in record.versions for output in record.outputs_of(each)}
    maps = {name: chunk_map.of(record, output) for name, output in newest.items()}
    profiles = {n: plans.profile(record.id, o) for n, o in newest.items() if not o.recipe.follows}
    chosen = (profiles[name] for name in record.latest.outputs if name in profiles)
    links_end = links.usual_expiry()
    return render_template(
        "video.html",
        video=view.live(record, Links(record, base_url(), links_end)),
        record=record,
        links_end=links_end,
        source=_source(record),
        start=seconds_in(request.args.get("t", "")),
        described={n: wording.of_profile(p, newest[n].renditions) for n, p in profiles.items()},
        losses={o.name: wording.loss_of(record, o) for o in record.live_outputs if o.is_good},
        own_options=sorted(
            {n for each in chosen for n in catalog.own_options(each, settings().catalog)}
        ),
        dismissable=view.CHECK_TRACKS,
        caption_formats=caption_formats.NAMES,
        profiles=_offered_profiles(),
        webhook_url=next((redacted(w.url) for w in record.webhooks if w.style == "standard"), ""),
        chunk_maps={profile: cells for profile, cells in maps.items() if cells},
        figures=_figures(record),
        events=videos.timeline(record),
        messages=list(map(MessageView.of, videos.messages(record))),
        idle=stats.missing_processes(),
    )


def _figures(video: Video) -> views.Figures | None:
    """The video's viewing statistics, or None if views are not counted or it cannot be played.

    A storage outage also gives None, so that the video's page still loads.
    """
    with suppress(StorageError):
        return views.figures(video) if settings().count_views and video.playable else None
    return None


@blueprint.get("/videos/<video_id>/source.json")
def player_source(video_id: str) -> dict[str, object]:
    return _source(records.find(video_id))


def _source(video: Video) -> dict[str, object]:
    access = Links(video, expires=steady_expiry()).token(Right.DOWNLOAD)
    return player.source(video, access, Right.DOWNLOAD, counts_views=False)


@blueprint.get("/status")
def service_status() -> str:
    restore.require_restored()
    failed = listing.with_failures()
    return render_template(
        "status.html",
        now=stats.status(),
        totals=stats.totals(),
        minutes=stats.encoded_by_minute(),
        free_bytes=storage().free_bytes(),
        failed=records.find_many(failed[:10]),
        failures=len(failed),
        not_moved=[
            view.show(each) for each in records.find_many(listing.with_failing_moves()[:10])
        ],
        retrying=[view.show(video) for video in records.find_many(listing.retrying(10))],
        idle=stats.missing_processes(),
    )
