"""The routes under /api/v2/."""

import itertools
from collections.abc import Callable
from typing import Any

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from reelq.base.bounded_json import require_few_values
from reelq.base.errors import Conflict, NotFound
from reelq.service import actions, intake, status
from reelq.state import listing, videos
from reelq.workflow.video import State, Video
from reelq.zencoder import views as zencoder_view
from reelq.zencoder.schema import JobRequest
from reelq.zencoder.translate import translate
from reelq.zencoder.views import IDS_PER_JOB, Json
from webapp.access import base_url

blueprint = Blueprint("zencoder", __name__, url_prefix="/api/v2")
PER_PAGE = 50


def _route(line: str) -> Callable[[Any], Any]:
    """Each path may also end in .json."""
    method, path = line.split()
    return lambda view: blueprint.route(path, methods=[method])(
        blueprint.route(f"{path}.json", methods=[method])(view)
    )


def _job(number: int) -> Video:
    return videos.load(listing.id_for_number(number))


def _output(number: int) -> tuple[Video, int]:
    video, index = _job(number - number % IDS_PER_JOB), number % IDS_PER_JOB - 1
    if not 0 <= index < len(video.zencoder["outputs"]):
        raise NotFound("not_found", "There is no such output.")
    return video, index


@_route("POST /jobs")
def create_job() -> ResponseReturnValue:
    job = JobRequest.model_validate_json(require_few_values(request.get_data()))
    video, profiles = translate(job, base_url())
    video = intake.accept(video.but(number=listing.next_number(IDS_PER_JOB)), profiles)
    outputs = zencoder_view.job(video)["output_media_files"]
    return {
        "id": video.number,
        "outputs": [{k: o[k] for k in ("id", "label", "url")} for o in outputs],
    }, 201


@_route("GET /jobs")
def list_jobs() -> list[Json]:
    size = min(max(request.args.get("per_page", PER_PAGE, int), 1), PER_PAGE)
    skipped = (min(max(request.args.get("page", 1, int), 1), 10**9) - 1) * size
    if wanted := request.args.get("state"):
        fitting = (video for video in listing.numbered() if zencoder_view.state(video) == wanted)
        jobs = itertools.islice(fitting, skipped, skipped + size)
    else:
        jobs = itertools.islice(listing.numbered(skipped), size)
    return [{"job": zencoder_view.job(video)} for video in jobs]


@_route("GET /jobs/<int:number>")
def job_details(number: int) -> Json:
    return {"job": zencoder_view.job(_job(number))}


@_route("GET /jobs/<int:number>/progress")
def job_progress(number: int) -> Json:
    video = _job(number)
    outputs = [number + 1 + index for index in range(len(video.zencoder["outputs"]))]
    return {
        "state": zencoder_view.state(video),
        "progress": 100 * status.live(video).progress,
        "input": {"id": number, **input_progress(number)},
        "outputs": [{"id": output, **output_progress(output)} for output in outputs],
    }


@_route("PUT /jobs/<int:number>/cancel")
def cancel_job(number: int) -> ResponseReturnValue:
    actions.cancel(_job(number).id)
    return "", 204


@_route("PUT /jobs/<int:number>/resubmit")
def resubmit_job(number: int) -> ResponseReturnValue:
    video = _job(number)
    if video.state is State.FINISHED:
        raise Conflict("wrong_state", "A finished job cannot be resubmitted.")
    if video.state.settled:
        actions.retry(video.id)
    return "", 204


@_route("GET /inputs/<int:number>")
def input_details(number: int) -> Json:
    return zencoder_view.input_file(_job(number))


@_route("GET /inputs/<int:number>/progress")
def input_progress(number: int) -> Json:
    video = _job(number)
    state = zencoder_view.input_file(video)["state"]
    event = {"current_event": "Inspecting" if video.source else "Downloading"}
    return {"state": state, **(event if state == "processing" else {})}


@_route("GET /outputs/<int:number>")
def output_details(number: int) -> Json:
    return zencoder_view.output_file(*_output(number))


@_route("GET /outputs/<int:number>/progress")
def output_progress(number: int) -> Json:
    video, _ = _output(number)
    state, percent = zencoder_view.state(video, "queued"), 100 * status.live(video).progress
    event = {
        "current_event": "Uploading" if video.checked else "Transcoding",
        "current_event_progress": percent,
    }
    return {"state": state, "progress": percent, **(event if state == "processing" else {})}
