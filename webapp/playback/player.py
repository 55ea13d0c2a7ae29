"""The JSON that describes a video to the player in `static/player/`."""

from typing import Literal

from flask import url_for

from reelq.auth.links import Right
from reelq.base import text
from reelq.base.record import Record
from reelq.packaging.hls import distinct
from reelq.planning.plan import LEAD_SECONDS
from reelq.playback import addresses, views
from reelq.settings import settings
from reelq.workflow import published
from reelq.workflow.published import Offer
from reelq.workflow.video import Video

Kind = Literal["video", "sound", "gif", "download"]


class Captions(Record):
    name: str
    url: str | None
    language: str
    label: str
    forced: bool


class Source(Record):
    output: str  # The id of the encode that is played. It changes when the video is encoded again.
    # The id of the video's original file. If `start` changes while this id stays the same, the
    # video was only trimmed, so the player can work out where to resume in the trimmed video.
    source: str
    start: float  # Where the played video starts in the original file, in seconds.
    whole: bool  # False while some segments are not encoded yet.
    kind: Kind
    shape: tuple[int, int] | None
    duration: float | None
    hls: str | None
    # The timestamp of the first frame in the segments, in seconds. The player subtracts it so that
    # playback starts at 0. None unless the video is streamed in reelq's fragmented MP4 segments.
    lead: float | None
    # For a partly encoded video, the height of the rendition whose segments are most likely to be
    # available without waiting for an encode.
    ready: int | None
    file: str | None
    poster: str | None
    storyboard: str | None
    chapters: str | None
    captions: list[Captions]
    # The URL to which the player posts viewing statistics. None if views are not counted.
    reports: str | None


def source(
    video: Video, access: str, right: Right, *, counts_views: bool = True
) -> dict[str, object]:
    """Build the JSON that tells the browser's player what to play.

    Its URLs are paths without a host, and carry the playback token `access`. For a video that
    cannot be played, the JSON has only an `error`.
    """
    main = video.main_output
    if main.skipped:
        return problem("video_skipped")
    if not video.playable:
        return problem(f"video_{main.state}" if main.state.stopped else "not_ready")
    media = main.download
    if media and not right.includes(Right.to_file(media.role, media.name)):
        media = None
    if not (media or main.streams):
        return problem("streaming_only")

    def url(name: str, **query: str) -> str:
        return url_for("playback.play", access=access, name=name, **query)  # type: ignore[arg-type]

    def latest(offer: Offer | None) -> str | None:
        """The file's URL with a cache buster, since a replaced or trimmed file keeps its name."""
        return (
            url(offer.name, v=text.digest(offer.item.path + offer.output.id)[:10])
            if offer
            else None
        )

    playlist = video.live.public_name(main.name, "master.m3u8") if main.streams else None
    if media and main.recipe.format == "ts":  # Browsers play MPEG-TS only through a playlist.
        playlist, media = published.with_id(main, media.name.removesuffix(".ts") + ".m3u8"), None
    captions = published.captions(video)
    return Source(
        output=main.id,
        source=main.source,
        start=main.window.start,
        whole=main.whole,
        ready=addresses.readiest_height(video, main),
        kind=_kind(video),
        shape=published.shape(video),
        duration=main.seconds,
        # `v` is a cache buster: the playlist keeps its name when the video is encoded again.
        hls=url(playlist, v=main.id) if playlist else None,
        lead=LEAD_SECONDS if main.streams else None,
        file=url(published.with_id(main, media.name)) if media else None,
        poster=latest(published.first(video, "poster")),
        storyboard=latest(published.first(video, "storyboard")),
        chapters=latest(published.first(video, "chapters")),
        reports=url(views.NAME) if counts_views and settings().count_views else None,
        captions=[
            Captions(
                name=file.name,
                url=latest(Offer(file.name, file, main)),
                language=file.language,
                label=label,
                forced=file.forced,
            )
            for file, label in zip(captions, distinct([f.title for f in captions]), strict=True)
        ],
    ).model_dump()


def problem(code: str) -> dict[str, object]:
    """The JSON that tells the browser's player to show an error.

    It has only a code, for which the player has its own message, so viewers see no internal
    details.
    """
    return {"error": {"code": code}}


def _kind(video: Video) -> Kind:
    main = video.main_output
    if main.recipe.format == "gif":
        return "gif"
    if not (main.plays_in_browsers or main.recipe.format == "ts"):
        return "download"
    return "video" if main.renditions else "sound"
