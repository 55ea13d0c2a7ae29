"""The keys in Redis, format version 3. Most are indexes, which can be rebuilt from the hashes."""

from typing import Literal

from reelq.workflow.task import Priority, State

# The two lines in which videos wait for their turn to be worked on. A video whose source is a URL
# first waits to be downloaded. Every video waits to be encoded. See `queue/admission.py`.
Line = Literal["download", "encode"]
LINES: tuple[Line, ...] = ("download", "encode")


def video(video_id: str) -> str:
    """The key of the hash that holds a video's entire state. `fields.py` lists its fields."""
    return f"reelq:video:{video_id}"


# Sorted sets of video ids. An id starts with a timestamp, so they sort from oldest to newest.
ALL = "reelq:videos"
CAPTIONED = "reelq:captioned"
REVISING, REVISION_FAILED = "reelq:revising", "reelq:revision-failed"
# Videos in which the output of one encoding profile has failed, though the video has not.
PROFILE_FAILED = "reelq:profile-failed"
MOVE_FAILED = "reelq:move-failed"
# Videos with segments that are encoded only when a viewer requests them, and then cached.
PARTLY_MADE = "reelq:partly-made"


def listed(owner: str | None, state: State | None = None, private: bool | None = None) -> str:
    """The index of the videos that match these filters. Each combination has its own index."""
    key = f"reelq:state:{state}" if state else ALL
    key += "" if private is None else ":private" if private else ":public"
    return f"{key}:of:{owner}" if owner else key


def in_state(state: State) -> str:
    return listed(None, state)


def with_external_id(external_id: str) -> str:
    return f"reelq:external:{external_id}"


# Sorted sets of the videos that wait for their turn (`waiting`) or are being worked on (`busy`).
# They sort by owner, and then by video id. `queue/lines.py` describes the members.
def waiting(priority: Priority, line: Line = "encode") -> str:
    return (
        f"reelq:waiting:{priority}" if line == "encode" else f"reelq:waiting-to-download:{priority}"
    )


def busy(priority: Priority, line: Line = "encode") -> str:
    return f"reelq:busy:{priority}" if line == "encode" else f"reelq:downloading:{priority}"


def waiting_since(priority: Priority) -> str:
    """The key of the videos that wait to be downloaded or encoded, scored by when they began to."""
    return f"reelq:waiting-since:{priority}"


def numbers(owner: str | None) -> str:
    """The key of the videos created through the Zencoder-compatible API, scored by job number."""
    return f"reelq:numbers:of:{owner}" if owner else "reelq:numbers"


# Sorted sets whose scores are Unix times. Each comment says what the time is.
# For each running step, when its worker is presumed dead unless it renews its lease.
LEASES = "reelq:leases"
# For each video with steps sent to RQ but not started, when to check that their jobs are queued.
DUE = "reelq:due"
RETRYING = "reelq:retrying"  # When a video whose step has failed is next tried.
# For each video made private or public, when to continue moving its files to the new prefix.
MOVING = "reelq:moving"
DELETION_WEBHOOKS = "reelq:farewells"  # When a deleted video's webhook is next tried.
# For each video, when to next save its hash to storage and delete its unused files.
UNSAVED = "reelq:unsaved"
# Videos to save to storage and garbage-collect at low priority, such as the entire library after an
# upgrade.
BACKLOG = "reelq:upgrading"
# For each video that has dropped an output, source or track, when to delete those files. This does
# not wait for the video's processing to end.
GARBAGE = "reelq:garbage"
CACHED = "reelq:cached"  # When a viewer last requested each cached segment or image.
OUTBOX = "reelq:unsent"  # When each webhook message is next tried.
UNCLAIMED = "reelq:unclaimed"  # When to delete the files of an upload that made no video.
# When to delete a deleted video's files once more, in case a worker has stored any since.
DELETED = "reelq:deleted"
# For each video, the earliest time at which one of its unfinished uploads, or an old output kept
# for viewers who were still watching it, may be deleted.
LEFTOVERS = "reelq:leftovers"
# When to next ask the remote encoding service to cancel each job that is no longer needed.
REMOTE_CANCELS = "reelq:remote-cancels"
# For each video or owner, when to add its recent counts (such as views) to storage's totals.
UNSAVED_COUNTS = "reelq:unsaved-counts"
# The `created_at` of each video whose upload ended later than it began. A video's id holds only the
# time at which it began.
CREATED_LATE = "reelq:created-late"
FINISHED_WITH_SOURCE = "reelq:finished-with-source"
FAILED_SINCE = "reelq:failed-since"

