"""The steps that have an external, Zencoder-compatible service encode an output.

`submit` creates the remote job, unless an earlier attempt already has. Each run of `collect` polls
that job once, and downloads the MP4 if the job has finished.
"""

import random
from typing import Any

from jobs.pictures import poster
from jobs.runtime.attempt import Attempt
from jobs.runtime.examination import examine
from jobs.runtime.runner import step
from reelq.auth.links import Links
from reelq.base import urls
from reelq.base.errors import BadInput, Crash, Fault, Later, RemoteOutage, Stale
from reelq.base.urls import under
from reelq.durability import records
from reelq.ingest import intake
from reelq.media.encode import stills
from reelq.media.probe import source_facts, survey
from reelq.outbound.download import download
from reelq.planning import timing
from reelq.planning.profile import Profile
from reelq.settings import settings
from reelq.state import timers
from reelq.state.connection import clock
from reelq.state.records import videos
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import Check, RemoteJob, Rendition
from reelq.zencoder import client


@step
def submit(job: Attempt) -> StepResult:
    if fallback := _local_fallback(job):
        return fallback
    if "format" not in job.source.facts:
        facts = job.source.facts | examine(job)[1].facts
        job.note_source(lambda source: source.but(facts=facts))
    # An earlier attempt may have created the remote job before it failed, so look for the job.
    if asked := job.output.remote_job:
        _wait_for_a_read()
        found = client.find(asked)
    else:
        pass_through = f"reelq:{job.video.id}:{job.slot.folder}"
        asked, found = RemoteJob(pass_through=pass_through, asked_at=clock()), None
    if not found:
        _record(job, asked)
        found = client.create(_request(job, job.profile, asked))
    return StepResult(remote_job=asked.but(id=found))


def _record(job: Attempt, asked: RemoteJob) -> None:
    """Record in Redis and file storage that a job is about to be created at the remote encoder.

    After a crash, the record lets that job be found again, instead of running on unnoticed.
    """
    output_id = job.output.id
    job.note(lambda video: video.with_workflow(video.outputs[output_id].but(remote_job=asked)))
    records.save(job.video.id)
    if videos.load(job.video.id).slots.get(job.step.name) != job.slot:
        # Redis was out of date, so `records.save` restored the video's record from a newer backup
        # in file storage. In the restored record, this attempt no longer runs the step.
        raise Stale


def _request(job: Attempt, profile: Profile, asked: RemoteJob) -> dict[str, Any]:
    output: dict[str, Any] = {"label": "mp4", "format": "mp4", "quality": profile.quality}
    options = {"width": profile.max_width, "height": profile.max_height}
    clip = {"start_clip": profile.clip_start, "clip_length": profile.clip_seconds}
    output |= {name: value for name, value in (options | clip).items() if value}
    if secondary := _secondary_url(job):
        output["secondary_url"] = secondary
    source = Links(job.video).source(job.source)
    return {"input": source, "pass_through": asked.pass_through, "outputs": [output]}


def _secondary_url(job: Attempt) -> str | None:
    folder = settings().remote_secondary_url
    return folder and under(folder, f"{job.video.id}-{job.output.name}.mp4")


def _wait_for_a_read() -> None:
    """Get permission for one read from the remote encoder's rate-limited API.

    All workers share the limit. If it is too soon after the last read, raise `Later`, which
    requeues the step with a delay instead of blocking the worker.
    """
    if not timers.my_turn("remote-read", 60 / settings().remote_reads_per_minute):
        raise Later(settings().remote_poll_seconds * random.uniform(0.2, 1))


def _local_fallback(job: Attempt) -> StepResult | None:
    if job.source.parent and job.source.parent.zero is not None:
        # This video was clipped from another, and its source file is only an excerpt. Its trim
        # times count from the start of the full video, so the remote encoder would cut the wrong
        # part.
        return StepResult(warnings=["A clip is always encoded here."], start_over="encode")
    waited = clock() - (job.output.started_at or clock())
    if job.profile.local_after is None or waited < job.profile.local_after:
        return None
    warning = "The remote encoder took too long, so the video was encoded here."
    return StepResult(warnings=[warning], start_over="encode")


MP4 = "video.mp4"


@step
def collect(job: Attempt) -> StepResult:
    asked = job.output.remote_job
    assert asked
    assert asked.id
    if fallback := _local_fallback(job):
        return fallback
    _wait_for_a_read()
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
    # If the remote encoder wrote the file to our fallback S3 bucket, read it by our s3: URL. The
    # HTTP URL that the remote reports works only if the bucket is public.
    ours = _secondary_url(job) if output.get("backup_server_used") else None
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
            for data in mp4.content:  # The size may be unknown, so check limits as data arrives.
                file.write(data)
                intake.require_size(file.tell())
                intake.require_room(0)
    except Fault as fault:
        raise RemoteOutage(fault.code, f"Fetching the remote's output: {fault.message}") from None


def _presence(*, in_output: bool, in_source: bool) -> tuple[bool, str]:
    said = {True: "one", False: "none"}
    return in_output == in_source, f"the source has {said[in_source]}, the output {said[in_output]}"


def _check(job: Attempt) -> tuple[list[Check], list[Rendition], float]:
    location, wanted, name = str(job.out / MP4), job.source.facts, job.output.name
    try:
        got = source_facts.interpret(survey.take(location), job.scratch)
    except BadInput:
        raise Crash("check_failed", "The remote's output is not a video.") from None
    seconds = min(wanted["duration_in_ms"] / 1000, job.output.clip.stop) - job.output.clip.start
    has_picture, has_sound = bool(wanted["video_codec"]), bool(wanted["audio_codec"])
    results = {
        "file": (not got.damaged, "it is damaged" if got.damaged else "it reads to its end"),
        "length": (
            abs(got.seconds - seconds) < 0.5 + seconds / 500,
            f"{got.seconds:.2f} s for {seconds:.2f} s",
        ),
        "picture": _presence(in_output=bool(got.picture), in_source=has_picture),
        "sound": _presence(in_output=bool(got.sounds), in_source=has_sound),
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
