"""The record of one video. `published.py` says which files it offers."""

from typing import Any, Literal

from pydantic import Field

from reelq.base.record import Record
from reelq.planning.trim import Trim
from reelq.workflow import pipelines
from reelq.workflow.output import Output, RemoteJob
from reelq.workflow.task import PRIORITIES, Error, Priority, Slot, Stage, State, Step, Workflow
from reelq.workflow.tracks import Tracks
from reelq.workflow.version import Need, Source, Version

FORMAT_VERSION = 3
Part = Literal["all", "media", "hls", "playlist", "still", "source"]
_ALL_SKIPPED = Error(
    code="all_skipped",
    message="Every profile is skipped for this source or trim, so nothing would be left to play.",
)


class Webhook(Record):
    url: str
    # The payload's format. "standard" is reelq's own. Any other, such as "zencoder", imitates that
    # service's notifications, which are sent only when the video finishes, fails or is cancelled.
    style: str = "standard"
    profile: str = ""
    headers: dict[str, str] = Field(default_factory=dict)


class Destination(Record):
    """An external location to which finished files are copied.

    It receives either all of the video's outputs, under `url` as a prefix, or only one profile's.
    """

    url: str
    secondary_url: str | None = None
    profile: str = ""
    part: Part = "all"
    headers: dict[str, str] = Field(default_factory=dict)  # For S3, such as `x-amz-acl`.
    # If set, this destination receives only the still images whose file names have this prefix.
    # Empty means all still images.
    stills: str = ""
    # A template for each still image's file name at the destination, with {{placeholders}}.
    still_name: str = ""
    delivered_to: Literal["primary", "secondary"] | None = None


# If a video was uploaded with a ticket (a permit to upload without the API token), its idempotency
# key is this prefix followed by the ticket. One ticket therefore creates at most one video.
TICKET_PREFIX = "ticket:"


class IdempotencyKey(Record):
    """A key that only one video may have, so that a repeated request creates no second video.

    `request` identifies the request that used the key, to tell a repeat of it from a different
    request with the same key.
    """

    key: str
    request: str = ""


class JobTerms(Record):
    """Extra details of a video that was created through the Zencoder-compatible jobs API.

    For such a video, the codec details and MD5 of each downloadable file are also recorded.
    """

    number: int = 0  # The job's id in that API, whose clients need an integer.
    # The profiles that the job requested. The API's replies and the job's destinations refer to
    # them, so they cannot be removed from the video.
    profiles: tuple[str, ...]
    # HLS master playlists that combine several outputs. The outer key is a master playlist's name.
    # The inner dict maps the profile name of each stream in that playlist to the stream's path,
    # relative to the playlist.
    playlists: dict[str, dict[str, str]] = Field(default_factory=dict)


class Move(Record):
    """An unfinished move of a video's files between public and private storage folders.

    After a change of privacy, the files are first copied to the new folder, and then cleared from
    the old one.
    """

    stage: Literal["copying", "clearing"]
    error: str | None = None  # The storage error that is holding up the move.


class Tally(Record):
    """Running totals over a video's whole life. They only ever grow."""

    attempts: int = 0
    worker_seconds: float = 0
    encoded_seconds: float = 0
    events: int = 0
    messages: int = 0  # How many webhook messages have been created.


