"""Ask the remote encoder once how its job is doing; when it is finished, bring the MP4 back."""

from typing import Any

from jobs.pictures import poster
from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from jobs.submit import local_fallback, secondary_url, wait_for_a_read
from reelq.base import urls
from reelq.base.errors import BadInput, Crash, Fault, Later, RemoteOutage
from reelq.ingest import intake
from reelq.media.encode import stills
from reelq.media.probe import source_facts, survey
from reelq.outbound.download import download
from reelq.planning import timing
from reelq.settings import settings
from reelq.workflow.output import Check, Rendition
from reelq.workflow.result import StepResult
from reelq.zencoder import client

MP4 = "video.mp4"


@step
def run(job: Attempt) -> StepResult:
    asked = job.output.remote_job
    assert asked
    assert asked.id
    if fallback := local_fallback(job):
        return fallback
    wait_for_a_read()
    details = client.details(asked.id)
    if details is None:  # The remote has lost the job.
        return StepResult(start_over="remote")
    output: dict[str, Any] = next(iter(details.get("output_media_files", [])), {})
    if "failed" in (details["state"], output.get("state")) or details["state"] == "cancelled":
        raise BadInput(
            "remote_failed", f"The remote job {details['state']}: {_reason(details, output)}"
        )
    if details["state"] != "finished":
        raise Later(settings().remote_poll_seconds)
    # The remote gives an HTTP URL for a file in a bucket, which works only if that is public.
    ours = secondary_url(job) if output.get("backup_server_used") else None
    _bring_back(job, ours if ours and ours.startswith("s3:") else output["url"])
    checks, renditions, seconds = _check(job)
    files = [job.file(MP4, "media")]
    if renditions:
        files.append(poster(job, stills.snapshot(job.out / MP4, seconds / 4, job.scratch)))
    return StepResult(
        remote_job=asked.but(done=True),
        files=files,
        checks=checks,
        renditions=renditions,
        seconds=seconds,
    )


def _reason(details: dict[str, Any], output: dict[str, Any]) -> str:
    source = details.get("input_media_file") or {}
    return str(source.get("error_message") or output.get("error_message") or "no reason given")[
        :500
    ]


def _bring_back(job: Attempt, url: str) -> None:
    buckets = f"{settings().allow_buckets},{settings().remote_secondary_url or ''}"
    url = urls.check(url, "The remote's output", buckets)
    try:
        with download(url, trusting=client.host()) as mp4, (job.out / MP4).open("wb") as file:
            intake.require_room(mp4.size or 0)
            for data in mp4.content:  # Its size may not have been stated.
                file.write(data)
                intake.require_size(file.tell())
                intake.require_room(0)
    except Fault as fault:
        raise RemoteOutage(fault.code, f"Fetching the remote's output: {fault.message}") from None


def _check(job: Attempt) -> tuple[list[Check], list[Rendition], float]:
    location, wanted, name = str(job.out / MP4), job.source.facts, job.step.profile
    try:
        got = source_facts.interpret(survey.take(location), job.scratch)
    except BadInput:
        raise Crash("check_failed", "The remote's output is not a video.") from None
    seconds = wanted["duration_in_ms"] / 1000
    has_picture, has_sound = bool(wanted["video_codec"]), bool(wanted["audio_codec"])
    results = {
        "file": (not got.damaged, "it reads to its end"),
        "length": (
            abs(got.seconds - seconds) < 0.5 + seconds / 500,
            f"{got.seconds:.2f} s for {seconds:.2f} s",
        ),
        "picture": (bool(got.picture) == has_picture, "present if the source has it"),
        "sound": (bool(got.sounds) == has_sound, "present if the source has it"),
    }
    for check, (ok, detail) in results.items():
        if not ok:
            raise Crash("check_failed", f"The remote's output failed its {check} check: {detail}.")
    checks = [
        Check(profile=name, name=c, ok=ok, detail=detail) for c, (ok, detail) in results.items()
    ]
    if not (got.picture and got.frames):
        return checks, [], got.seconds
    rendition = Rendition(
        profile=name,
        width=got.picture.width,
        height=got.picture.height,
        fps=round(float(timing.natural_rate(got.frames)), 3),
        codec=got.picture.codec,
        copied=False,
    )
    return checks, [rendition], got.seconds
