"""The pages. Each is whole as served; scripts keep it fresh by fetching it again."""

import itertools
from contextlib import suppress
from typing import NamedTuple

from flask import Blueprint, render_template, request

from reelq.auth.links import Links, Right, steady_expiry
from reelq.base.errors import StorageError
from reelq.base.file_names import NOT_VIDEO
from reelq.base.urls import redacted
from reelq.durability import records, restore
from reelq.library import view
from reelq.planning import catalog
from reelq.playback import views
from reelq.settings import settings
from reelq.state.queue import stats
from reelq.state.records import plans, videos
from reelq.state.search import listing
from reelq.storage import storage
from reelq.workflow import pipelines
from reelq.workflow.output import Output
from reelq.workflow.task import Kind, State
from reelq.workflow.video import Video
from webapp.api.blueprint import shown
from webapp.api.videos import Filter, find_page
from webapp.api.webhooks import MessageView
from webapp.playback import player
from webapp.playback.embed import seconds_in
from webapp.server.access import base_url
from webapp.server.owners import for_owners

blueprint = Blueprint("pages", __name__)
CARDS = 24
_FILTERS = Filter.model_fields.keys() - {"cursor", "limit"}
MOST_CELLS = 80  # With more chunks than this, the map joins neighbours that are in one state.


class Cell(NamedTuple):
    """A chunk on the chunk map, placed in percent."""

    start: float
    width: float
    state: str


@blueprint.get("/")
@for_owners
def home() -> str:
    asked = {name: value for name, value in request.args.items() if value}
    query = Filter.model_validate(asked | {"limit": CARDS})
    page = find_page(query)
    return render_template(
        "home.html",
        videos=page.videos,
        next_cursor=page.next,
        total=page.total,
        filters={name: value for name, value in asked.items() if name in _FILTERS},
        not_video=NOT_VIDEO.pattern,
        query=query,
        states=list(State),
        profiles=_profile_names(),
        idle=stats.missing_processes(),
        base_url=base_url(),
    )


def _profile_names() -> list[str]:
    named = settings().catalog.items()
    return [name for name, options in named if settings().remote_url or not options.get("remote")]


@blueprint.get("/videos/<video_id>")
def video(video_id: str) -> str:
    record = records.find(video_id)
    newest = {output.name: output for each in record.versions for output in record.outputs_of(each)}
    maps = {name: _chunk_map(record, output) for name, output in newest.items()}
    chosen = (output for output in record.outputs_of(record.latest) if not output.recipe.follows)
    profiles = (plans.profile(record.id, output) for output in chosen)
    return render_template(
        "video.html",
        video=shown(record),
        source=_source(record),
        start=seconds_in(request.args.get("t", "")),
        transcription=record.transcription and record.transcription.name,
        has_work=record.has_work,
        fixed_profiles=record.job.profiles if record.job else (),
        own_options=sorted(
            {n for each in profiles for n in catalog.own_options(each, settings().catalog)}
        ),
        dismissable=view.CHECK_TRACKS,
        has_own_poster=any(track.role == "poster" for track in record.tracks),
        has_source=bool(record.source.key),
        profiles=_profile_names(),
        webhook_url=next((redacted(w.url) for w in record.webhooks if w.style == "standard"), ""),
        awaits_download=record.awaits_download,
        can_complete=any(o.recipe.on_demand and o.checked for o in record.live_outputs),
        chunk_maps={profile: cells for profile, cells in maps.items() if cells},
        figures=_figures(record),
        events=videos.timeline(record),
        messages=list(map(MessageView.of, videos.messages(record))),
        idle=stats.missing_processes(),
    )


def _figures(video: Video) -> views.Figures | None:
    """The page must still tell of a video while storage is away."""
    with suppress(StorageError):
        return views.figures(video) if settings().count_views and video.playable else None
    return None


@blueprint.get("/videos/<video_id>/source.json")
def player_source(video_id: str) -> dict[str, object]:
    return _source(records.find(video_id))


def _source(video: Video) -> dict[str, object]:
    access = Links(video, expires=steady_expiry()).token(Right.DOWNLOAD)
    return player.source(video, access, Right.DOWNLOAD, counts_views=False)


def _chunk_map(video: Video, output: Output) -> list[Cell]:
    if not output.outline or output.recipe.format == "gif":
        return []
    presentation = plans.presentation(video.id, output)
    plan = presentation.plan
    stretches = [(presentation.chunk_of(made), "done") for made in presentation.chunks]
    left = [(slot.step, "running" if slot.token else "waiting") for slot in video.slots_of(output)]
    left += [
        (run, "waiting")
        for run in (
            *output.todo,
            *(pipelines.after_the_opening(output, video.source) if output.is_on_demand else ()),
        )
    ]
    for run, state in left:
        if run.kind is Kind.CHUNK:
            chunks = plan.chunks[run.index : run.index + run.count]
            stretches += [(chunk.part(run.first, run.end), state) for chunk in chunks]
    cells = sorted(
        Cell(100 * chunk.start / plan.frames, 100 * chunk.frames / plan.frames, state)
        for chunk, state in stretches
    )
    if len(cells) <= MOST_CELLS:
        return cells
    runs = (list(run) for _, run in itertools.groupby(cells, lambda cell: cell.state))
    return [run[0]._replace(width=sum(cell.width for cell in run)) for run in runs]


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
