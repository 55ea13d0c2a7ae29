"""The shape of a video in the API, in webhooks and in `video.json`. `view.py` fills it in."""

from datetime import datetime
from typing import Any

from pydantic import ConfigDict

from reelq.base.record import Record
from reelq.planning.trim import Trim
from reelq.workflow.output import Check, Rendition, Role
from reelq.workflow.task import Error, Priority, State
from reelq.workflow.version import Need


class Described(Record):
    """The text below each field is its description in the API's documentation."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class RemakeView(Described):
    state: State
    progress: float
    """From 0 to 1."""
    error: Error | None
    """Why it has failed, or waits to try again."""


class ProfileView(RemakeView):
    need: Need
    """Whether the video waits for it, and whether it fails with it."""
    whole: bool
    """False until all of it is encoded and checked."""
    stored_bytes: int
    """What its segments, cached ones too, and its files take in storage."""
    remake: RemakeView | None
    """Set while it is being made again."""


class RevisionView(RemakeView):
    profiles: list[str]
    """Those that the video will have."""
    new_source: bool
    """Whether the source is being replaced."""
    trim: Trim
    """The trim that the video will have."""


class OutputView(Described):
    name: str
    """The last part of its URL."""
    format: str
    """Its extension."""
    role: Role
    """What it is for. A download is `media`, and an own step's file is `extra`."""
    profile: str | None
    """The profile that made it. Null if a person added it, or it was made from the speech."""
    language: str | None
    """Of captions, as a tag such as `pt-BR`."""
    label: str | None
    """What a player calls captions, or the size of a picture."""
    forced: bool
    """Whether captions translate only what the sound does not say."""
    automatic: bool
    """Whether a program has written these captions, and no person has corrected them."""
    bytes: int
    """Of captions and chapters, the size of the whole track, before any trim."""
    url: str


class SaidView(Described):
    time: float
    """In seconds. It is `t` for the embed."""
    text: str
    """The caption there."""


class DestinationView(Described):
    url: str
    secondary_url: str | None
    delivered_to: str | None
    """`primary` or `secondary`, once the outputs are there."""


class VideoView(Described):
    id: str
    """It never changes. Ids sort by age."""
    name: str
    """Yours, or else the file's."""
    owner: str | None
    """Whose it is, by your own name for them."""
    state: State
    """`finished` means that the outputs were checked against the source."""
    progress: float
    """From 0 to 1, of the work that the video is waiting for."""
    playable: bool
    """Whether `embed_url` plays. With HLS, that is long before `finished`."""
    attempts: int
    """1, plus each retry."""
    lock_version: int
    """It grows with each change, and so tells which of two copies is newer."""
    error: Error | None
    """Why it has failed or, while `pending`, why it waits."""
    next_try_at: datetime | None
    """When a step that has failed is tried again."""
    warnings: list[str]
    """What was left out or mended, in words for the owner."""
    checks: list[Check]
    """What the outputs were held to."""
    priority: Priority
    """Higher ones are encoded first."""
    queue_position: int | None
    """Until it starts: 1, plus the unfinished videos ahead of it."""
    eta_seconds: int | None
    """An estimate of the time until it is finished."""
    private: bool
    """If so, the URLs here are signed, and expire."""
    embed_sites: list[str]
    """If there are any, only these sites may embed it."""
    external_id: str | None
    """Your own id for it."""
    metadata: dict[str, Any]
    """Whatever you have stored with it."""
    profiles: list[str]
    """The names of its profiles."""
    profile_states: dict[str, ProfileView]
    """Each profile's own state, by its name."""
    revision: RevisionView | None
    """A replacement, trim, new encode or repair that is under way or has failed."""
    trim: Trim
    """The part of the source that viewers get."""
    source_url: str | None
    """Where the source was fetched, without credentials or query."""
    source_bytes: int
    """The size of the source."""
    stored_bytes: int
    """What it takes in storage: its source, and all that its profiles have made."""
    duration: float | None
    """In seconds, of what plays."""
    created_at: datetime
    """When it was accepted."""
    finished_at: datetime | None
    """When it finished, failed or was cancelled."""
    renditions: list[Rendition]
    """Each size of the picture, for each profile."""
    hls_url: str | None
    """The master playlist, for any HLS player."""
    dash_url: str | None
    """The manifest, if a profile has `dash`."""
    mp4_url: str | None
    """The download, once it is checked."""
    poster_url: str | None
    """A JPEG to show before it plays."""
    thumbnail_url: str | None
    """The poster, or any frame, at any size. Add `&time=`, `&width=`, `&height=` or `&fit=`."""
    animated_url: str | None
    """A silent preview. Add `&start=`, `&end=`, `&width=` or `&fps=`."""
    storyboard_url: str | None
    """WebVTT that names a small picture for each moment."""
    chapters_url: str | None
    """Its chapters, as WebVTT."""
    transcript_url: str | None
    """The plain text of its captions."""
    said: SaidView | None = None
    """In a search, where its words are said, if that is why the video was found."""
    embed_url: str | None
    """The player's own page, for an iframe."""
    embed_html: str | None
    """That iframe, responsive and in the video's shape."""
    report_url: str | None
    """Where a player of your own reports its views. Null if views are not counted."""
    streams: dict[str, str]
    """The master playlist of each profile that has HLS."""
    outputs: list[OutputView]
    """Its files, apart from playlists and segments. Downloads come first."""
    destinations: list[DestinationView]
    """Where the outputs are copied to."""
