"""Copy the outputs to each destination, or to its fallback."""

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
from reelq.service import export
from reelq.workflow import lifecycle
from reelq.workflow.result import StepResult
from reelq.workflow.video import Destination

NOTE_EVERY = 2  # Seconds of sending that a killed worker may cost.


@step
def run(job: Attempt) -> StepResult:
    name = job.step.profile
    for number, place in enumerate(job.video.destinations):
        if number not in job.video.workflow(name).delivered:
            reached, warnings = _deliver(job, place)
            job.note(
                partial(
                    lifecycle.delivered, name=name, number=number, place=reached, warnings=warnings
                )
            )
    return StepResult()


def _deliver(job: Attempt, place: Destination) -> tuple[Destination, list[str]]:
    choices: dict[Literal["primary", "secondary"], str] = {"primary": place.url}
    if place.secondary_url:
        choices["secondary"] = place.secondary_url
    problems: list[str] = []
    for which, url in choices.items():
        try:
            count = _send(job, place, url)
        except (Fault, StorageError) as error:
            if isinstance(error, NotFound):  # It is the video that has gone.
                raise
            reason = error.message if isinstance(error, Fault) else f"{error.strerror}."
            problems.append(f"The destination {urls.redacted(url)} failed: {reason}")
        else:
            warnings = [f"{problem} The secondary one was used." for problem in problems]
            return place.but(delivered_to=which if count else None), warnings
    raise Outage("delivery_failed", " ".join(problems))


def _send(job: Attempt, place: Destination, url: str) -> int:
    """Gives the number of files. It goes on from an earlier attempt with the very same ones."""
    is_folder = place.part in ("all", "still")
    folder, name = (url, "") if is_folder else urls.folder_and_name(url)
    files = export.files_for(job.video, place, name)
    shipment = hashlib.sha256(repr((url, files)).encode()).hexdigest()[:16]
    count = noted = job.video.workflow(job.step.profile).sent.get(shipment, 0)
    parcels = [
        Parcel(url if f.name == name else urls.under(folder, f.name), f.content, f.size, f.rank)
        for f in files[count:]
    ]

    def note() -> None:
        job.note(partial(lifecycle.sent, name=job.step.profile, shipment=shipment, count=count))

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
    return count