# Maps each play key (the random token in a video's playback URLs) to the video's id.
PLAY_KEYS = "reelq:play-keys"
ONCE = "reelq:once"  # Maps each idempotency key to its video's id.
OWNERS = "reelq:owners"  # The owners' names, sorted.
# For each line of waiting videos, the owner whose turn came last in the round robin.
LAST_ADMITTED = "reelq:last-admitted"
COUNTERS = "reelq:counters"
TEXTS = "reelq:texts"  # Each video's searchable words. See `search/names.py`.
# Every suffix of every word in videos' names and external ids, for substring search.
ENDINGS = "reelq:endings"
# The fingerprint of each bulk-imported file, with the id of the video made from it.
IMPORTED = "reelq:imported"
VIEWERS = "reelq:viewers"  # Viewers whose segments are being encoded. See `playback/limits.py`.
TOTALS = "reelq:totals"
TOKENS = "reelq:tokens"
# Says whether Redis has been checked against storage since it last started. See `trust.py`.
RESTORED = "reelq:restored"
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
    """The key that counts the seconds of video encoded in the `number`th minute of Unix time."""
    return f"reelq:minute:{number}"


def upload(upload_id: str) -> str:
    return f"reelq:tus:{upload_id}"


def ticket(ticket_id: str) -> str:
    return f"reelq:ticket:{ticket_id}"


def turn(chore: str) -> str:
    """The key of a lock that lets only one process at a time run the named periodic task."""
    return f"reelq:turn:{chore}"


def allowance(name: str, viewer: str) -> str:
    return f"reelq:allowance:{name}:{viewer}"


# In a video's cache index (a Redis hash), the name of the field that holds the total bytes of all
# its cached files. This name plus a folder's path is the field for that folder's total.
CACHE_TOTAL = "total "


def cache(video_id: str) -> str:
    """The key of a hash with the size of each of a video's cached files, and of each folder."""
    return f"reelq:cache:{video_id}"


def sizes(owner: str) -> str:
    """The stored bytes of each of an owner's videos, and their total. See `usage.py`."""
    return f"reelq:sizes:{owner}"


def reservations(owner: str) -> str:
    return f"reelq:reservations:{owner}"


def counts(subject: str) -> str:
    """The key of a video's or owner's counter increments that are not yet saved to storage."""
    return f"reelq:counts:{subject}"


def view(digest: str) -> str:
    """The key that holds what a player has reported so far about one viewing of a video."""
    return f"reelq:view:{digest}"


def views_begun(digest: str) -> str:
    """The key that counts how many views of one video one client has begun in this hour."""
    return f"reelq:views-begun:{digest}"


def claim(video_id: str, address: object) -> str:
    """A lock that exists while a job is making this segment or image, or is about to."""
    return f"reelq:claim:{video_id}:{address}"


def position(viewer: str, plan_id: str, kind: str) -> str:
    """The key that holds which video or audio segment (by `kind`) a viewer last requested."""
    return f"reelq:position:{viewer}:{plan_id}:{kind}"


def waited_for(video_id: str, address: object) -> str:
    """A key that exists while a request waits for this segment or image."""
    return f"reelq:waited-for:{video_id}:{address}"


def encoding_cost(plan_id: str, track: str) -> str:
    return f"reelq:cost:{plan_id}:{track}"


def wake(worker: str) -> str:
    """A list that wakes the worker: each of its jobs pushes its process id as it ends."""
    return f"reelq:wake:{worker}"
