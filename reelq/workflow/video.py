"""The record of one video: a source, and a set of outputs made from it.

`published.py` says which files it offers.
"""

import re
from typing import Any, Literal

from pydantic import Field

from reelq.base.record import Record
from reelq.workflow.addressees import Destination, Webhook
from reelq.workflow.file import File
from reelq.workflow.output import Check, Error, Need, Output, RemoteJob, State, Workflow
from reelq.workflow.slot import Slot
from reelq.workflow.source import Source
from reelq.workflow.steps import Stage

FORMAT_VERSION = 2
Priority = Literal["high", "normal", "low"]
PRIORITIES: tuple[Priority, ...] = ("high", "normal", "low")


class IdempotencyKey(Record):
    """Only one video may have this key; `request` tells a repeat from a different request."""

    key: str
    request: str = ""


class Tally(Record):
    """Counts that only ever grow."""

    attempts: int = 0
    worker_seconds: float = 0
    encoded_seconds: float = 0
    events: int = 0
    messages: int = 0  # Webhook messages.


class Retired(Record):
    """An output that has been replaced. Viewers may still be playing it."""

    until: float
    output: Output


class Revision(Workflow):
    """Other profiles, another source or both. Its outputs are remakes that take over together.

    Its own only step fetches the source. `revising.py` has its life.
    """

    source: Source | None = None  # None keeps the video's.
    profiles: tuple[str, ...]
    plain_profile: str
    priority: Priority | None = None  # None keeps the video's.
    # Its outputs, until the source is there and while it is stopped. They then hinder nothing.
    parked: dict[str, Output] = Field(default_factory=dict)


class Leftovers(Record):
    """What the video does not use now, and must not forget yet."""

    # Folders that a request is writing to, and when each is given up.
    arriving: dict[str, float] = Field(default_factory=dict)
    retired: dict[str, Retired] = Field(default_factory=dict)  # By the output's key.
    # Jobs that the remote encoder has not yet been told to cancel.
    remote_jobs: tuple[RemoteJob, ...] = ()

    @property
    def next_deadline(self) -> float | None:
        deadlines = (*self.arriving.values(), *(each.until for each in self.retired.values()))
        return min(deadlines, default=None)


