"""The pages. Each is whole as served; scripts keep it fresh by fetching it again."""

from typing import NamedTuple

from flask import Blueprint, render_template, request

from reelq.packaging.step_media import StepMedia
from reelq.planning.plan import WholePlan
from reelq.service import status
from reelq.settings import settings
from reelq.state import listing, outbox, stats, videos
from reelq.storage import storage
from reelq.workflow.steps import Kind, step_name
from reelq.workflow.video import State, Video
from webapp.access import base_url
from webapp.api.deliveries import DeliveryView
from webapp.api.videos import Filter

blueprint = Blueprint("pages", __name__)
CARDS = 24


class Cell(NamedTuple):
    """One chunk on the chunk map, placed in percent."""

    start: float
    width: float
    state: str


@blueprint.get("/")
def home() -> str:
    asked = {name: value for name, value in request.args.items() if value}
    query = Filter.model_validate(asked | {"limit": CARDS})
    found, cursor = listing.page(**dict(query))
    return render_template(
        "home.html",
        videos=[status.live(video, base_url()) for video in found],
        next_cursor=cursor,
        query=query,
        states=list(State),
        profiles=[
            name
            for name, options in settings().catalog.items()
            if settings().remote_url or not options.get("remote")
        ],
        idle=stats.missing_processes(),
        base_url=base_url(),
    )


@blueprint.get("/videos/<video_id>")
def video(video_id: str) -> str:
    snapshot = videos.snapshot(video_id)
    record = snapshot.video
    maps = {
        plan.profile.name: _chunk_map(record, plan, snapshot.pieces(plan.profile.name))
        for plan in snapshot.plans()
    }
    return render_template(
        "video.html",
        video=status.live(record, base_url()),
        chunk_maps={profile: cells for profile, cells in maps.items() if cells},
        events=videos.events(video_id),
        deliveries=list(map(DeliveryView.of, outbox.log_of(video_id))),
        idle=stats.missing_processes(),
    )


def _chunk_map(video: Video, plan: WholePlan, pieces: dict[str, StepMedia]) -> list[Cell]:
    cells = []
    for index, chunk in enumerate(plan.chunks if plan.profile.format != "gif" else ()):
        name = step_name(plan.profile.name, Kind.CHUNK, index)
        slot, piece = video.slots.get(name), pieces.get(name)
        state = "done" if piece and piece.plan == plan.id else "waiting"
        if slot and slot.token:
            state = "running"
        cells.append(Cell(100 * chunk.start / plan.frames, 100 * chunk.frames / plan.frames, state))
    return cells


@blueprint.get("/status")
def service_status() -> str:
    failed, _ = listing.page(limit=10, state=State.FAILED)
    return render_template(
        "status.html",
        now=stats.status(),
        totals=stats.totals(),
        minutes=stats.encoded_by_minute(),
        free_bytes=storage().free_bytes(),
        failed=failed,
        idle=stats.missing_processes(),
    )
