"""Turn a job into a video with profiles, destinations and webhooks."""

import posixpath
from typing import Any
from urllib.parse import urlsplit

from reelq.base import urls
from reelq.base.errors import BadInput
from reelq.outbound.upload import under
from reelq.planning.profile import AUDIO_CODECS, Profile
from reelq.service import intake
from reelq.service.order import Order
from reelq.settings import settings
from reelq.workflow.video import Destination, Source, Webhook
from reelq.zencoder.jobs import Asked, AskedOutput, Job
from reelq.zencoder.schema import JobRequest, Notification, OutputRequest

FORMATS = ("mp4", "webm", "flv", "m4a", "mp3")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(field: str, why: str) -> BadInput:
    return BadInput("invalid_request", f"{field}: {why}")


def _file_name(output: OutputRequest) -> str:
    return output.filename or urls.file_name(output.url or "")


def _format(output: OutputRequest, field: str) -> str:
    if output.type == "segmented":
        if output.format not in (None, "mp4"):
            raise _refuse(f"{field}.format", "segments are fragmented MP4; leave it out")
        return "m4a" if output.skip_video else "mp4"
    by_name = posixpath.splitext(_file_name(output))[1].lstrip(".").lower()
    by_codec = (
        "webm" if output.video_codec == "vp9" else "mp3" if output.audio_codec == "mp3" else "mp4"
    )
    chosen = (output.format or by_name or by_codec).replace("m4v", "mp4")
    if chosen not in FORMATS:
        raise _refuse(
            f"{field}.format", f"{chosen} is not supported; use one of {', '.join(FORMATS)}"
        )
    if output.skip_video and chosen in ("webm", "flv"):
        raise _refuse(f"{field}.skip_video", "needs the format m4a or mp3")
    return "m4a" if output.skip_video and chosen == "mp4" else chosen


def _profile(output: OutputRequest, name: str, field: str) -> Profile:
    if output.streams:
        raise _refuse(f"{field}.streams", "only a playlist has them")
    caps = [cap for cap in (output.video_bitrate, output.max_video_bitrate) if cap]
    options: dict[str, Any] = {
        "extends": "mp4",
        "name": name,
        "format": _format(output, field),
        "codec": output.video_codec,
        "hls": output.type == "segmented",
        "rungs": [2160],
        "quality": output.quality,
        "max_kbps": min(caps, default=None),
        "audio_kbps": output.audio_bitrate,
        "max_fps": output.max_frame_rate,
        "clip_start": output.start_clip,
        "clip_seconds": output.clip_length,
        **output.box,
    }
    for asked in output.thumbnails:
        stills = {
            "count": asked.number,
            **asked.model_dump(include={"interval", "times", "format", "prefix"}),
        }
        options["stills"] = _given(stills | asked.box)
    try:
        [profile] = intake.choose_profiles(_given(options))
    except BadInput as refusal:
        raise _refuse(field, refusal.message.removeprefix("profile").lstrip(".: ")) from None
    if output.audio_codec not in (None, AUDIO_CODECS[profile.format]):
        raise _refuse(
            f"{field}.audio_codec", f"{profile.format} has {AUDIO_CODECS[profile.format]}"
        )
    return profile


def _playlist(output: OutputRequest, segmented: dict[str, str], field: str) -> dict[str, str]:
    """The profile of each stream, and its folder relative to the playlist."""
    allowed = {
        "label",
        "type",
        "url",
        "base_url",
        "filename",
        "secondary_url",
        "streams",
        "notifications",
    }
    if name := min(output.model_fields_set - allowed, default=None):
        raise _refuse(f"{field}.{name}", "does not apply to a playlist")
    folders = {}
    for stream in output.streams:
        fitting = [
            name for name, place in segmented.items() if f"/{place}".endswith(f"/{stream.path}")
        ]
        if len(fitting) != 1:
            raise _refuse(
                f"{field}.streams", f"{stream.path} must name one segmented output of this job"
            )
        folders[fitting[0]] = posixpath.join(posixpath.dirname(stream.path), "")
    if not folders:
        raise _refuse(f"{field}.streams", "a playlist needs at least one")
    return folders


def _checked(url: str | None, name: str, field: str) -> str | None:
    """A URL that ends in a slash is a folder for the file."""
    if not url:
        return None
    url = urls.check(url, field, settings().allow_buckets)
    return under(url, name) if name and urlsplit(url).path[-1:] in ("/", "") else url


def _url(output: OutputRequest, name: str, field: str) -> str | None:
    if output.base_url and not output.url:
        return under(_checked(output.base_url, "", f"{field}.base_url") or "", name)
    return _checked(output.url, name, f"{field}.url")


def _webhooks(notifications: list[Notification], profile: str, field: str) -> list[Webhook]:
    return [
        Webhook(
            url=urls.check(entry.url, field),
            style="zencoder",
            profile=profile,
            headers=entry.headers,
        )
        for entry in notifications
    ]


def translate(job: JobRequest, base_url: str) -> tuple[Job, list[Profile]]:
    source = urls.check(job.input, "input", settings().allow_buckets)
    outputs = dict(enumerate(job.outputs or [OutputRequest()]))
    profiles = {
        n: _profile(output, f"output{n + 1}", f"outputs.{n}")
        for n, output in outputs.items()
        if output.type != "playlist"
    }
    if not profiles:
        raise _refuse("outputs", "needs one that is not a playlist")
    video = intake.new_video(Order(), list(profiles.values()), urls.file_name(source), base_url)
    webhooks = _webhooks(job.notifications, "", "notifications")
    places, reported, playlists = [], {}, {}
    segmented: dict[str, str] = {}
    for n, output in sorted(outputs.items(), key=lambda entry: entry[0] not in profiles):
        field, profile = f"outputs.{n}", profiles.get(n)
        if not profile:
            key = name = f"output{n + 1}.m3u8"
            playlists[name], part = _playlist(output, segmented, field), "playlist"
        else:
            key, part = profile.name, "hls" if profile.hls else "media"
            file = f"{'video' if profile.wants_picture else 'audio'}.{profile.format}"
            name = video.public_name(key, "master.m3u8" if profile.hls else file)
        file_name = _file_name(output) or f"{video.id}-{name}"
        url = _url(output, file_name, field)
        secondary = _checked(output.secondary_url, file_name, f"{field}.secondary_url")
        if part == "hls":
            segmented[key] = urls.redacted(url) if url else file_name
        if url:
            places.append(Destination(url=url, secondary_url=secondary, profile=key, part=part))
        for asked in output.thumbnails:
            if folder := _checked(asked.base_url, "", f"{field}.thumbnails.base_url"):
                places.append(Destination(url=folder, profile=key, part="still"))
        webhooks += _webhooks(output.notifications, key, f"{field}.notifications")
        reported[n] = AskedOutput(
            profile=key,
            name=name,
            label=output.label,
            format=profile.format if profile else "m3u8",
            thumbnails_label=next((asked.label for asked in output.thumbnails), None),
        )
    video = video.but(
        source=Source(url=source),
        webhooks=tuple(webhooks),
        destinations=tuple(places),
        playlists=playlists,
    )
    job_asked = Asked(pass_through=job.pass_through, outputs=tuple(reported[n] for n in outputs))
    return Job(video, job_asked), list(profiles.values())
