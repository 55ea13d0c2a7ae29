"""The keys in Redis, format version 3. Most are indexes, which can be made from the hashes."""

from typing import Literal

from reelq.workflow.task import Priority, State

# A video needs a place to download its source, if it has a URL, and then one to be encoded.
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
    """Each combination of these filters has its own list, so none costs more than another."""
    key = f"reelq:state:{state}" if state else ALL
    key += "" if private is None else ":private" if private else ":public"
    return f"{key}:of:{owner}" if owner else key


def in_state(state: State) -> str:
    return listed(None, state)


def with_external_id(external_id: str) -> str:
    return f"reelq:external:{external_id}"


# Sorted by owner, and then by id. `queue/lines.py` has their members.
def waiting(priority: Priority, line: Line = "encode") -> str:
    return (
        f"reelq:waiting:{priority}" if line == "encode" else f"reelq:waiting-to-download:{priority}"
    )


def busy(priority: Priority, line: Line = "encode") -> str:
    return f"reelq:busy:{priority}" if line == "encode" else f"reelq:downloading:{priority}"


def waiting_since(priority: Priority) -> str:
    """The videos of both lines, sorted by time."""
    return f"reelq:waiting-since:{priority}"


def numbers(owner: str | None) -> str:
    """The videos that came through Zencoder's API, sorted by their jobs' numbers."""
    return f"reelq:numbers:of:{owner}" if owner else "reelq:numbers"


# Sorted by time
LEASES = "reelq:leases"  # When each running attempt is given up.
DUE = "reelq:due"  # When a video's handed-out steps should be in their queue.
RETRYING = "reelq:retrying"  # When a video whose step has failed is next tried.
MOVING = "reelq:moving"  # When to go on moving the files of a video whose privacy has changed.
DELETION_WEBHOOKS = "reelq:farewells"  # When a deleted video's webhook is next tried.
UNSAVED = "reelq:unsaved"  # When a video should next be saved, and its garbage collected.
BACKLOG = "reelq:upgrading"  # The same with no hurry, as for a whole library after an upgrade.
GARBAGE = "reelq:garbage"  # When to collect files that a change has let go, even during other work.
CACHED = "reelq:cached"  # When each cached segment was last asked for.
OUTBOX = "reelq:unsent"  # When each webhook message is next tried.
UNCLAIMED = "reelq:unclaimed"  # When the files of an upload that made no video may go.
DELETED = "reelq:deleted"  # When a deleted video's files get their last sweep.
LEFTOVERS = "reelq:leftovers"  # When a video's next announced file or replaced output may go.
REMOTE_CANCELS = "reelq:remote-cancels"  # When to tell the remote that a job is not wanted.
UNSAVED_COUNTS = "reelq:unsaved-counts"  # When to add each subject's latest counts to storage.
CREATED_LATE = "reelq:created-late"  # `created_at`, where it is later than the time in the id.
FINISHED_WITH_SOURCE = "reelq:finished-with-source"
FAILED_SINCE = "reelq:failed-since"

PLAY_KEYS = "reelq:play-keys"
ONCE = "reelq:once"
OWNERS = "reelq:owners"  # Their names, in order.
LAST_ADMITTED = "reelq:last-admitted"  # For each waiting line, whose turn it last was.
COUNTERS = "reelq:counters"
TEXTS = "reelq:texts"  # See `search.py`.
ENDINGS = "reelq:endings"
IMPORTED = "reelq:imported"  # Imported files, by their fingerprints.
VIEWERS = "reelq:viewers"  # Those for whom segments are being encoded. See `playback/limits.py`.
TOTALS = "reelq:totals"
TOKENS = "reelq:tokens"
RESTORED = "reelq:restored"  # See `trust.py`.
PULSE = "reelq:pulse"  # A count that only grows, unless Redis goes back in time.
DEPLOYMENT = "reelq:deployment"  # This Redis's own id, and that of the storage it belongs to.
CHANGES = "reelq:changes"  # A pub/sub channel, with the id of each video that changes.
HEALTH = "reelq:health"  # Health checks write it.
HTTP = "reelq:http"  # Counts of requests, over all web processes.
SCHEDULER_ALIVE = "reelq:scheduler-alive"

# RQ's lists are shared by all its users, and the site may be one. These take their place.
QUEUES = "reelq:queues"
WORKERS = "reelq:workers"
SCHEDULED_JOBS = "reelq:scheduled-jobs"


def minute(number: int) -> str:
    return f"reelq:minute:{number}"


def upload(upload_id: str) -> str:
    return f"reelq:tus:{upload_id}"


def ticket(ticket_id: str) -> str:
    return f"reelq:ticket:{ticket_id}"


def turn(chore: str) -> str:
    return f"reelq:turn:{chore}"


def allowance(name: str, viewer: str) -> str:
    return f"reelq:allowance:{name}:{viewer}"


def cache(video_id: str) -> str:
    """The size of each cached segment, by its key in storage, and the total of each plan."""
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
    """It exists while a job is making this segment, or is about to."""
    return f"reelq:claim:{video_id}:{address}"


def position(viewer: str, plan_id: str, kind: str) -> str:
    """The address of the picture or sound segment that a viewer last asked for."""
    return f"reelq:position:{viewer}:{plan_id}:{kind}"


def waited_for(video_id: str, address: object) -> str:
    return f"reelq:waited-for:{video_id}:{address}"


def encoding_cost(plan_id: str, track: str) -> str:
    return f"reelq:cost:{plan_id}:{track}"


def wake(worker: str) -> str:
    """A list to which a worker's jobs add as they end."""
    return f"reelq:wake:{worker}"
