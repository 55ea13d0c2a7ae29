"""Build the JSON that describes a job, in the format of Zencoder's API v2."""

import itertools
from typing import Any

from reelq.auth.links import Links, Right
from reelq.base import urls
from reelq.library import view
from reelq.playback import export
from reelq.workflow.output import File, Makeup, Output
from reelq.workflow.task import State
from reelq.workflow.video import Destination, Video
from reelq.zencoder.jobs import Job, number_of

Json = dict[str, Any]
# An output's thumbnails get consecutive ids, starting at the output's id times this number. No
# output can have this many thumbnails, so the ids of two outputs' thumbnails never collide.
_STILLS_PER_OUTPUT = 10_000
# Maps reelq's and ffprobe's format names to Zencoder's.
_FORMAT_NAMES = {
    **dict.fromkeys(("mp4", "m4a", "mov", "3gp"), "mpeg4"),
    **dict.fromkeys(("ts", "mpegts"), "mpeg-ts"),
    **dict.fromkeys(("wmv", "asf"), "windows media"),
    "flv": "flash video",
    "mkv": "matroska",
    "mpeg": "mpeg-ps",
}
_MEDIA_FIELDS = (
    *("format", "duration_in_ms", "width", "height", "frame_rate", "video_codec", "audio_codec"),
    *("video_bitrate_in_kbps", "audio_bitrate_in_kbps", "audio_sample_rate", "channels"),
    "md5_checksum",
)


def state(video: Video, unstarted: str = "waiting") -> str:
    if video.state.settled:
        return video.state.value
    return "processing" if video.started_at else unstarted


def _time(seconds: float | None) -> str | None:
    return view.moment(seconds).strftime("%Y-%m-%dT%H:%M:%SZ") if seconds else None


def _times(video: Video) -> Json:
    return {
        "created_at": _time(video.created_at),
        "updated_at": _time(video.settled_at or video.started_at or video.created_at),
        "finished_at": _time(video.settled_at),
    }


def _common(job: Job) -> Json:
    return {"test": job.asked.test, "privacy": job.asked.private, **_times(job.video)}


def _error(video: Video) -> Json:
    error = video.error if video.state is State.FAILED else None
    return {
        "error_class": error and error.code.title().replace("_", "") + "Error",
        "error_message": error and error.message,
    }


def _media(facts: Json, size: int | None) -> Json:
    """Zencoder's media fields for a file. Every field is present, and null until it is known."""
    shown = {name: facts.get(name) for name in _MEDIA_FIELDS}
    milliseconds = facts.get("duration_in_ms")
    total = round(8 * size / milliseconds) if size and milliseconds else None
    sound = shown["audio_bitrate_in_kbps"] or 0
    if total and shown["video_codec"] and not shown["video_bitrate_in_kbps"]:
        shown["video_bitrate_in_kbps"] = max(total - sound, 1)
    return shown | {
        "format": _FORMAT_NAMES.get(facts.get("format", ""), facts.get("format")),
        "total_bitrate_in_kbps": total,
        "file_size_bytes": size,
        "file_size_in_bytes": size,
    }


def input_file(job: Job) -> Json:
    video = job.video
    is_read = "format" in video.source.facts
    return {
        "id": number_of(video),
        "job_id": number_of(video),
        "state": "finished" if is_read else state(video),
        "url": urls.redacted(video.source.url or ""),
        **_media(video.source.facts, video.source.size or None),
        **_common(job),
        **(dict.fromkeys(_error(video)) if is_read else _error(video)),
    }


def _http(url: str) -> str:
    """The URL to report for an uploaded file: without credentials, and never s3://.

    An s3:// URL becomes the object's unsigned web URL, since clients hand it to their player.
    """
    if not url.startswith("s3:"):
        return urls.redacted(url)
    from reelq.storage import s3_urls  # noqa: PLC0415 - boto3 takes 0.2 s to import

    bucket, _, key = url.removeprefix("s3://").partition("/")
    return s3_urls.plain(bucket, key)


def _reached(place: Destination) -> str:
    return place.secondary_url or "" if place.delivered_to == "secondary" else place.url


def _facts(output: Output) -> Json:
    facts: Json = {"duration_in_ms": output.seconds and round(output.seconds * 1000)}
    for rung in output.renditions[:1]:
        facts |= {"width": rung.width, "height": rung.height, "video_codec": rung.codec}
        facts["frame_rate"] = rung.fps
    if output.download and (makeup := output.download.makeup):
        return facts | _file_facts(makeup)
    return facts


