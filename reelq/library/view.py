"""A video as the API, webhooks and `video.json` show it."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import PurePosixPath

from reelq.auth.links import Links, Right
from reelq.base import embedding
from reelq.base.urls import redacted
from reelq.library.schema import (
    DestinationView,
    OutputView,
    ProfileView,
    RemakeView,
    RevisionView,
    VideoView,
)
from reelq.playback import views
from reelq.settings import settings
from reelq.state import cache
from reelq.state.connection import clock
from reelq.state.queue import admission, leases, stats
from reelq.storage import layout
from reelq.workflow import published, tracks
from reelq.workflow.output import File, Output
from reelq.workflow.published import Offer
from reelq.workflow.task import State
from reelq.workflow.video import Video

# Maps an output's id to the progress of that output's running jobs, in seconds of video processed.
Work = Mapping[str, float]
CHECK_TRACKS = "The video changed after captions or chapters were added. Check that they still fit."


def live(video: Video, links: Links | None = None) -> VideoView:
    """The video as the API shows it, with up-to-the-moment progress, queue position and ETA."""
    work, position, eta = leases.running_work(video), admission.position(video), None
    if position and (pace := stats.seconds_per_video()):
        eta = round(position * pace)
    elif video.started_at and not video.state.settled and (done := progress(video, work)):
        eta = round((clock() - video.started_at) * (1 - done) / done)
    return show(video, links, work).but(queue_position=position, eta_seconds=eta)


def progress(video: Video, running: Work) -> float:
    """The video's progress from 0 to 1, over the outputs that it is now waiting for.

    Outputs that finished earlier do not count, so adding a profile to a finished video starts the
    progress again from 0.
    """
    if video.state is State.FINISHED:
        return 1

    def counts(output: Output) -> bool:
        is_from_earlier = (output.started_at or 0) < (video.started_at or math.inf)
        return video.is_awaited(output) and not (output.state is State.FINISHED and is_from_earlier)

    return _share_done(list(filter(counts, video.live_outputs)), running)


def _share_done(outputs: list[Output], running: Work) -> float:
    """The fraction of these outputs' work that is done.

    Finished encoding counts as 0.98, not 1, because quality checks run after it.
    """
    done = sum(output.work_done + running.get(output.id, 0) for output in outputs)
    total = sum(output.work_total for output in outputs)
    return round(0.98 * min(done / total, 1), 3) if total else 0


def warnings(video: Video) -> list[str]:
    workflows = (*video.live_outputs, video.source, video.delivery)
    texts = [text for workflow in workflows for text in workflow.warnings]
    if any(track.needs_a_look for track in video.tracks):
        texts.append(CHECK_TRACKS)
    if seconds := video.main_output.seconds:
        texts += [tracks.past_the_end(each, seconds) for each in video.tracks if each.unplaced]
    if video.move and video.move.error:
        risk = " A CDN or an earlier presigned URL still reaches them." if video.private else ""
        texts.append(
            f"The video's files cannot be moved, as storage fails ({video.move.error}).{risk}"
        )
    return list(dict.fromkeys(texts))


def show(video: Video, links: Links | None = None, running: Work | None = None) -> VideoView:
    links, running = links or Links(video), running or {}
    outputs, main, cached = video.live_outputs, video.main_output, _cached_bytes(video)
    offers = [offer for offer in published.offers(video) if offer.item.role != "sheet"]
    files = [
        _file(offer, links)
        for offer in sorted(offers, key=lambda offer: offer.item.role != "media")
        if links.download or Right.to_file(offer.item.role, offer.name) is not Right.DOWNLOAD
    ]

    def first(role: str, *formats: str) -> str | None:
        fitting = (f for f in files if f.role == role and (not formats or f.format in formats))
        return next((file.url for file in fitting), None)

    def url(output: Output, name: str) -> str:
        return links.play(video.live.public_name(output.name, name), Right.STREAMING)

    def image(name: str, right: Right) -> str:
        return f"{links.play(name, right)}?v={images_version}"

    has_frames, images_version = video.playable and main.renditions, published.images_version(video)
    # A required output's HLS stream is listed even while it is being encoded. If the output is
    # optional or was added later, its stream is listed only once it has passed its quality checks.
    streams = [o for o in outputs if o.streams and (o.checked or video.is_decisive(o))]
    streams = sorted(streams, key=lambda output: output is not main) if video.playable else []
    embed_url, poster = links.embed() if video.playable else None, published.first(video, "poster")
    is_counted = video.playable and settings().count_views
    has_transcript = published.spoken_track(video) is not None
    return VideoView(
        id=video.id,
        name=video.name,
        owner=video.owner,
        state=video.state,
        progress=progress(video, running),
        playable=video.playable,
        attempts=video.tally.attempts,
        lock_version=video.lock_version,
        error=video.error,
        next_try_at=moment(video.next_try) if video.next_try else None,
        warnings=warnings(video),
        checks=[check for output in outputs for check in output.checks],
        priority=video.priority,
        queue_position=None,
        eta_seconds=None,
        private=video.private,
        embed_sites=list(video.embed_sites),
        external_id=video.external_id,
        metadata=video.metadata,
        profiles=list(video.live.outputs),
        profile_states={o.name: _profile(video, o, running, cached.get(o.id, 0)) for o in outputs},
        revision=_revision(video, running),
        trim=video.live.trim,
        source_url=redacted(video.source.url) if video.source.url else None,
        source_bytes=video.source.size,
        stored_bytes=video.stored_bytes + sum(cached.values()),
        duration=main.seconds,
        created_at=moment(video.created_at),
        finished_at=moment(video.settled_at) if video.settled_at else None,
        renditions=[rendition for output in outputs for rendition in output.renditions],
        hls_url=url(streams[0], "master.m3u8") if streams else None,
        dash_url=next((url(o, "manifest.mpd") for o in streams if o.recipe.dash), None),
        mp4_url=first("media", "mp4") or first("media", "m4a"),
        poster_url=links.play(poster.name, Right.IMAGES) if poster else None,
        thumbnail_url=image("thumbnail.jpg", Right.IMAGES) if poster or has_frames else None,
        animated_url=image("animated.webp", Right.ANIMATION) if has_frames else None,
        storyboard_url=first("storyboard"),
        chapters_url=first("chapters"),
        transcript_url=links.play(published.TRANSCRIPT, Right.TEXT) if has_transcript else None,
        embed_url=embed_url,
        embed_html=embedding.code(embed_url, published.shape(video)) if embed_url else None,
        report_url=links.play(views.NAME, Right.STREAMING) if is_counted else None,
        streams={output.name: url(output, "master.m3u8") for output in streams},
        outputs=files,
        destinations=[
            DestinationView(
                url=redacted(place.url),
                secondary_url=redacted(place.secondary_url) if place.secondary_url else None,
                delivered_to=place.delivered_to,
            )
            for place in video.destinations
        ],
    )


def _cached_bytes(video: Video) -> dict[str, int]:
    """The total sizes of the segments and images that were made on request and cached in storage.

    The result maps an output's id to the bytes of its cached segments, and an image folder's name
    to the bytes of its cached images.
    """
    plan_ids = {o.id: o.plan_id for o in video.live_outputs if o.hls and o.plan_id and not o.whole}
    folders = [layout.cache(layout.media(video), plan_id) for plan_id in plan_ids.values()]
    images = layout.image_folders(video)
    folders += [layout.media(video) + folder for folder in images]
    return dict(zip([*plan_ids, *images], cache.bytes_in(video.id, folders), strict=True))


def _profile(video: Video, output: Output, running: Work, cached_bytes: int) -> ProfileView:
    def of(each: Output) -> RemakeView:
        done = 1 if each.state is State.FINISHED else _share_done([each], running)
        return RemakeView(state=video.state_of(each), progress=done, error=each.error)

    remake = video.next and video.output(output.name, video.next)
    remade = of(remake) if remake and remake.id != output.id else None
    # `remade` describes this profile's new encode for a pending trim, source replacement or
    # re-encode. If that pending change has failed, the encode will not continue, so show it as
    # failed too.
    if remade and video.next_error and not remade.state.settled:
        remade = remade.but(state=State.FAILED)
    return ProfileView(
        **dict(of(output)),
        need=video.live.need_of(output),
        whole=output.whole,
        stored_bytes=output.stored_bytes + cached_bytes,
        remake=remade,
    )


def _revision(video: Video, running: Work) -> RevisionView | None:
    if not (version := video.next):
        return None
    needed, source = (
        [video.outputs[key] for key in version.waits_for],
        video.sources[version.source],
    )
    is_under_way = any(output.state is not State.PENDING for output in needed)
    usual = (
        State.TRANSCODING if is_under_way else source.state if source.is_awaited else State.PENDING
    )
    errors = (workflow.error for workflow in (source, *needed) if workflow.error)
    return RevisionView(
        state=State.FAILED if video.next_error else usual,
        progress=_share_done(needed, running),
        error=video.next_error or next(errors, None),
        profiles=list(version.outputs),
        new_source=version.source != video.live.source,
        trim=version.trim,
    )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def _file(offer: Offer, links: Links) -> OutputView:
    name, item, output = offer
    track = None if isinstance(item, File) else item
    return OutputView(
        name=name,
        format=PurePosixPath(name).suffix.lstrip("."),
        role=item.role,
        profile=output.name if not track or track.origin == "source" else None,
        language=(track and track.language) or None,
        label=(track.title if track else item.label) or None,
        forced=bool(track and track.forced),
        automatic=bool(track and track.automatic),
        bytes=item.size,
        url=links.play(name, Right.to_file(item.role, name)),
    )
