"""The keys in Redis, format version 3. Most are indexes, which can be rebuilt from the hashes."""

from typing import Literal

from reelq.workflow.task import Priority, State

# The two waiting lines: a video is admitted to download its source, if that is a URL, and then
# admitted again to be encoded. See `queue/admission.py`.
Line = Literal["download", "encode"]
LINES: tuple[Line, ...] = ("download", "encode")


def video(video_id: str) -> str:
    """The hash that holds all of a video. `fields.py` lists its fields."""
    return f"reelq:video:{video_id}"


# Sorted by id, which is by age
ALL = "reelq:videos"
CAPTIONED = "reelq:captioned"
REVISING, REVISION_FAILED = "reelq:revising", "reelq:revision-failed"
PROFILE_FAILED = "reelq:profile-failed"  # Videos that have not failed, though a profile has.
MOVE_FAILED = "reelq:move-failed"
PARTLY_MADE = "reelq:partly-made"  # On-demand videos, which keep a segment cache.


def listed(owner: str | None, state: State | None = None, private: bool | None = None) -> str:
    """The index of the videos that match these filters. Each combination has its own index."""
    key = f"reelq:state:{state}" if state else ALL
    key += "" if private is None else ":private" if private else ":public"
    return f"{key}:of:{owner}" if owner else key


def in_state(state: State) -> str:
    return listed(None, state)


def with_external_id(external_id: str) -> str:
    return f"reelq:external:{external_id}"


# Sorted by owner, and then by id. `queue/lines.py` describes the members.
def waiting(priority: Priority, line: Line = "encode") -> str:
    return (
        f"reelq:waiting:{priority}" if line == "encode" else f"reelq:waiting-to-download:{priority}"
    )


def busy(priority: Priority, line: Line = "encode") -> str:
    return f"reelq:busy:{priority}" if line == "encode" else f"reelq:downloading:{priority}"


def waiting_since(priority: Priority) -> str:
    """The videos that wait in either line, sorted by when they began to wait."""
    return f"reelq:waiting-since:{priority}"


def numbers(owner: str | None) -> str:
    """The videos that came through Zencoder's API, sorted by their jobs' numbers."""
    return f"reelq:numbers:of:{owner}" if owner else "reelq:numbers"


# Sorted by time
LEASES = "reelq:leases"  # When each running attempt's lease expires.
DUE = "reelq:due"  # When a video's handed-out steps should be in their queue.
RETRYING = "reelq:retrying"  # When a video whose step has failed is next tried.
MOVING = "reelq:moving"  # When to go on moving the files of a video whose privacy has changed.
DELETION_WEBHOOKS = "reelq:farewells"  # When a deleted video's webhook is next tried.
UNSAVED = "reelq:unsaved"  # When a video should next be saved, and its garbage collected.
# Like UNSAVED, but at low priority, as for a whole library after an upgrade.
BACKLOG = "reelq:upgrading"
GARBAGE = "reelq:garbage"  # When to delete files that a video has dropped, even while it has work.
CACHED = "reelq:cached"  # When each cached segment was last asked for.
OUTBOX = "reelq:unsent"  # When each webhook message is next tried.
UNCLAIMED = "reelq:unclaimed"  # When to delete the files of an upload that made no video.
DELETED = "reelq:deleted"  # When a deleted video's files get their last sweep.
# When a video's next unfinished upload or retired output may be deleted.
LEFTOVERS = "reelq:leftovers"
REMOTE_CANCELS = "reelq:remote-cancels"  # When to tell the remote that a job is not wanted.
UNSAVED_COUNTS = "reelq:unsaved-counts"  # When to add each subject's latest counts to storage.
CREATED_LATE = "reelq:created-late"  # `created_at`, where it is later than the time in the id.
FINISHED_WITH_SOURCE = "reelq:finished-with-source"
FAILED_SINCE = "reelq:failed-since"

PLAY_KEYS = "reelq:play-keys"  # Maps each play key to its video's id.
ONCE = "reelq:once"  # Maps each idempotency key to its video's id.
OWNERS = "reelq:owners"  # The owners' names, sorted.
LAST_ADMITTED = "reelq:last-admitted"  # For each waiting line, the owner who last had a turn.
COUNTERS = "reelq:counters"
TEXTS = "reelq:texts"  # Each video's searchable words. See `search/names.py`.
ENDINGS = "reelq:endings"  # The suffixes of the words in TEXTS.
IMPORTED = "reelq:imported"  # Imported files, by their fingerprints.
VIEWERS = "reelq:viewers"  # Viewers whose segments are being encoded. See `playback/limits.py`.
TOTALS = "reelq:totals"
TOKENS = "reelq:tokens"
RESTORED = "reelq:restored"  # See `trust.py`.
PULSE = "reelq:pulse"  # A counter that only grows, so that a lower value reveals a rollback.
DEPLOYMENT = "reelq:deployment"  # The ids of this Redis and of the storage that it belongs to.
CHANGES = "reelq:changes"  # A pub/sub channel, with the id of each video that changes.
HEALTH = "reelq:health"  # Health checks write this key.
HTTP = "reelq:http"  # Counts of requests, over all web processes.
SCHEDULER_ALIVE = "reelq:scheduler-alive"

# These replace RQ's global registries, which another application on this Redis may also use.
QUEUES = "reelq:queues"
WORKERS = "reelq:workers"
SCHEDULED_JOBS = "reelq:scheduled-jobs"


def minute(number: int) -> str:
    """The seconds of video encoded in one minute, counted from the epoch."""
    return f"reelq:minute:{number}"


def upload(upload_id: str) -> str:
    return f"reelq:tus:{upload_id}"


def ticket(ticket_id: str) -> str:
    return f"reelq:ticket:{ticket_id}"


def turn(chore: str) -> str:
    """A lock that lets one process at a time run the chore."""
    return f"reelq:turn:{chore}"


def allowance(name: str, viewer: str) -> str:
    return f"reelq:allowance:{name}:{viewer}"


def cache(video_id: str) -> str:
    """The size of each cached file, by its key in storage, and the total of each folder."""
    return f"reelq:cache:{video_id}"


def sizes(owner: str) -> str:
    """The stored bytes of each of an owner's videos, and their total. See `usage.py`."""
    return f"reelq:sizes:{owner}"


def reservations(owner: str) -> str:
    return f"reelq:reservations:{owner}"


def counts(subject: str) -> str:
    """What has been counted for a video or an owner since it was last saved. See `counts.py`."""
    return f"reelq:counts:{subject}"


def view(digest: str) -> str:
    """What one view has reported so far."""
    return f"reelq:view:{digest}"


def views_begun(digest: str) -> str:
    """How many views of one video one client has begun in this hour."""
    return f"reelq:views-begun:{digest}"


def claim(video_id: str, address: object) -> str:
    """A lock that exists while a job is making this segment or image, or is about to."""
    return f"reelq:claim:{video_id}:{address}"


def position(viewer: str, plan_id: str, kind: str) -> str:
    """The address of the picture or sound segment that a viewer last asked for."""
    return f"reelq:position:{viewer}:{plan_id}:{kind}"


def waited_for(video_id: str, address: object) -> str:
    """A key that exists while a request waits for this segment or image."""
    return f"reelq:waited-for:{video_id}:{address}"


def encoding_cost(plan_id: str, track: str) -> str:
    return f"reelq:cost:{plan_id}:{track}"


def wake(worker: str) -> str:
    """A list that wakes the worker: each of its jobs pushes its process id as it ends."""
    return f"reelq:wake:{worker}"
