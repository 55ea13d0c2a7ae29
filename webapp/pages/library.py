"""The pages. Each is whole as served; scripts keep it fresh by fetching it again."""

from typing import NamedTuple

from flask import Blueprint, Response, render_template, request

from reelq.auth.links import Links, Right, steady_expiry
from reelq.base.file_names import NOT_VIDEO
from reelq.base.urls import redacted
from reelq.durability import records
from reelq.library import posters, view
from reelq.planning import succession
from reelq.settings import settings
from reelq.state.queue import stats
from reelq.state.records import plans, videos
from reelq.state.search import listing
from reelq.storage import storage
from reelq.workflow import revising
from reelq.workflow.output import Output, State
from reelq.workflow.steps import Kind
from reelq.workflow.video import Video
from webapp.api.blueprint import shown
from webapp.api.videos import Filter, as_found, find_page, total_of
from webapp.api.webhooks import MessageView
from webapp.playback import player
from webapp.playback.embed import seconds_in
from webapp.server.access import base_url

blueprint = Blueprint("pages", __name__)
CARDS = 24


class Cell(NamedTuple):
    """A chunk on the chunk map, or a part that a viewer has split off, placed in percent."""

    start: float
    width: float
    state: str


@blueprint.get("/")
def home() -> str:
    asked = {name: value for name, value in request.args.items() if value}
    query = Filter.model_validate(asked | {"limit": CARDS})
    found, cursor = find_page(query)
    return render_template(
        "home.html",
        videos=[as_found(video, query) for video in found],
        previews={video.id for video in found if posters.exists(video)},
        next_cursor=cursor,
        total=total_of(query, found, cursor),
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
    record, present = records.with_profiles(video_id, revising.wanted_outputs)
    maps = {
        name: _chunk_map(record, record.in_work(name)) for name in record.outputs | record.remakes
    }
    return render_template(
        "video.html",
        video=shown(record),
        source=_source(record),
        start=seconds_in(request.args.get("t", "")),
        transcription=record.transcription and record.transcription.name,
        has_work=record.has_work,
        fixed_profiles=list(filter(record.is_fixed, record.outputs)),
        own_options=sorted(set(succession.own_options(present, settings().catalog))),
        has_source=bool(record.source.key),
        profiles=_profile_names(),
        webhook_url=next((redacted(w.url) for w in record.webhooks if w.style == "standard"), ""),
        awaits_download=record.awaits_download,
        can_complete=any(
            o.on_demand and o.state is State.FINISHED for o in record.outputs.values()
        ),
        chunk_maps={profile: cells for profile, cells in maps.items() if cells},
        events=videos.events(record),
        messages=list(map(MessageView.of, videos.messages(record))),
        idle=stats.missing_processes(),
    )


@blueprint.get("/videos/<video_id>/source.json")
def player_source(video_id: str) -> dict[str, object]:
    return _source(records.find(video_id))


def _source(video: Video) -> dict[str, object]:
    return player.source(
        video, Links(video, expires=steady_expiry()).token(Right.DOWNLOAD), Right.DOWNLOAD
    )


@blueprint.get("/videos/<video_id>/preview.jpg")
def preview(video_id: str) -> Response:
    picture = posters.jpeg(records.find(video_id))
    caching = {"Cache-Control": "private, max-age=60"}
    return Response(picture, headers=caching, mimetype="image/jpeg")


def _chunk_map(video: Video, output: Output) -> list[Cell]:
    if not output.outline or output.format == "gif":
        return []
    presentation = plans.presentation(video.id, output)
    plan = presentation.plan
    stretches = [(presentation.chunk_of(made), "done") for made in presentation.chunks]
    left = [(slot.step, "running" if slot.token else "waiting") for slot in video.slots_of(output)]
    left += [(run, "waiting") for run in (*output.wanted, *output.todo, *output.deferred)]
    for run, state in left:
        if run.kind is Kind.CHUNK:
            chunks = plan.chunks[run.index : run.index + run.count]
            stretches += [(chunk.part(run.first, run.end), state) for chunk in chunks]
    return sorted(
        Cell(100 * chunk.start / plan.frames, 100 * chunk.frames / plan.frames, state)
        for chunk, state in stretches
    )


@blueprint.get("/status")
def service_status() -> str:
    failed, _ = find_page(Filter(limit=10, state=State.FAILED))
    return render_template(
        "view.html",
        now=stats.status(),
        totals=stats.totals(),
        minutes=stats.encoded_by_minute(),
        free_bytes=storage().free_bytes(),
        failed=failed,
        retrying=[view.show(video) for video in records.find_many(listing.retrying(10))],
        idle=stats.missing_processes(),
    )