def _file_facts(makeup: Makeup) -> Json:
    return {
        "video_bitrate_in_kbps": makeup.video_kbps,
        "audio_codec": makeup.audio_codec,
        "audio_bitrate_in_kbps": makeup.audio_kbps,
        "audio_sample_rate": makeup.sample_rate,
        "channels": makeup.channels and str(makeup.channels),
        "md5_checksum": makeup.md5,
    }


def output_file(job: Job, index: int) -> Json:
    video, asked = job.video, job.asked.outputs[index]
    own = (place for place in video.destinations if place.profile == asked.profile)
    place = next((place for place in own if place.part != "still"), None)
    output, name = video.output(asked.profile), asked.name
    media = _media({"format": asked.format}, None)
    if asked.format == "source":
        media = _media(video.source.facts, video.source.size or None)
    elif output:
        file = output.download
        media = _media({"format": asked.format, **_facts(output)}, file.size if file else None)
        # `asked.name` was chosen before the source was read. Use the encoded file's actual name,
        # which differs if the source turned out to have only audio.
        if file and not name.endswith(".m3u8"):
            name = video.live.public_name(output.name, file.name)
    is_stream = name.endswith("master.m3u8") or asked.format == "m3u8"
    right = Right.STREAMING if is_stream else Right.DOWNLOAD
    return {
        "id": (number_of(video) or 0) + 1 + index,
        "job_id": number_of(video),
        "label": asked.label,
        "state": "skipped" if output and output.skipped else state(video, "queued"),
        "url": _http(_reached(place)) if place else Links(video).play(name, right),
        **media,
        **({"backup_server_used": True} if place and place.delivered_to == "secondary" else {}),
        **_common(job),
        **_error(video),
    }


def _thumbnail_groups(job: Job, index: int) -> list[Json]:
    video, asked = job.video, job.asked.outputs[index]
    output = video.output(asked.profile)
    stills = [file for file in output.files if file.role == "still"] if output else []
    ids = itertools.count(((number_of(video) or 0) + 1 + index) * _STILLS_PER_OUTPUT)
    delivered = {still.file.path: url for url, still in export.stills(video).items()}
    groups = []
    for prefix, members in itertools.groupby(stills, lambda still: still.prefix):
        label = asked.group_labels.get(prefix)
        images = [
            {
                "id": next(ids),
                "group_label": label,
                **_still(video, asked.profile, s, delivered.get(s.path)),
            }
            for s in members
        ]
        groups.append({"label": label, "images": images})
    return groups


def _still(video: Video, profile: str, still: File, delivered_to: str | None) -> Json:
    width, height = map(int, still.label.split("x"))
    return {
        "url": _http(delivered_to)
        if delivered_to
        else Links(video).play(video.live.public_name(profile, still.name), Right.IMAGES),
        "format": still.name.rpartition(".")[2],
        "dimensions": still.label,
        "width": width,
        "height": height,
        "file_size_bytes": still.size,
        "file_size_in_bytes": still.size,
        **_times(video),
    }


def _summary(job: Job) -> Json:
    return {
        "id": number_of(job.video),
        "state": state(job.video),
        "pass_through": job.asked.pass_through,
        "grouping": job.asked.grouping,
        "submitted_at": _time(job.video.created_at),
        **_common(job),
    }


def details(job: Job) -> Json:
    indexes = range(len(job.asked.outputs))
    groups = (group for index in indexes for group in _thumbnail_groups(job, index))
    return _summary(job) | {
        "input_media_file": input_file(job),
        "output_media_files": [output_file(job, index) for index in indexes],
        "thumbnails": [still for group in groups for still in group["images"]],
    }


def notification(job: Job, profile: str) -> Json:
    """The webhook body for the whole job or, if `profile` is not empty, for the output it names."""
    outputs = {}
    for index, asked in enumerate(job.asked.outputs):
        groups = _thumbnail_groups(job, index)
        outputs[asked.profile] = output_file(job, index) | (
            {"thumbnails": groups} if groups else {}
        )
    about = {"output": outputs[profile]} if profile else {"outputs": list(outputs.values())}
    return {"job": _summary(job), "input": input_file(job), **about}
