"""Copy the outputs to each destination, or to its fallback."""

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import Fault, Outage
from reelq.base.urls import redacted
from reelq.outbound.upload import folder_of, under, upload
from reelq.service import export
from reelq.state import videos
from reelq.workflow.result import StepResult
from reelq.workflow.video import Destination, Video


@step
def run(job: Attempt) -> StepResult:
    files = export.files(videos.snapshot(job.video.id))
    for number, place in enumerate(job.video.destinations):
        if not place.delivered_to:
            places = list(job.video.destinations)
            places[number], warnings = _deliver(job.video, place, files)
            job.note(destinations=tuple(places), warnings=(*job.video.warnings, *warnings))
    return StepResult()


def _deliver(
    video: Video, place: Destination, files: list[export.File]
) -> tuple[Destination, list[str]]:
    problems: list[str] = []
    for which, url in {"primary": place.url, "secondary": place.secondary_url}.items():
        if url:
            try:
                for file in files:
                    if target := _target(video, place, url, file):
                        upload(target, file.content(), file.size())
                return place.but(delivered_to=which), [
                    f"{p} The secondary one was used." for p in problems
                ]
            except (Fault, OSError) as error:
                reason = error.message if isinstance(error, Fault) else f"{error.strerror}."
                problems.append(f"The destination {redacted(url)} failed: {reason}")
    raise Outage("delivery_failed", " ".join(problems))


def _target(video: Video, place: Destination, url: str, file: export.File) -> str | None:
    if place.part == "all":
        return under(url, file.name)
    if (file.profile, file.role) != (place.profile, place.part):
        return None
    if place.part == "still":
        return under(url, file.key.rpartition("/")[2])
    is_named = place.part != "hls" or file.name == video.public_name(place.profile, "master.m3u8")
    return url if is_named else under(folder_of(url), file.name)
