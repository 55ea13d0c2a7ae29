"""A video as the API, webhooks and `video.json` show it."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import PurePosixPath

from reelq.auth.links import Links, Right
from reelq.base import embedding
from reelq.base.urls import redacted
from reelq.library.schema import (
    TRANSCRIPT,
    DestinationView,
    OutputView,
    ProfileView,
    RemakeView,
    RevisionView,
    VideoView,
)
from reelq.state.connection import clock
from reelq.state.queue import admission, leases, stats
from reelq.workflow import published
from reelq.workflow.file import File
from reelq.workflow.output import Need, Output, State
from reelq.workflow.video import Video

Work = Mapping[str, float]  # For each profile, the seconds of picture that running steps have done.


def progress(video: Video, running: Work) -> float:
    """Of the work that the video is now waiting for, so an added profile starts it from 0."""
    if video.state is State.FINISHED:
        return 1

    def counts(output: Output) -> bool:
        is_from_earlier = (output.started_at or 0) < (video.started_at or math.inf)
        return output.is_awaited and not (output.state is State.FINISHED and is_from_earlier)

    return _share_done(list(filter(counts, video.outputs.values())), running)


def _share_done(outputs: list[Output], running: Work) -> float:
    """It stops short of 1, because the checks are still to come."""
    done = sum(output.work_done + running.get(output.name, 0) for output in outputs)
    total = sum(output.work_total for output in outputs)
    return round(0.98 * min(done / total, 1), 3) if total else 0


def show(
    video: Video,
    links: Links | None = None,
    *,
    running: Work | None = None,
    queue_position: int | None = None,
    eta_seconds: int | None = None,
) -> VideoView:
    links, running = links or Links(video), running or {}
    offered = (
        file
        for file in published.files(video)
        if links.download or Right.to_file(file.role, file.name) is not Right.DOWNLOAD
    )
    files = [_file(file, links) for file in offered if file.role != "sheet"]

    def first(role: str, *formats: str) -> str | None:
        fitting = (f for f in files if f.role == role and (not formats or f.format in formats))
        return next((file.url for file in fitting), None)

    def url(output: Output, name: str) -> str:
        return links.play(video.public_name(output.name, name), Right.STREAMING)

    # An output that was added, or is optional, is offered only once it is whole.
    outputs = list(video.outputs.values())
    streams = [o for o in outputs if o.streams and (o.checked or o.is_decisive) and video.playable]
    streams.sort(key=lambda output: output is not video.main_output)
    embed_url = links.embed() if video.playable else None
    return VideoView(
        id=video.id,
        name=video.name,
        state=video.state,
        progress=progress(video, running),
        playable=video.playable,
        attempts=video.tally.attempts,
        lock_version=video.lock_version,
        error=video.error,
        next_try_at=moment(video.next_try) if video.next_try else None,
        warnings=video.warnings,
        checks=video.checks,
        priority=video.priority,
        queue_position=queue_position,
        eta_seconds=eta_seconds,
        private=video.private,
        embed_sites=list(video.embed_sites),
        external_id=video.external_id,
        metadata=video.metadata,
        profiles=list(video.outputs),
        profile_states={output.name: _profile(video, output, running) for output in outputs},
        revision=_revision(video, running),
        source_url=redacted(video.source.url) if video.source.url else None,
        source_bytes=video.source.size,
        stored_bytes=video.stored_bytes,
        duration=video.duration,
        created_at=moment(video.created_at),
        finished_at=moment(video.settled_at) if video.settled_at else None,
        renditions=[rendition for output in outputs for rendition in output.renditions],
        hls_url=url(streams[0], "master.m3u8") if streams else None,
        dash_url=next((url(o, "manifest.mpd") for o in streams if o.dash), None),
        mp4_url=first("media", "mp4") or first("media", "m4a"),
        poster_url=links.play(poster.name, Right.IMAGES)
        if (poster := published.poster(video))
        else None,
        storyboard_url=first("storyboard"),
        chapters_url=first("chapters"),
        transcript_url=links.play(TRANSCRIPT, Right.TEXT)
        if published.spoken_track(video)
        else None,
        embed_url=embed_url,
        embed_html=embedding.code(embed_url, published.shape(video)) if embed_url else None,
        streams={output.name: url(output, "master.m3u8") for output in streams},
        outputs=sorted(files, key=lambda file: file.role != "media"),
        destinations=[
            DestinationView(
                url=redacted(place.url),
                secondary_url=redacted(place.secondary_url) if place.secondary_url else None,
                delivered_to=place.delivered_to,
            )
            for place in video.destinations
        ],
    )


def _profile(video: Video, output: Output, running: Work) -> ProfileView:
    def of(each: Output) -> RemakeView:
        done = 1 if each.state is State.FINISHED else _share_done([each], running)
        return RemakeView(state=each.state, progress=done, error=each.error)

    remake = video.remakes.get(output.name)
    return ProfileView(
        **dict(of(output)),
        need=output.need,
        whole=output.whole,
        stored_bytes=output.stored_bytes,
        remake=of(remake) if remake else None,
    )


def _revision(video: Video, running: Work) -> RevisionView | None:
    if not (revision := video.revision):
        return None
    outputs = video.revised_outputs
    needed = [output for output in outputs if output.need is not Need.OPTIONAL]
    state, error = revision.state, revision.error
    if not revision.parked:
        is_under_way = any(output.state is not State.PENDING for output in needed)
        state = State.TRANSCODING if is_under_way else State.PENDING
        error = next((output.error for output in needed if output.error), None)
    return RevisionView(
        state=state,
        progress=_share_done(needed, running),
        error=error,
        profiles=list(revision.profiles),
        new_source=revision.source is not None,
    )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def _file(file: File, links: Links) -> OutputView:
    return OutputView(
        name=file.name,
        format=PurePosixPath(file.name).suffix.lstrip("."),
        role=file.role,
        profile=file.profile or None,
        language=file.language or None,
        label=file.title or None,
        forced=file.forced,
        automatic=file.automatic,
        bytes=file.size,
        url=links.play(file.name, Right.to_file(file.role, file.name)),
    )


def live(video: Video, links: Links | None = None) -> VideoView:
    """With what only Redis knows at this moment: its progress, place in line and ETA."""
    work, position, eta = leases.running_work(video), admission.position(video), None
    if position and (pace := stats.seconds_per_video()):
        eta = round(position * pace)
    elif video.started_at and not video.state.settled and (done := progress(video, work)):
        eta = round((clock() - video.started_at) * (1 - done) / done)
    return show(video, links, running=work, queue_position=position, eta_seconds=eta)
