"""Follow, list, change and delete videos."""

import re
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic import Field, field_validator

from reelq.base import ids
from reelq.base.record import Record, example
from reelq.durability import deletion, records, restore
from reelq.ingest.options import Details, OwnerName
from reelq.library import actions
from reelq.library.schema import SaidView, VideoView
from reelq.playback import tracks, views
from reelq.playback.views import Figures
from reelq.state.records import videos
from reelq.state.search.selection import Selection
from reelq.workflow.events import Event
from reelq.workflow.task import State
from reelq.workflow.video import Video
from webapp.api.blueprint import THE_VIDEO, VIDEOS, OfVideo, Signing, api, json_of, shown
from webapp.playback import recent
from webapp.server import owners

# While a list of videos is being built, it blocks gevent's event loop. After this many seconds, the
# request pauses to let other requests run.
_LONGEST_TURN = 0.01


class Filter(Signing):
    state: State | None = None
    owner: OwnerName | None = None
    private: bool | None = None
    created_after: datetime | None = Field(None, description="At or after this time.")
    created_before: datetime | None = Field(None, description="Without an offset, both are in UTC.")
    has_failure: bool | None = Field(
        None, description="Whether the video, its revision or one of its profiles has failed."
    )
    external_id: str | None = None
    search: str | None = Field(
        None,
        max_length=200,
        description="Parts of the name or external id, words in the captions, or an id.",
    )
    cursor: str | None = Field(
        None, pattern=f"^{ids.PATTERN}$", description="An earlier page's `next`."
    )
    limit: int = Field(50, ge=1, le=200)

    @field_validator("created_after", "created_before", mode="before")
    @classmethod
    def _with_its_plus(cls, text: Any) -> Any:
        """Restore the plus of an offset such as `+02:00`, which arrives as a space if unescaped."""
        return re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", text) if text else None

    def selection(self) -> Selection:
        def seconds(moment: datetime | None) -> float | None:
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None

        return Selection(
            owner=owners.own(self.owner),
            created_after=seconds(self.created_after),
            created_before=seconds(self.created_before),
            **self.model_dump(include={"state", "private", "has_failure", "external_id", "search"}),
        )


class Page(Record):
    videos: list[VideoView]
    next: str | None = Field(description="The next page's `cursor`.")
    total: int | None = Field(
        description="Matches on all pages. Null if a search finds over 1,000."
    )


class Timeline(Record):
    events: list[Event]


class Changes(Details):
    """Omitted fields stay unchanged. Null clears a text field, such as `owner` or `webhook_url`."""

    model_config = example(name="Lesson 1")


def _as_found(found: Iterable[Video], query: Filter) -> Iterator[VideoView]:
    """Yield each video's API view, with the caption that matches the search, if there is one.

    A long list pauses now and then, so that the event loop can serve other requests.
    """
    paused_at = time.monotonic()
    for video in found:
        if time.monotonic() - paused_at > _LONGEST_TURN:
            time.sleep(1e-4)  # With sleep(0), gevent would not poll for other requests.
            paused_at = time.monotonic()
        said = tracks.moment(video, query.search)
        yield shown(video, query).but(said=said and SaidView(time=said.time, text=said.text))


def find_page(query: Filter) -> Page:
    restore.require_restored()
    selection = query.selection()
    found, cursor = selection.page(records.find_many, query.limit, query.cursor)
    # If this is the only page, its length is the total, which saves a second search.
    total = selection.total() if query.cursor or cursor else len(found)
    return Page(videos=list(_as_found(found, query)), next=cursor, total=total)


@api.get("/videos", tags=[VIDEOS], responses={200: json_of("Page", "One page")})
@owners.for_owners
def list_videos(query: Filter) -> Page:
    """List videos, newest first."""
    return find_page(query)


@api.get("/videos/<video_id>", tags=[VIDEOS], responses={200: THE_VIDEO})
def get_video(path: OfVideo, query: Signing) -> VideoView:
    """Get a video."""
    return shown(records.find_for_good(path.video_id), query)


@api.patch("/videos/<video_id>", tags=[VIDEOS], responses={200: THE_VIDEO})
def update_video(path: OfVideo, body: Changes) -> VideoView:
    """Change a video's details.

    If the change makes the video private, the reply is sent only after the video's public URLs have
    stopped working.
    """
    if is_given_away := "owner" in body.model_fields_set:
        owners.require(body.owner)
    video = actions.set_details(path.video_id, body)
    # Web processes briefly cache a video's privacy and owner for playback. If either has changed
    # (`move` means that the files must move between public and private storage), reply only after
    # those caches have expired.
    if video.move or is_given_away:
        time.sleep(recent.FRESH_SECONDS)
    return shown(video)


@api.delete("/videos/<video_id>", tags=[VIDEOS], responses={204: None})
def delete_video(path: OfVideo) -> tuple[str, int]:
    """Delete a video, with its source and outputs."""
    deletion.delete(path.video_id)
    return "", 204


@api.get("/videos/<video_id>/events", tags=[VIDEOS], responses={200: Timeline})
def get_events(path: OfVideo) -> Timeline:
    """Get a video's recent state changes and processing attempts, oldest first."""
    return Timeline(events=videos.timeline(records.find(path.video_id)))


@api.get("/videos/<video_id>/views", tags=[VIDEOS], responses={200: Figures})
def get_views(path: OfVideo) -> Figures:
    """Get how often a video is watched, which parts of it, and how well it plays."""
    return views.figures(records.find(path.video_id))
