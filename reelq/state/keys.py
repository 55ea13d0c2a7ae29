"""The names of the keys in Redis, for version 3 of reelq's data format.

Each video's state is one hash. Most other keys are indexes, which can be rebuilt from those hashes.
"""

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
    """The key of a sorted set of the ids of the videos that match these filters.

    Each combination of filters has its own sorted set.
    """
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
    """The key of a sorted set of the ids of the videos that wait to be downloaded or encoded.

    Each score is the Unix time of the video's last change, used as an estimate of when it began to
    wait.
    """
    return f"reelq:waiting-since:{priority}"


def numbers(owner: str | None) -> str:
    """The key of a sorted set of the ids of videos created through the Zencoder-compatible API.

    Each score is the job number by which that API knows the video.
    """
    return f"reelq:numbers:of:{owner}" if owner else "reelq:numbers"


# Sorted sets whose scores are Unix times. Each comment says what the time is.
# For each running step, when its worker is presumed dead. A live worker keeps postponing this
# deadline, which is called its lease on the step.
LEASES = "reelq:leases"
# For each video with steps sent to RQ but not started, when to check that their jobs are queued.
DUE = "reelq:due"
RETRYING = "reelq:retrying"  # When a video whose step has failed is next tried.
# For each video made private or public, when to continue moving its files between the public and
# the private folder in storage.
MOVING = "reelq:moving"
DELETION_WEBHOOKS = "reelq:farewells"  # When each video-deleted webhook is next tried.
# For each video, when to next save its hash to storage and delete its unused files.
UNSAVED = "reelq:unsaved"
# Videos waiting for a low-priority save to storage and deletion of their unused files. After an
# upgrade of the data format, for example, every video is put here.
BACKLOG = "reelq:upgrading"
# For each video that no longer uses one of its outputs, sources or tracks, when to delete the
# unused files. They are deleted even if the video is still being processed.
GARBAGE = "reelq:garbage"
CACHED = "reelq:cached"  # When a viewer last requested each cached segment or image.
OUTBOX = "reelq:unsent"  # When each webhook message is next tried.
# For each upload, when to delete its files if it has not become a video by then.
UNCLAIMED = "reelq:unclaimed"
# When to delete a deleted video's files once more, in case a worker has stored any since.
DELETED = "reelq:deleted"
# For each video, the earliest time at which some of its temporary files may be deleted. Those are
# unfinished uploads, and replaced outputs that are kept for viewers who were still watching them.
LEFTOVERS = "reelq:leftovers"
# When to next ask the remote encoding service to cancel each job that is no longer needed.
REMOTE_CANCELS = "reelq:remote-cancels"
# For each video or owner, when to add its recent counts (such as views) to storage's totals.
UNSAVED_COUNTS = "reelq:unsaved-counts"
# The `created_at` of each video that was created later than the timestamp in its id. That happens
# with a resumable upload: the id is made when the upload begins, and the video when it ends.
CREATED_LATE = "reelq:created-late"
FINISHED_WITH_SOURCE = "reelq:finished-with-source"
FAILED_SINCE = "reelq:failed-since"

# A hash that maps each play key (the random token in a video's playback URLs) to the video's id.
PLAY_KEYS = "reelq:play-keys"
ONCE = "reelq:once"  # A hash that maps each idempotency key to its video's id.
OWNERS = "reelq:owners"  # A sorted set of the names of the users or customers who own videos.
# A hash that maps the key of each sorted set of waiting videos to the owner whose turn came last.
# Owners take turns to have a waiting video started.
LAST_ADMITTED = "reelq:last-admitted"
COUNTERS = "reelq:counters"
# A sorted set for search. Each member is a video's id, followed by the words of its name and
# external id. See `search/names.py`.
TEXTS = "reelq:texts"
# A sorted set for substring search. Each member is a suffix of a word in a video's name or external
# id, followed by the video's id.
ENDINGS = "reelq:endings"
# A sorted set. Each member is a bulk-imported file's fingerprint and the id of its video.
IMPORTED = "reelq:imported"
# A hash of the CPU reserved for each viewer whose segments are encoded during playback. See
# `playback/limits.py`.
VIEWERS = "reelq:viewers"
TOTALS = "reelq:totals"
TOKENS = "reelq:tokens"
# A string that says whether Redis has been checked against storage since Redis last started. See
# `trust.py`.
RESTORED = "reelq:restored"
PULSE = "reelq:pulse"  # A counter that only grows, so that a lower value reveals a rollback.
DEPLOYMENT = "reelq:deployment"  # A hash with the ids of this Redis database and of its storage.
CHANGES = "reelq:changes"  # A pub/sub channel, with the id of each video that changes.
HEALTH = "reelq:health"  # Health checks write this key to test that Redis accepts writes.
HTTP = "reelq:http"  # A hash of HTTP request counts and durations, summed over all web processes.
SCHEDULER_ALIVE = "reelq:scheduler-alive"

# reelq's own registries of queues, workers and scheduled jobs. RQ's default keys are avoided,
# because another application on this Redis may be using them.
QUEUES = "reelq:queues"
WORKERS = "reelq:workers"
SCHEDULED_JOBS = "reelq:scheduled-jobs"


def minute(number: int) -> str:
    """The key of a counter of the seconds of video encoded during one minute.

    `number` is that minute's Unix time divided by 60.
    """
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
    """The key of a hash with the sizes of a video's cached files, and each folder's total."""
    return f"reelq:cache:{video_id}"


def sizes(owner: str) -> str:
    """The key of a hash that maps the id of each of an owner's videos to its bytes in storage.

    The field `total` holds their sum. See `usage.py`.
    """
    return f"reelq:sizes:{owner}"


def reservations(owner: str) -> str:
    return f"reelq:reservations:{owner}"


def counts(subject: str) -> str:
    """The key of a hash of a video's or owner's counter increments not yet saved to storage."""
    return f"reelq:counts:{subject}"


def view(digest: str) -> str:
    """The key of a JSON string that sums up a player's reports about one viewing of a video."""
    return f"reelq:view:{digest}"


def views_begun(digest: str) -> str:
    """The key of a counter of one video's views from one IP address. It expires after an hour."""
    return f"reelq:views-begun:{digest}"


def claim(video_id: str, address: object) -> str:
    """The key of a lock on making one segment or image, which `address` identifies.

    The lock exists while a job is making the file, or is about to.
    """
    return f"reelq:claim:{video_id}:{address}"


def position(viewer: str, plan_id: str, kind: str) -> str:
    """The key of a string that names the segment which a viewer last requested.

    Video and audio segments are tracked under separate keys, and `kind` says which is meant.
    """
    return f"reelq:position:{viewer}:{plan_id}:{kind}"


def waited_for(video_id: str, address: object) -> str:
    """A key that exists while an HTTP request waits for a segment or image to be made.

    `address` identifies the segment or image. The job that makes it checks this key, to skip work
    that nobody is waiting for.
    """
    return f"reelq:waited-for:{video_id}:{address}"


def encoding_cost(plan_id: str, track: str) -> str:
    return f"reelq:cost:{plan_id}:{track}"


def wake(worker: str) -> str:
    """The key of a list on which a worker blocks while it waits for work.

    Each of the worker's job processes pushes its pid as it ends, which wakes the worker.
    """
    return f"reelq:wake:{worker}"
