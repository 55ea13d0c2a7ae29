"""A video as the API, webhooks and `video.json` show it."""

import hmac
import time
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

from reelq.base.record import Record
from reelq.base.urls import redacted
from reelq.settings import settings
from reelq.workflow.video import Check, Error, File, Priority, Rendition, State, Video

SOURCE_URL_SECONDS = 2 * 24 * 3600


class OutputView(Record):
    name: str
    format: str
    role: str
    profile: str | None
    language: str | None
    label: str | None
    bytes: int
    url: str


class DestinationView(Record):
    url: str
    secondary_url: str | None
    delivered_to: str | None


class VideoView(Record):
    id: str
    name: str
    state: State
    progress: float
    playable: bool
    attempts: int
    lock_version: int
    error: Error | None
    warnings: list[str]
    checks: list[Check]
    priority: Priority
    queue_position: int | None
    eta_seconds: int | None
    private: bool
    external_id: str | None
    metadata: dict[str, Any]
    profiles: list[str]
    source_url: str | None
    source_bytes: int
    duration: float | None
    created_at: datetime
    finished_at: datetime | None
    renditions: list[Rendition]
    hls_url: str | None
    dash_url: str | None
    mp4_url: str | None
    poster_url: str | None
    storyboard_url: str | None
    embed_url: str | None
    streams: dict[str, str]
    outputs: list[OutputView]
    destinations: list[DestinationView]


def signature(subject: str, expires: int) -> str:
    message = f"{subject}.{expires}".encode()
    return hmac.digest(settings().key("playback"), message, "sha256").hex()[:32]


def play_pass(video: Video, expires: int | None = None) -> str:
    """The part of a playback URL that grants access. In the path, relative links inherit it."""
    if not video.private:
        return video.play_key
    if not expires:  # rounded, so that a page which is refreshed keeps its URLs for a while
        seconds = settings().signed_url_seconds
        expires = int(time.time()) + seconds
        expires -= expires % max(1, seconds // 60)
    return f"{video.play_key}.{expires}.{signature(video.play_key, expires)}"


def _base(video: Video, base_url: str | None) -> str:
    return (settings().public_url or base_url or video.base_url or settings().local_url).rstrip("/")


def play_url(video: Video, base_url: str | None = None, expires: int | None = None) -> str:
    return f"{_base(video, base_url)}/play/{play_pass(video, expires)}"


def source_url(video: Video) -> str:
    """Where a remote encoder fetches the source."""
    expires = int(time.time()) + SOURCE_URL_SECONDS
    return f"{_base(video, None)}/source/{video.id}.{expires}.{signature(video.id, expires)}"


def progress(video: Video, running_work: float = 0) -> float:
    if video.state is State.FINISHED:
        return 1
    share = (video.work_done + running_work) / video.work_total if video.work_total else 0
    return round(0.98 * min(share, 1), 3)


def show(
    video: Video,
    base_url: str | None = None,
    *,
    running_work: float = 0,
    queue_position: int | None = None,
    eta_seconds: int | None = None,
    expires: int | None = None,
) -> VideoView:
    play = play_url(video, base_url, expires)
    outputs = [_output(output, play) for output in video.published if output.role != "sheet"]

    def first(role: str, *formats: str) -> str | None:
        fitting = (o for o in outputs if o.role == role and (not formats or o.format in formats))
        return next((output.url for output in fitting), None)

    streams = {
        profile: f"{play}/{video.public_name(profile, 'master.m3u8')}"
        for profile in video.streams
        if profile in video.checked or not video.checked
    }
    dash = [video.public_name(name, "manifest.mpd") for name in video.dash if name in video.checked]
    return VideoView(
        **{name: getattr(video, name) for name in _AS_STORED},
        progress=progress(video, running_work),
        duration=video.duration,
        queue_position=queue_position,
        eta_seconds=eta_seconds,
        source_url=redacted(video.source_url) if video.source_url else None,
        source_bytes=video.size,
        created_at=moment(video.created_at),
        finished_at=moment(video.settled_at) if video.settled_at else None,
        hls_url=next(iter(streams.values()), None) if video.playable else None,
        dash_url=f"{play}/{dash[0]}" if dash else None,
        mp4_url=first("media", "mp4") or first("media", "m4a"),
        poster_url=first("poster"),
        storyboard_url=first("storyboard"),
        embed_url="/embed/".join(play.rsplit("/play/", 1)) if video.playable else None,
        streams=streams if video.playable else {},
        outputs=sorted(outputs, key=lambda output: output.role != "media"),
        destinations=[
            DestinationView(
                url=redacted(place.url),
                secondary_url=redacted(place.secondary_url) if place.secondary_url else None,
                delivered_to=place.delivered_to,
            )
            for place in video.destinations
        ],
    )


_AS_STORED = VideoView.model_fields.keys() & Video.model_fields.keys() - {
    "source_url",
    "created_at",
    "streams",
    "outputs",
    "destinations",
}


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def _output(output: File, play: str) -> OutputView:
    return OutputView(
        name=output.name,
        format=PurePosixPath(output.name).suffix.lstrip("."),
        role=output.role,
        profile=output.profile or None,
        language=output.language or None,
        label=output.label or None,
        bytes=output.size,
        url=f"{play}/{output.name}",
    )
