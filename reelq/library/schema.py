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
    """A base model whose fields' docstrings become their descriptions in the API documentation."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class RemakeView(Described):
    state: State
    progress: float
    """The fraction of the work that is done, from 0 to 1."""
    error: Error | None
    """Why the work has failed, or why it is waiting for a retry."""


class ProfileView(RemakeView):
    need: Need
    """Whether the video waits for this profile, and whether the video fails if the profile does."""
    whole: bool
    """False until all of the profile's output is encoded and checked."""
    stored_bytes: int
    """The size of the profile's files and segments in storage, including cached segments."""
    remake: RemakeView | None
    """Set while the profile is being encoded again."""


class RevisionView(RemakeView):
    profiles: list[str]
    """The profiles that the video will have."""
    new_source: bool
    """Whether the source is being replaced."""
    trim: Trim
    """The trim that the video will have."""


class OutputView(Described):
    name: str
    """The file's name, which is the last part of its URL."""
    format: str
    """The file's extension."""
    role: Role
    """The file's purpose. A download is `media`, and a file from your own step is `extra`."""
    profile: str | None
    """The profile that made the file. Null if a person added it, or speech recognition made it."""
    language: str | None
    """The language of captions, as a tag such as `pt-BR`."""
    label: str | None
    """The name that a player shows for captions, or the size of an image."""
    forced: bool
    """Whether these are forced captions, which translate only what is not in the audio's language.
    """
    automatic: bool
    """Whether speech recognition wrote these captions, and no person has corrected them."""
    bytes: int
    """The file's size. For captions and chapters, the size of the whole track, before any trim."""
    url: str


class SaidView(Described):
    time: float
    """When the words are said, in seconds. Pass it to the embed as `t`."""
    text: str
    """The caption at that time."""


class DestinationView(Described):
    url: str
    secondary_url: str | None
    delivered_to: str | None
    """Which URL has received the outputs: `primary` or `secondary`. Null until then."""


class VideoView(Described):
    id: str
    """The video's id, which never changes. Ids sort by age."""
    name: str
    """The name that you gave the video, or else the file's name."""
    owner: str | None
    """Your own name for the user whom the video belongs to."""
    state: State
    """`finished` means that the outputs were checked against the source."""
    progress: float
    """Progress of the work that the video is waiting for, from 0 to 1."""
    playable: bool
    """Whether `embed_url` plays. With HLS, that is long before `finished`."""
    attempts: int
    """The number of attempts: 1, plus 1 for each retry."""
    lock_version: int
    """Grows with each change, so it tells which of two copies of the video is newer."""
    error: Error | None
    """Why the video has failed or, while it is `pending`, why it is waiting."""
    next_try_at: datetime | None
    """When a step that has failed is tried again."""
    warnings: list[str]
    """What was left out or repaired, in words that you can show to the owner."""
    checks: list[Check]
    """The checks that were run on the outputs, and their results."""
    priority: Priority
    """Videos with a higher priority are encoded first."""
    queue_position: int | None
    """Until the video starts: 1, plus the number of unfinished videos ahead of it."""
    eta_seconds: int | None
    """An estimate of the seconds until the video is finished."""
    private: bool
    """Whether the video is private. A private video's URLs are signed, and expire."""
    embed_sites: list[str]
    """If not empty, only these sites may embed the video."""
    external_id: str | None
    """Your own id for the video."""
    metadata: dict[str, Any]
    """Whatever you have stored with the video."""
    profiles: list[str]
    """The names of the video's profiles."""
    profile_states: dict[str, ProfileView]
    """Each profile's own state, by its name."""
    revision: RevisionView | None
    """A replacement, trim, new encode or repair that is under way or has failed."""
    trim: Trim
    """The part of the source that viewers get."""
    source_url: str | None
    """The URL that the source was fetched from, without credentials or query."""
    source_bytes: int
    """The size of the source."""
    stored_bytes: int
    """The size of the source and of all outputs in storage."""
    duration: float | None
    """The length of what plays, in seconds."""
    created_at: datetime
    """When the video was accepted."""
    finished_at: datetime | None
    """When the video finished, failed or was cancelled."""
    renditions: list[Rendition]
    """The video's renditions: one entry for each resolution of each profile."""
    hls_url: str | None
    """The master playlist, for any HLS player."""
    dash_url: str | None
    """The DASH manifest, if a profile has `dash`."""
    mp4_url: str | None
    """The MP4 file to download (or else the M4A audio file), once it has passed its checks."""
    poster_url: str | None
    """A JPEG to show before the video plays."""
    thumbnail_url: str | None
    """The poster, or any frame, at any size. Add `&time=`, `&width=`, `&height=` or `&fit=`."""
    animated_url: str | None
    """A silent preview. Add `&start=`, `&end=`, `&width=` or `&fps=`."""
    storyboard_url: str | None
    """A WebVTT file that names a thumbnail for each moment, for previews on a seek bar."""
    chapters_url: str | None
    """The video's chapters, as WebVTT."""
    transcript_url: str | None
    """The plain text of the video's captions."""
    said: SaidView | None = None
    """In search results: where the search words are spoken, if that is why the video was found."""
    embed_url: str | None
    """The player's own page, for an iframe."""
    embed_html: str | None
    """HTML for a responsive iframe of `embed_url`, in the video's aspect ratio."""
    report_url: str | None
    """Where a player of your own reports its views. Null if views are not counted."""
    streams: dict[str, str]
    """The master playlist of each profile that has HLS."""
    outputs: list[OutputView]
    """The video's files, apart from playlists and segments. Downloads come first."""
    destinations: list[DestinationView]
    """Where the outputs are copied to."""
