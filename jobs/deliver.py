"""The step that uploads the outputs to each destination URL, or to its fallback if that fails."""

import hashlib
import time
from contextlib import closing
from functools import partial
from typing import Literal

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base import s3_headers, urls
from reelq.base.errors import Fault, NotFound, Outage, StorageError
from reelq.outbound.upload import Parcel, upload_all
from reelq.playback import export
from reelq.workflow import attempts
from reelq.workflow.attempts import StepResult
from reelq.workflow.video import Destination, Video

# How often, in seconds, the count of uploaded files is saved in the video's record. If the worker
# is killed, the retry repeats about this many seconds of uploading.
NOTE_EVERY = 2


@step
def run(job: Attempt) -> StepResult:
    own = job.step.workflow
    for number, place in enumerate(job.video.destinations):
        if number not in job.video.workflow(own).delivered:
            reached, warnings = _deliver(job, place, _already_at(job.video, number))
            job.note(
                partial(
                    attempts.delivered,
                    workflow_id=own,
                    number=number,
                    place=reached,
                    warnings=warnings,
                )
            )
    return StepResult()


def _already_at(video: Video, number: int) -> set[str]:
    """The ids of the outputs already uploaded to the video's destination at index `number`."""
    return {
        output.id
        for output in video.live_outputs
        if number in (video.delivery if video.is_decisive(output) else output).delivered
    }


def _deliver(job: Attempt, place: Destination, there: set[str]) -> tuple[Destination, list[str]]:
    choices: dict[Literal["primary", "secondary"], str] = {"primary": place.url}
    if place.secondary_url:
        choices["secondary"] = place.secondary_url
    problems: list[str] = []
    for which, url in choices.items():
        try:
            has_files = _send(job, place, url, there if which == place.delivered_to else set())
        except (Fault, StorageError) as error:
            if isinstance(error, NotFound):  # The video was deleted; the destination is fine.
                raise
            reason = error.message if isinstance(error, Fault) else f"{error.strerror}."
            problems.append(f"The destination {urls.redacted(url)} failed: {reason}")
        else:
            warnings = [f"{problem} The secondary one was used." for problem in problems]
            return place.but(delivered_to=which if has_files else None), warnings
    raise Outage("delivery_failed", " ".join(problems))


def _send(job: Attempt, place: Destination, url: str, there: set[str]) -> bool:
    """Upload the files that the destination `place` should receive to `url`.

    `there` holds the ids of outputs whose segments and downloads are already at `url`, and are
    skipped. The upload resumes where an earlier attempt stopped, if that attempt had the same URL
    and files. Returns False if the video has no files for this destination, so that the caller does
    not record it as delivered to.
    """
    is_folder = place.part in ("all", "still")
    folder, name = (url, "") if is_folder else urls.folder_and_name(url)
    every = export.files_for(job.video, place, name)
    files = [file for file in every if file.bulk_of not in there]
    shipment = hashlib.sha256(repr((url, files)).encode()).hexdigest()[:16]
    count = noted = job.video.workflow(job.step.workflow).sent.get(shipment, 0)
    parcels = [
        Parcel(url if f.name == name else urls.under(folder, f.name), f.content, f.size, f.rank)
        for f in files[count:]
    ]

    def note() -> None:
        job.note(
            partial(attempts.sent, workflow_id=job.step.workflow, shipment=shipment, count=count)
        )

    headers = s3_headers.without_grants(place.headers) if job.video.private else place.headers
    noted_at = time.monotonic()
    try:
        with closing(upload_all(parcels, headers)) as arrivals:
            for _ in arrivals:
                count += 1
                if time.monotonic() - noted_at > NOTE_EVERY:
                    note()
                    noted, noted_at = count, time.monotonic()
    except (Fault, StorageError):
        if count > noted:
            note()
        raise
    return bool(every)
