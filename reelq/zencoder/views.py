"""A job as Zencoder's API v2 shows it."""

from typing import Any

from reelq import links, view
from reelq.base.urls import redacted
from reelq.planning.profile import AUDIO_CODECS
from reelq.workflow.output import State
from reelq.workflow.video import Destination, Video
from reelq.zencoder.jobs import Job

Json = dict[str, Any]
_AUDIO_CODECS = {str(format): codec for format, codec in AUDIO_CODECS.items()}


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


def _error(video: Video) -> Json:
    error = video.error if video.state is State.FAILED else None
    return {
        "error_class": error and error.code.title().replace("_", "") + "Error",
        "error_message": error and error.message,
    }


def input_file(video: Video) -> Json:
    return {
        "id": video.number,
        "job_id": video.number,
        "state": "finished" if video.duration else state(video),
        "url": redacted(video.source.url or ""),
        "file_size_bytes": video.source.size or None,
        **video.source.facts,
        **_times(video),
        **(_error(video) if not video.duration else dict.fromkeys(_error(video))),
    }


def _place(video: Video, profile: str, *parts: str) -> Destination | None:
    return next((d for d in video.destinations if d.profile == profile and d.part in parts), None)


def _url(place: Destination | None, otherwise: str) -> str:
    if not place:
        return otherwise
    return redacted(place.secondary_url or "" if place.delivered_to == "secondary" else place.url)


def output_file(job: Job, index: int) -> Json:
    video = job.video
    asked, play = job.asked.outputs[index], links.play_url(video)
    profile, place = asked.profile, _place(video, asked.profile, "media", "hls", "playlist")
    output = video.outputs.get(profile)  # A playlist has none of its own.
    rung = next(iter(output.renditions), None) if output else None
    file = next((o for o in video.published if (o.profile, o.role) == (profile, "media")), None)
    seconds = output.seconds if output else None
    return {
        "id": (video.number or 0) + 1 + index,
        "job_id": video.number,
        "label": asked.label,
        "state": state(video, "queued"),
        "url": _url(place, f"{play}/{asked.name}"),
        "format": {"mp4": "mpeg4", "m4a": "mpeg4", "flv": "flash video"}.get(
            asked.format, asked.format
        ),
        "width": rung and rung.width,
        "height": rung and rung.height,
        "frame_rate": rung and rung.fps,
        "video_codec": rung and rung.codec,
        "audio_codec": _AUDIO_CODECS.get(asked.format)
        if video.source.facts.get("audio_codec")
        else None,
        "duration_in_ms": seconds and round(seconds * 1000),
        "file_size_bytes": file and file.size,
        "file_size_in_bytes": file and file.size,
        "total_bitrate_in_kbps": round(file.size / 125 / seconds) if file and seconds else None,
        **({"backup_server_used": True} if place and place.delivered_to == "secondary" else {}),
        **_times(video),
        **_error(video),
    }


def _thumbnails(job: Job, index: int) -> list[Json]:
    video = job.video
    asked = job.asked.outputs[index]
    place = _place(video, asked.profile, "still")
    return [
        {
            "url": _url(place, links.play_url(video)).rstrip("/")
            + "/"
            + (still.path.rpartition("/")[2] if place else still.name),
            "group_label": asked.thumbnails_label,
            "format": still.name.rpartition(".")[2],
            "dimensions": still.label,
            "width": int(still.label.partition("x")[0]),
            "height": int(still.label.partition("x")[2]),
            "file_size_bytes": still.size,
        }
        for still in video.published
        if (still.profile, still.role) == (asked.profile, "still")
    ]


def _summary(job: Job) -> Json:
    video = job.video
    return {
        "id": video.number,
        "state": state(video),
        "pass_through": job.asked.pass_through,
        "test": False,
        "privacy": False,
        "submitted_at": _time(video.created_at),
        **_times(video),
    }


def details(job: Job) -> Json:
    video = job.video
    indexes = range(len(job.asked.outputs))
    return _summary(job) | {
        "input_media_file": input_file(video),
        "output_media_files": [output_file(job, index) for index in indexes],
        "thumbnails": [still for index in indexes for still in _thumbnails(job, index)],
    }


def notification(job: Job, profile: str) -> Json:
    """For the whole job or, given its profile, for one output."""
    video = job.video
    outputs = {}
    for index, asked in enumerate(job.asked.outputs):
        images = _thumbnails(job, index)
        groups = {"thumbnails": [{"label": asked.thumbnails_label, "images": images}]}
        outputs[asked.profile] = output_file(job, index) | (groups if images else {})
    about = {"output": outputs[profile]} if profile else {"outputs": list(outputs.values())}
    return {"job": _summary(job), "input": input_file(video), **about}
