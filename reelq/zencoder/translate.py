"""Turn a Zencoder job request into a video with encoding profiles, upload targets and webhooks."""

from collections.abc import Iterator, Mapping

from reelq.base import urls
from reelq.ingest import intake
from reelq.ingest.options import UploadOptions
from reelq.planning.profile import Profile
from reelq.workflow.version import Source
from reelq.workflow.video import Destination, JobTerms, Part, Video, Webhook
from reelq.zencoder import places
from reelq.zencoder.jobs import Asked, AskedOutput, Job
from reelq.zencoder.profiles import profile_of, with_settings_of
from reelq.zencoder.schema import JobRequest, Notification, OutputRequest, Placed
from reelq.zencoder.values import is_email, refusal

_NOT_ENCODED = ("playlist", "transfer-only")
_FOR_ANY_OUTPUT = {
    *Placed.model_fields,
    *("label", "type", "url", "secondary_url", "notifications", "streams"),
    *("streaming_delivery_format", "generate_md5_checksum", "strict"),
}


def translate(
    job: JobRequest, base_url: str, owner: str | None = None
) -> tuple[Job, list[Profile]]:
    source = places.readable(job.input, "input")
    outputs = list(_with_sources_resolved(job.outputs or [OutputRequest()]))
    profiles = {
        n: profile_of(output, f"output{n + 1}", f"outputs.{n}", is_test=job.test)
        for n, output in enumerate(outputs)
        if output.type not in _NOT_ENCODED
    }
    if not profiles:
        raise refusal("outputs", "needs one that is encoded, not only playlists and transfers")
    video, _ = intake.new_video(
        UploadOptions(owner=owner),
        Source(url=source),
        list(profiles.values()),
        urls.file_name(source),
        base_url,
    )
    reported = [_reported(video, n, output, profiles.get(n)) for n, output in enumerate(outputs)]
    webhooks = _webhooks(job.notifications, "", "notifications")
    destinations: list[Destination] = []
    for n, (output, asked) in enumerate(zip(outputs, reported, strict=True)):
        for place in _destinations(video, output, asked, f"outputs.{n}"):
            if place.part != "still" and any(place.url == other.url for other in destinations):
                raise refusal(f"outputs.{n}.url", "an earlier output goes to the same place")
            destinations.append(place)
        webhooks += _webhooks(output.notifications, asked.profile, f"outputs.{n}.notifications")
    segmented = {
        r.profile: o for r, o in zip(reported, outputs, strict=True) if o.type == "segmented"
    }
    video = video.but(
        webhooks=tuple(webhooks),
        # A playlist is uploaded to the client's storage last, after the files that it links to.
        destinations=tuple(sorted(destinations, key=lambda place: place.part == "playlist")),
        job=JobTerms(
            profiles=tuple(video.live.outputs),
            playlists={
                reported[n].profile: _paths(output, segmented, f"outputs.{n}.streams")
                for n, output in enumerate(outputs)
                if output.type == "playlist"
            },
        ),
        delivery=video.delivery.but(warnings=tuple(_warnings(job))),
    )
    traits = job.model_dump(include={"pass_through", "grouping", "test", "private"})
    return Job(video, Asked(outputs=tuple(reported), **traits)), list(profiles.values())


def _warnings(job: JobRequest) -> Iterator[str]:
    targets = [*job.notifications, *(each for out in job.outputs for each in out.notifications)]
    if any(is_email(target.url) for target in targets):
        yield "No e-mail is sent when the job ends."
    if job.misplaced:
        yield f"These belong in an output, and were ignored: {', '.join(job.misplaced)}."


def _with_sources_resolved(outputs: list[OutputRequest]) -> Iterator[OutputRequest]:
    originals = {output.label: output for output in outputs if not output.source}
    for n, output in enumerate(outputs):
        if output.type in _NOT_ENCODED and (extra := output.model_fields_set - _FOR_ANY_OUTPUT):
            raise refusal(f"outputs.{n}.{min(extra)}", f"does not apply to the type {output.type}")
        if output.source and output.source not in originals:
            raise refusal(
                f"outputs.{n}.source", "must be the label of an output that has no source itself"
            )
        yield with_settings_of(originals[output.source], output) if output.source else output


def _reported(video: Video, n: int, output: OutputRequest, profile: Profile | None) -> AskedOutput:
    if not profile:
        format = "m3u8" if output.type == "playlist" else "source"
        name = f"output{n + 1}.{format}"
        return AskedOutput(profile=name, name=name, label=output.label, format=format)
    file = profile.file_name(has_picture=profile.wants_picture)
    if output.type == "segmented":
        file = "master.m3u8" if profile.hls else file.replace(".ts", ".m3u8")
    groups = zip(profile.stills, output.thumbnails, strict=True)
    return AskedOutput(
        profile=profile.name,
        name=video.live.public_name(profile.name, file),
        label=output.label,
        format=profile.format,
        group_labels={stills.prefix: asked.label for stills, asked in groups},
    )


def _destinations(
    video: Video, output: OutputRequest, asked: AskedOutput, field: str
) -> list[Destination]:
    parts: dict[str, Part] = {"segmented": "hls", "playlist": "playlist", "transfer-only": "source"}
    part = parts.get(output.type, "media")
    usual_name = f"{video.id}-{video.name if part == 'source' else asked.name}"
    name = places.file_name(output) or usual_name
    found = [places.of_output(output, asked.profile, part, name, field)]
    if part == "source" and not found[0]:
        raise refusal(f"{field}.url", "a transfer-only output needs url or base_url")
    for n, (prefix, stills) in enumerate(zip(asked.group_labels, output.thumbnails, strict=True)):
        found.append(places.of_stills(stills, asked.profile, prefix, f"{field}.thumbnails.{n}"))
    return list(filter(None, found))


def _paths(
    playlist: OutputRequest, segmented: Mapping[str, OutputRequest], field: str
) -> dict[str, str]:
    """Match each stream that a master playlist lists to one of the job's segmented outputs.

    Returns a dict from that output's profile name to the stream's path, relative to the playlist.
    """

    def place_of(output: OutputRequest) -> str:
        url = urls.redacted(output.url or output.base_url or "")
        is_file = output.url and urls.file_name(url)
        return url if is_file else f"{url.rstrip('/')}/{output.filename}"

    paths = {}
    for stream in playlist.streams:
        ending = "/" + stream.path.removeprefix("./").rpartition("../")[2]
        fitting = [
            name
            for name, output in segmented.items()
            if (
                output.label == stream.source
                if stream.source
                else place_of(output).endswith(ending)
            )
        ]
        if len(fitting) != 1:
            raise refusal(field, f"{stream.path} must name one segmented output of this job")
        paths[fitting[0]] = stream.path
    if not paths:
        raise refusal(field, "a playlist needs at least one stream")
    return paths


def _webhooks(notifications: list[Notification], profile: str, field: str) -> list[Webhook]:
    return [
        Webhook(
            url=urls.check(each.url, field), style="zencoder", profile=profile, headers=each.headers
        )
        for each in notifications
        if not is_email(each.url)
    ]