class Video(Record):
    id: str
    play_key: str
    created_at: float
    name: str = ""
    priority: Priority = "normal"
    private: bool = False
    # After `private` has changed: its files are being copied to their new place, or cleared from
    # the old one.
    move: Literal["copying", "clearing"] | None = None
    embed_sites: tuple[str, ...] = ()  # If there are any, no other site may frame its player.
    external_id: str | None = None
    number: int | None = None  # A second id, for API clients that need an integer.
    once: IdempotencyKey | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    imported: dict[str, str] = Field(default_factory=dict)  # Digests of what an import last gave.
    base_url: str = ""
    webhooks: tuple[Webhook, ...] = ()
    destinations: tuple[Destination, ...] = ()
    # Master playlists over several outputs. Each gives its outputs' paths at the destination.
    playlists: dict[str, dict[str, str]] = Field(default_factory=dict)

    source: Source = Source()
    outputs: dict[str, Output] = Field(default_factory=dict)
    remakes: dict[str, Output] = Field(default_factory=dict)  # Each will replace its namesake.
    captions: dict[str, File] = Field(default_factory=dict)  # Added, or made from its speech.
    supplied: dict[str, File] = Field(default_factory=dict)  # A user's poster and chapters.
    hidden: tuple[str, ...] = ()  # The names of outputs' files that a user has removed.
    plain_profile: str | None = None  # See `public_name`. None means the first.
    revision: Revision | None = None
    own: Workflow = Workflow()  # Fetches the source, and delivers the required outputs.

    lock_version: int = 0
    admitted: bool = False  # It has a place among the videos being worked on.
    slots: dict[str, Slot] = Field(default_factory=dict)
    leftovers: Leftovers = Leftovers()
    tally: Tally = Tally()
    started_at: float | None = None
    changed_at: float = 0
    expiring: bool = False  # Its retention has ended, and it is about to be deleted.

    # `advance` derives these from the workflows.
    state: State = State.PENDING
    error: Error | None = None
    settled_at: float | None = None

    @property
    def running_revision(self) -> Revision | None:
        return self.revision if self.revision and not self.revision.state.settled else None

    @property
    def is_zencoder_job(self) -> bool:
        return self.number is not None

    def is_fixed(self, profile: str) -> bool:
        """Whether a Zencoder job asked for it. The job's replies and destinations name it."""
        return self.is_zencoder_job and bool(re.fullmatch(r"output\d+", profile))

    def workflow(self, name: str) -> Workflow:
        """While a revision runs, it stands in for the video's own workflow, which is over."""
        return self.in_work(name) if name else self.running_revision or self.own

    def is_revised(self, name: str) -> bool:
        """Whether the steps of this name's workflow are for the running revision."""
        revision = self.running_revision
        return bool(revision and (not name or (name in revision.profiles and not revision.parked)))

    def source_of(self, name: str) -> Source:
        """The source that this name's workflow fetches or reads."""
        new = self.revision.source if self.revision and self.is_revised(name) else None
        return new or self.source

    def with_source_of(self, name: str, source: Source) -> "Video":
        if self.revision and self.revision.source and self.is_revised(name):
            return self.but(revision=self.revision.but(source=source))
        return self.but(source=source)

    @property
    def working_priority(self) -> Priority:
        """Captions alone come after all encoding, so that no other video's playback waits."""
        if revision := self.running_revision:
            return revision.priority or self.priority
        if (speech := self.transcription) and not speech.state.settled:
            others = (each for each in self.workflows if each is not speech)
            return self.priority if any(map(self.can_go_on, others)) else "low"
        return self.priority

    @property
    def transcription(self) -> Output | None:
        return next((output for output in self.outputs.values() if output.transcribes), None)

    def in_work(self, name: str) -> Output:
        """The output that a step of this profile works on: the remake, if there is one."""
        return self.remakes.get(name) or self.outputs[name]

    def with_workflow(self, workflow: Workflow) -> "Video":
        if isinstance(workflow, Revision):
            return self.but(revision=workflow)
        if not isinstance(workflow, Output):
            return self.but(own=workflow)
        if workflow.name in self.remakes:
            return self.but(remakes=self.remakes | {workflow.name: workflow})
        return self.but(outputs=self.outputs | {workflow.name: workflow})

    @property
    def workflows(self) -> list[Workflow]:
        return [self.workflow(""), *(self.outputs | self.remakes).values()]

    @property
    def every_output(self) -> list[Output]:
        """Those that are published, and those that are being made to replace them."""
        parked = self.revision.parked if self.revision else {}
        return [*self.outputs.values(), *self.remakes.values(), *parked.values()]

    @property
    def revised_outputs(self) -> list[Output]:
        """What the revision makes, whether it is parked or at work."""
        if not (revision := self.revision):
            return []
        return [revision.parked.get(name) or self.remakes[name] for name in revision.profiles]

    @property
    def has_good_output(self) -> bool:
        return any(output.is_good for output in self.outputs.values())

    @property
    def sources(self) -> list[Source]:
        new = self.revision.source if self.revision else None
        return [self.source, new] if new else [self.source]

    def slots_of(self, workflow: Workflow) -> list[Slot]:
        return [slot for slot in self.slots.values() if slot.step.profile == workflow.name]

    def background_slots_of(self, workflow: Workflow) -> list[Slot]:
        return [slot for slot in self.slots_of(workflow) if not slot.step.viewer]

    def can_go_on(self, workflow: Workflow) -> bool:
        """Whether it is unfinished, and not waiting for another workflow."""
        if workflow.state.settled:
            return False
        if isinstance(workflow, Revision):
            return bool(workflow.parked)
        if not isinstance(workflow, Output):
            decisive = (output for output in self.outputs.values() if output.is_decisive)
            return workflow.stage is not Stage.DELIVER or all(o.checked for o in decisive)
        if workflow.stage is Stage.DELIVER:
            return self.own.state is State.FINISHED
        if workflow.joins and not self.host_of(workflow).checked:
            return False
        if workflow.transcribes and self.is_revised(workflow.name):
            return False  # Its captions would show on the video that is being replaced.
        awaited = (output for output in self.outputs.values() if output.is_awaited)
        if workflow.transcribes and any(map(self.can_go_on, awaited)):
            return False  # It would take workers from what the video waits for.
        return self.source_of(workflow.name).key is not None

    def host_of(self, companion: Output) -> Output:
        assert companion.joins
        return (self.remakes if self.is_revised(companion.name) else self.outputs)[companion.joins]

    def with_its_companions(self, name: str) -> list[str]:
        known = self.outputs | self.remakes
        return [name, *(other for other, output in known.items() if output.joins == name)]

    @property
    def has_work(self) -> bool:
        """A finished video can have some too: an optional output, or a remake."""
        return any(map(self.can_go_on, self.workflows))

    @property
    def is_at_rest(self) -> bool:
        return not (self.has_work or self.slots)

    @property
    def next_try(self) -> float | None:
        """When a step that has failed is next tried."""
        return min((slot.due for slot in self.slots.values() if slot.error), default=None)

    @property
    def is_partly_made(self) -> bool:
        """Whether viewers may still have more of it encoded, though it is finished."""
        return any(output.checked and not output.whole for output in self.outputs.values())

    @property
    def awaits_download(self) -> bool:
        source = self.source_of("")
        return source.url is not None and not (source.key or source.expired)

    @property
    def output_keys(self) -> set[str]:
        """Of every output whose plan and segments must be kept."""
        return {*(output.key for output in self.every_output), *self.leftovers.retired}

    @property
    def main_output(self) -> Output:
        """The one that a player shows: HLS if there is any, and a GIF only if nothing else is."""
        return min(
            self.outputs.values(),
            key=lambda output: (
                output.joins is not None,
                output.skipped,
                output.need is not Need.REQUIRED,
                not output.hls,
                output.format == "gif",
                not output.plays_in_browsers,
            ),
        )

    @property
    def playable(self) -> bool:
        main = self.main_output
        return main.streams or main.is_good

    @property
    def duration(self) -> float | None:
        return self.main_output.seconds

    @property
    def is_stored_privately(self) -> bool:
        return self.private != (self.move == "copying")

    @property
    def checks(self) -> list[Check]:
        return [check for output in self.outputs.values() for check in output.checks]

    @property
    def warnings(self) -> list[str]:
        workflows = (*self.outputs.values(), self.own)
        return list(dict.fromkeys(text for workflow in workflows for text in workflow.warnings))

    @property
    def stored_bytes(self) -> int:
        sources = sum(source.size for source in self.sources if source.key)
        return sources + sum(output.stored_bytes for output in self.every_output)

    def new_key(self, name: str) -> str:
        """For an output that is made in this change, and may take another's place."""
        return f"{name}.{self.lock_version}"

    @property
    def plainly_named(self) -> str:
        """The profile whose files have plain names."""
        return self.plain_profile or next(iter(self.outputs))

    def public_name(self, profile: str, name: str) -> str:
        """The first profile's files have plain names; the others' start with their profile's."""
        return name if profile in ("", self.plainly_named) else f"{profile}.{name}"

    def name_in_work(self, profile: str, name: str) -> str:
        """The public name of a file that a step makes now."""
        if self.revision and self.is_revised(profile):
            return name if profile == self.revision.plain_profile else f"{profile}.{name}"
        return self.public_name(profile, name)
