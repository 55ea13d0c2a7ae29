"""The keys in Redis, format version 1. All but the first three are indexes made from the hashes."""

from reelq.workflow.video import Priority, State


def video(video_id: str) -> str:
    """Hash: format, state, lock_version, record, and profile:, plan:, piece:, running: fields."""
    return f"reelq:video:{video_id}"


def events(video_id: str) -> str:
    return f"reelq:events:{video_id}"


def deliveries(video_id: str) -> str:
    return f"reelq:deliveries:{video_id}"


# Sorted by id, which is by age
ALL = "reelq:videos"


def in_state(state: State) -> str:
    return f"reelq:state:{state}"


def with_external_id(external_id: str) -> str:
    return f"reelq:external:{external_id}"


def waiting(priority: Priority) -> str:
    return f"reelq:waiting:{priority}"


def busy(priority: Priority) -> str:
    return f"reelq:busy:{priority}"


# Sorted by time
LEASES = "reelq:leases"  # when each running attempt is given up
DUE = "reelq:due"  # when a video's handed-out steps should be in their queue
UNSAVED = "reelq:unsaved"  # when a video's hash should next be copied to storage
OUTBOX = "reelq:outbox"  # when each webhook is next tried
UNCLAIMED = "reelq:unclaimed"  # when the files of an upload that made no video may go
DELETED = "reelq:deleted"  # when a deleted video's files get their last sweep
REMOTE_CANCELS = "reelq:remote-cancels"  # when to tell the remote that a job is not wanted
FINISHED_WITH_SOURCE = "reelq:finished-with-source"
FAILED_SINCE = "reelq:failed-since"

PLAY_KEYS = "reelq:play-keys"
ONCE = "reelq:once"
NUMBERS = "reelq:numbers"
COUNTERS = "reelq:counters"
WORDS = "reelq:words"
TOTALS = "reelq:totals"
TOKENS = "reelq:tokens"
RESTORED = "reelq:restored"
SCHEDULER_ALIVE = "reelq:scheduler-alive"


def minute(number: int) -> str:
    return f"reelq:minute:{number}"


def upload(upload_id: str) -> str:
    return f"reelq:upload:{upload_id}"


def ticket(ticket_id: str) -> str:
    return f"reelq:ticket:{ticket_id}"


def turn(chore: str) -> str:
    return f"reelq:turn:{chore}"
