"""The keys in Redis, format version 2. Most are indexes, which can be made from the hashes."""

from typing import Literal

from reelq.workflow.output import State
from reelq.workflow.video import Priority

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


def in_state(state: State) -> str:
    return f"reelq:state:{state}"


def with_external_id(external_id: str) -> str:
    return f"reelq:external:{external_id}"


def waiting(priority: Priority, line: Line = "encode") -> str:
    return (
        f"reelq:waiting:{priority}" if line == "encode" else f"reelq:waiting-to-download:{priority}"
    )


def busy(priority: Priority, line: Line = "encode") -> str:
    return f"reelq:busy:{priority}" if line == "encode" else f"reelq:downloading:{priority}"


# Sorted by time
LEASES = "reelq:leases"  # When each running attempt is given up.
DUE = "reelq:due"  # When a video's handed-out steps should be in their queue.
RETRYING = "reelq:retrying"  # When a video whose step has failed is next tried.
MOVING = "reelq:moving"  # When to go on moving the files of a video whose privacy has changed.
DELETION_WEBHOOKS = "reelq:farewells"  # When a deleted video's webhook is next tried.
UNSAVED = "reelq:unsaved"  # When a video should next be copied to storage, and tidied.
UPGRADING = "reelq:upgrading"  # The same, for videos that storage still holds in format 1.
OUTBOX = "reelq:unsent"  # When each webhook message is next tried.
UNCLAIMED = "reelq:unclaimed"  # When the files of an upload that made no video may go.
DELETED = "reelq:deleted"  # When a deleted video's files get their last sweep.
LEFTOVERS = "reelq:leftovers"  # When a video's next announced file or replaced output may go.
REMOTE_CANCELS = "reelq:remote-cancels"  # When to tell the remote that a job is not wanted.
FINISHED_WITH_SOURCE = "reelq:finished-with-source"
FAILED_SINCE = "reelq:failed-since"

PLAY_KEYS = "reelq:play-keys"
ONCE = "reelq:once"
NUMBERS = "reelq:numbers"
COUNTERS = "reelq:counters"
TEXTS = "reelq:texts"  # See `search.py`.
ENDINGS = "reelq:endings"
IMPORTED = "reelq:imported"  # Imported files, by their fingerprints.
TOTALS = "reelq:totals"
TOKENS = "reelq:tokens"
RESTORED = "reelq:restored"  # See `trust.py`.
PULSE = "reelq:pulse"  # A count that only grows, unless Redis goes back in time.
DEPLOYMENT = "reelq:deployment"  # This Redis's own id, and that of the storage it belongs to.
CHANGES = "reelq:changes"  # A channel, not a key. It carries the id of each video that changes.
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
