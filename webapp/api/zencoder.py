"""The Zencoder-compatible API, under /api/v2/."""

import itertools
from collections.abc import Callable
from typing import Any

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from reelq.base.bounded_json import require_few_values
from reelq.base.errors import Conflict, NotFound
from reelq.durability import restore
from reelq.library import actions, view
from reelq.workflow.task import State
from reelq.zencoder import jobs, views
from reelq.zencoder.jobs import IDS_PER_JOB, Job
from reelq.zencoder.schema import JobRequest
from reelq.zencoder.translate import translate
from reelq.zencoder.views import Json
from webapp.server import owners
from webapp.server.access import base_url, for_uploaders

blueprint = Blueprint("zencoder", __name__, url_prefix="/api/v2")
# Zencoder's numeric job ids are looked up and allocated in a Redis index. If Redis has lost data,
# no request may use that index until it has been rebuilt from storage.
blueprint.before_request(restore.require_restored)
PER_PAGE = 50


def _route(line: str) -> Callable[[Any], Any]:
    """Register a view for a line such as "GET /jobs", with and without the suffix .json."""
    method, path = line.split()
    return lambda view: blueprint.route(path, methods=[method])(
        blueprint.route(f"{path}.json", methods=[method])(view)
    )


def _output(number: int) -> tuple[Job, int]:
    job, index = jobs.find(number - number % IDS_PER_JOB), number % IDS_PER_JOB - 1
    if not 0 <= index < len(job.asked.outputs):
        raise NotFound("not_found", "There is no such output.")
    return job, index


@_route("POST /jobs")
@for_uploaders
@owners.for_owners
def create_job() -> ResponseReturnValue:
    asked = JobRequest.model_validate_json(require_few_values(request.get_data()))
    job, profiles = translate(asked, base_url(), owners.of_token())
    if not asked.mock:
        job = jobs.create(job, profiles)
    outputs = [
        {"id": None if asked.mock else output["id"], "label": output["label"], "url": output["url"]}
        for output in views.details(job)["output_media_files"]
    ]
    return {"id": jobs.number_of(job.video), "test": asked.test, "outputs": outputs}, 201


@_route("GET /jobs")
@owners.for_owners
def list_jobs() -> list[Json]:
    size = min(max(request.args.get("per_page", PER_PAGE, int), 1), PER_PAGE)
    skipped = (min(max(request.args.get("page", 1, int), 1), 10**9) - 1) * size
    owner = owners.of_token()
    if wanted := request.args.get("state"):
        fitting = (video for video in jobs.newest_first(owner) if views.state(video) == wanted)
        found = itertools.islice(fitting, skipped, skipped + size)
    else:
        found = itertools.islice(jobs.newest_first(owner, skipped), size)
    return [{"job": views.details(jobs.of(video))} for video in found]


@_route("GET /jobs/<int:number>")
def job_details(number: int) -> Json:
    return {"job": views.details(jobs.find(number))}


@_route("GET /jobs/<int:number>/progress")
def job_progress(number: int) -> Json:
    video, asked = jobs.find(number)
    outputs = [number + 1 + index for index in range(len(asked.outputs))]
    return {
        "state": views.state(video),
        "progress": 100 * view.live(video).progress,
        "input": {"id": number, **input_progress(number)},
        "outputs": [{"id": output, **output_progress(output)} for output in outputs],
    }


@_route("PUT /jobs/<int:number>/cancel")
def cancel_job(number: int) -> ResponseReturnValue:
    actions.cancel(jobs.find(number).video.id)
    return "", 204


@_route("PUT /jobs/<int:number>/resubmit")
def resubmit_job(number: int) -> ResponseReturnValue:
    video = jobs.find(number).video
    if video.state is State.FINISHED:
        raise Conflict("wrong_state", "A finished job cannot be resubmitted.")
    if video.state.settled:
        actions.retry(video.id)
    return "", 204


@_route("GET /inputs/<int:number>")
def input_details(number: int) -> Json:
    return views.input_file(jobs.find(number))


@_route("GET /inputs/<int:number>/progress")
def input_progress(number: int) -> Json:
    job = jobs.find(number)
    state = views.input_file(job)["state"]
    event = {"current_event": "Inspecting" if job.video.source.key else "Downloading"}
    return {"state": state, **(event if state == "processing" else {})}


@_route("GET /outputs/<int:number>")
def output_details(number: int) -> Json:
    return views.output_file(*_output(number))


@_route("GET /outputs/<int:number>/progress")
def output_progress(number: int) -> Json:
    job, index = _output(number)
    video = job.video
    state, percent = views.output_file(job, index)["state"], 100 * view.live(video).progress
    is_made = all(output.checked for output in video.live_outputs if video.is_awaited(output))
    event = {
        "current_event": "Uploading" if is_made else "Transcoding",
        "current_event_progress": percent,
    }
    return {"state": state, "progress": percent, **(event if state == "processing" else {})}
