"""Follow, list, change and delete videos."""

import time
from collections.abc import Iterable, Iterator

from pydantic import ConfigDict, Field

from reelq.base.record import Record
from reelq.durability import deletion, records, restore
from reelq.ingest.options import Details
from reelq.library import actions
from reelq.library.schema import SaidView, VideoView
from reelq.playback import tracks
from reelq.state.records import videos
from reelq.state.search import listing
from reelq.workflow.events import Event
from reelq.workflow.task import State
from reelq.workflow.video import Video
from webapp.api.blueprint import THE_VIDEO, VIDEOS, OfVideo, Signing, api, json_of, shown
from webapp.playback import recent

_LONGEST_TURN = 0.01  # Seconds.


class Filter(Signing):
    state: State | None = None
    external_id: str | None = None
    search: str | None = Field(
        None,
        max_length=200,
        description="Parts of the name or external id, words that are said, or an id.",
    )
    cursor: str | None = Field(
        None, pattern=r"^[0-9a-f]{20}$", description="An earlier page's `next`."
    )
    limit: int = Field(50, ge=1, le=200)


class Page(Record):
    videos: list[VideoView]
    next: str | None = Field(description="The next page's `cursor`.")
    total: int | None = Field(description="On all pages. Null for a search that finds over 1,000.")


class Timeline(Record):
    events: list[Event]


class Changes(Details):
    """What is left out stays as it is. Null clears `name`, `external_id` or `webhook_url`."""

    model_config = ConfigDict(json_schema_extra={"example": {"name": "Lesson 1"}})


def as_found(found: Iterable[Video], query: Filter) -> Iterator[VideoView]:
    """A long list pauses now and then, so that the event loop can serve other requests."""
    paused_at = time.monotonic()
    for video in found:
        if time.monotonic() - paused_at > _LONGEST_TURN:
            time.sleep(1e-4)  # With 0, gevent would not look for other requests.
            paused_at = time.monotonic()
        said = tracks.moment(video, query.search)
        yield shown(video, query).but(said=said and SaidView(time=said.time, text=said.text))


def find_page(query: Filter) -> tuple[list[Video], str | None]:
    restore.require_restored()
    return listing.page(records.find_many, **query.model_dump(exclude=set(Signing.model_fields)))


def total_of(query: Filter, found: list[Video], cursor: str | None) -> int | None:
    """`found` and `cursor` are this page's. If it is the only one, nothing is searched again."""
    if not (query.cursor or cursor):
        return len(found)
    return listing.total(query.state, query.external_id, query.search)


@api.get("/videos", tags=[VIDEOS], responses={200: json_of("Page", "One page")})
def list_videos(query: Filter) -> Page:
    """List videos, newest first."""
    found, cursor = find_page(query)
    return Page(
        videos=list(as_found(found, query)),
        next=cursor,
        total=total_of(query, found, cursor),
    )


@api.get("/videos/<video_id>", tags=[VIDEOS], responses={200: THE_VIDEO})
def get_video(path: OfVideo, query: Signing) -> VideoView:
    """Get a video."""
    return shown(records.find_for_good(path.video_id), query)


@api.patch("/videos/<video_id>", tags=[VIDEOS], responses={200: THE_VIDEO})
def update_video(path: OfVideo, body: Changes) -> VideoView:
    """Change a video's details.

    Once this has made it private, none of its public URLs works.
    """
    video = actions.set_details(path.video_id, body)
    if video.move:  # By then, every web process has learnt who may have its segments.
        time.sleep(recent.FRESH_SECONDS)
    return shown(video)


@api.delete("/videos/<video_id>", tags=[VIDEOS], responses={204: None})
def delete_video(path: OfVideo) -> tuple[str, int]:
    """Delete a video, with its source and outputs."""
    deletion.delete(path.video_id)
    return "", 204


@api.get("/videos/<video_id>/events", tags=[VIDEOS], responses={200: Timeline})
def get_events(path: OfVideo) -> Timeline:
    """Get a video's latest states and attempts, oldest first."""
    return Timeline(events=videos.timeline(records.find(path.video_id)))
