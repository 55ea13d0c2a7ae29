"""Copy the outputs to each destination, or to its fallback."""

from functools import partial
from typing import Literal

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import Fault, Outage, StorageError
from reelq.base.urls import redacted
from reelq.outbound.upload import folder_of, under, upload
from reelq.service import export
from reelq.workflow import lifecycle
from reelq.workflow.result import StepResult
from reelq.workflow.video import Destination, Video


@step
def run(job: Attempt) -> StepResult:
    files, name = export.files(job.video), job.step.profile
    for number, place in enumerate(job.video.destinations):
        if number not in job.video.workflow(name).delivered:
            reached, warnings = _deliver(job.video, place, files)
            job.note(
                partial(
                    lifecycle.delivered, name=name, number=number, place=reached, warnings=warnings
                )
            )
    return StepResult()


def _deliver(
    video: Video, place: Destination, files: list[export.Exported]
) -> tuple[Destination, list[str]]:
    urls: dict[Literal["primary", "secondary"], str] = {"primary": place.url}
    if place.secondary_url:
        urls["secondary"] = place.secondary_url
    problems: list[str] = []
    for which, url in urls.items():
        try:
            for file in files:
                if target := _target(video, place, url, file):
                    upload(target, file.content(), file.size())
        except (Fault, StorageError) as error:
            reason = error.message if isinstance(error, Fault) else f"{error.strerror}."
            problems.append(f"The destination {redacted(url)} failed: {reason}")
        else:
            warnings = [f"{problem} The secondary one was used." for problem in problems]
            return place.but(delivered_to=which), warnings
    raise Outage("delivery_failed", " ".join(problems))


def _target(video: Video, place: Destination, url: str, file: export.Exported) -> str | None:
    if place.part == "all":
        return under(url, file.name)
    if (file.profile, file.role) != (place.profile, place.part):
        return None
    if place.part == "still":
        return under(url, file.key.rpartition("/")[2])
    is_named = place.part != "hls" or file.name == video.public_name(place.profile, "master.m3u8")
    return url if is_named else under(folder_of(url), file.name)