class Video(Record):
    id: str
    play_key: str
    created_at: float
    name: str = ""
    owner: str | None = None
    priority: Priority = "normal"
    private: bool = False
    move: Move | None = None
    embed_sites: tuple[str, ...] = ()  # If not empty, only these sites may embed the player.
    external_id: str | None = None
    once: IdempotencyKey | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    # For a video from `reelq import`: a digest of each value last imported, so that a rerun can
    # tell what has changed. The key "source" holds the id of the imported source instead.
    imported: dict[str, str] = Field(default_factory=dict)
    base_url: str = ""
    webhooks: tuple[Webhook, ...] = ()
    destinations: tuple[Destination, ...] = ()
    job: JobTerms | None = None

    live: Version  # The source, trim and outputs that are served to viewers.
    # A pending trim, replacement or re-encode: still being built, or failed.
    next: Version | None = None
    # Outputs that were replaced but are kept for viewers who are still watching. Maps each one's id
    # to the time at which it may be deleted.
    retired: dict[str, float] = Field(default_factory=dict)
    sources: dict[str, Source]
    outputs: dict[str, Output]
    tracks: Tracks = ()
    # The work of copying all the video's required outputs to its destinations (external storage).
    # An output that is optional or is added later is copied by a step of its own.
    delivery: Workflow = Workflow(id="delivery", pipeline="delivery")

    lock_version: int = 0
    # True while this video's steps may be queued. Only a limited number of videos are admitted at
    # once, and the rest wait for their turn.
    admitted: bool = False
    slots: dict[str, Slot] = Field(default_factory=dict)
    # Storage folders that an HTTP request is writing to, each with the time until which garbage
    # collection must spare it.
    arriving: dict[str, float] = Field(default_factory=dict)
    # Jobs at the remote encoder that are no longer needed, and have yet to be cancelled there.
    unwanted_jobs: tuple[RemoteJob, ...] = ()
    tally: Tally = Tally()
    started_at: float | None = None
    changed_at: float = 0
    # True if the video failed, has been kept for as long as configured, and is about to be deleted.
    expiring: bool = False

    # After every change, `scheduling.advance` derives the three fields below from the states of
    # `sources`, `outputs` and `delivery`.
    state: State = State.PENDING
    error: Error | None = None
    settled_at: float | None = None

    # Sources, versions and outputs

    @property
    def source(self) -> Source:
        return self.sources[self.live.source]

    @property
    def versions(self) -> list[Version]:
        return [self.live, self.next] if self.next else [self.live]

    @property
    def latest(self) -> Version:
        """The version (source, trim and outputs) that further changes build on.

        If there is a pending version (`next`) that has not failed, return it. Otherwise return the
        version that is served to viewers (`live`).
        """
        return self.next if self.next and not self.next_error else self.live

    def outputs_of(self, version: Version) -> list[Output]:
        return [self.outputs[output_id] for output_id in version.outputs.values()]

    @property
    def live_outputs(self) -> list[Output]:
        return self.outputs_of(self.live)

    def output(self, profile: str, version: Version | None = None) -> Output | None:
        return self.outputs.get((version or self.live).outputs.get(profile, ""))

    def host_of(self, output: Output) -> Output | None:
        """The output that must pass its checks before `output` can start, or None.

        For example, automatic captions wait for the encode that they belong to.
        """
        version = self.live if self.live.has(output) else self.next
        return self.output(output.recipe.follows or "", version)

    @property
    def transcription(self) -> Output | None:
        return next((output for output in self.live_outputs if output.recipe.language), None)

    # What plays

    @property
    def main_output(self) -> Output:
        """The output that the embedded player plays.

        Outputs of required profiles are preferred to optional or later-added ones. Among equals,
        one with HLS is preferred, and a GIF comes last.
        """
        return min(
            self.live_outputs,
            key=lambda output: (
                output.recipe.follows is not None,
                output.skipped,
                not (output.checked or self.is_decisive(output)),
                self.live.need_of(output) is not Need.REQUIRED,
                not output.hls,
                output.recipe.format == "gif",
                not output.plays_in_browsers,
            ),
        )

    @property
    def window(self) -> Trim:
        """The time range of the source that viewers see. Time 0 in the API is its start."""
        return self.main_output.window

    @property
    def playable(self) -> bool:
        main = self.main_output
        return main.streams or main.is_good

    @property
    def has_good_output(self) -> bool:
        return any(output.is_good for output in self.live_outputs)

    @property
    def is_partly_made(self) -> bool:
        """Whether a playable on-demand output has segments left to encode on request."""
        playing = (*self.live_outputs, *(self.outputs[key] for key in self.retired))
        return any(output.checked and not output.whole for output in playing)

    @property
    def is_stored_privately(self) -> bool:
        return self.private != bool(self.move and self.move.stage == "copying")

    @property
    def stored_bytes(self) -> int:
        """The size in storage of the video's sources and outputs.

        Replaced outputs are not counted, nor are the cached segments that were encoded on demand.
        """
        sources = sum(source.stored_bytes for source in self.sources.values())
        outputs = (output for output in self.outputs.values() if output.id not in self.retired)
        return sources + sum(output.stored_bytes for output in outputs)

    # Workflows and scheduling

    @property
    def workflows(self) -> list[Workflow]:
        """The video's work: fetching sources, making outputs, and copying files to destinations.

        Replaced outputs are left out. Each item comes after any that it may have to wait for.
        """
        outputs = (output for output in self.outputs.values() if output.id not in self.retired)
        in_order = sorted(
            outputs, key=lambda o: (pipelines.of(o).comes_last, bool(o.recipe.follows))
        )
        return [*self.sources.values(), *in_order, self.delivery]

    def workflow(self, workflow_id: str) -> Workflow:
        return self.outputs.get(workflow_id) or self.sources.get(workflow_id) or self.delivery

    def with_workflow(self, workflow: Workflow) -> "Video":
        if isinstance(workflow, Output):
            return self.but(outputs=self.outputs | {workflow.id: workflow})
        if isinstance(workflow, Source):
            return self.but(sources=self.sources | {workflow.id: workflow})
        return self.but(delivery=workflow)

    def source_of(self, workflow: Workflow) -> Source:
        source_id = workflow.source if isinstance(workflow, Output) else workflow.id
        return self.sources.get(source_id) or self.source

    def slots_of(self, workflow: Workflow) -> list[Slot]:
        return [slot for slot in self.slots.values() if slot.step.workflow == workflow.id]

    def label_of(self, step: Step) -> str:
        """A step's name for people, such as `web-chunk-3`."""
        output = self.outputs.get(step.workflow)
        return f"{output.name}-{step.span.name}" if output else step.span.name

    def is_live(self, workflow: Workflow) -> bool:
        return workflow.id == self.delivery.id or self.live.has(workflow)

    def is_awaited(self, workflow: Workflow) -> bool:
        """Whether the video cannot be `finished` until this work, such as an encode, has ended."""
        is_aside = isinstance(workflow, Output) and (
            workflow.in_background or workflow.recipe.optional
        )
        return self.is_live(workflow) and not is_aside

    def is_decisive(self, workflow: Workflow) -> bool:
        """Whether failure or cancellation of this work also fails or cancels the whole video."""
        is_added = isinstance(workflow, Output) and workflow.name in self.live.added
        return self.is_awaited(workflow) and not is_added

    def can_go_on(self, workflow: Workflow) -> bool:
        """Whether the given work is unfinished, and waits for no other work.

        The work is an encode, the download of a source, or copying outputs to a destination.
        """
        if workflow.state.settled or not (self.is_live(workflow) or self.latest.has(workflow)):
            return False
        if isinstance(workflow, Source):
            return True
        if not isinstance(workflow, Output):
            return all(output.checked for output in self.live_outputs if self.is_decisive(output))
        if workflow.stage is Stage.DELIVER:
            return self.is_live(workflow) and self.delivery.state is State.FINISHED
        if (host := self.host_of(workflow)) and not host.checked:
            return False
        if pipelines.of(workflow).comes_last:
            awaited = filter(self.is_awaited, self.live_outputs)
            if not self.is_live(workflow) or any(map(self.can_go_on, awaited)):
                return False
        return self.source_of(workflow).key is not None or not pipelines.of(workflow).needs_source

    def has_lost_its_source(self, workflow: Workflow) -> bool:
        """Whether this work can never go on, because the source file that it needs has expired."""
        return self.source_of(workflow).expired and pipelines.of(workflow).needs_source

    def state_of(self, output: Output) -> State:
        """The output's state as users see it.

        An unfinished output shows as cancelled if the output that it depends on failed or was
        cancelled.
        """
        host = None if output.state.settled else self.host_of(output)
        is_stranded = host and host.state.stopped and not host.checked
        return State.CANCELLED if is_stranded else output.state

    @property
    def next_error(self) -> Error | None:
        """Why the pending trim, replacement or re-encode has failed, or None if it has not."""
        if not self.next:
            return None
        needed = [self.outputs[output_id] for output_id in self.next.waits_for]
        for workflow in (self.sources[self.next.source], *needed):
            if workflow.state is State.FAILED:
                return workflow.error
        is_built = all(output.checked for output in needed)
        is_empty = not any(output.is_good for output in self.outputs_of(self.next))
        return _ALL_SKIPPED if is_built and is_empty else None

    @property
    def failure(self) -> Error | None:
        """The error of a failed trim, replacement or re-encode, if there is one.

        Otherwise, return the first failure of the version being served: in fetching its source, in
        making an output, or in copying files to the destinations.
        """
        failed = (w.error for w in self.workflows if self.is_live(w) and w.state is State.FAILED)
        return self.next_error or next(failed, None)

    def priority_of(self, workflow: Workflow) -> Priority:
        return "low" if pipelines.of(workflow).comes_last else workflow.priority or self.priority

    @property
    def working_priority(self) -> Priority:
        going = map(self.priority_of, filter(self.can_go_on, self.workflows))
        return min(going, key=PRIORITIES.index, default=self.priority)

    @property
    def has_work(self) -> bool:
        """Whether any of the video's work can proceed now.

        This can be true of a finished video, while an optional output or a re-encode is being made.
        """
        return any(map(self.can_go_on, self.workflows))

    @property
    def is_at_rest(self) -> bool:
        return not (self.has_work or self.slots)

    @property
    def awaits_download(self) -> bool:
        return self.sources[self.latest.source].awaits_download

    @property
    def next_try(self) -> float | None:
        """The Unix time of the earliest retry of a failed step, or None if none is planned."""
        return min((slot.due for slot in self.slots.values() if slot.error), default=None)
