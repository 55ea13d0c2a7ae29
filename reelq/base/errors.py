"""reelq's errors, each with a stable code for programs and a sentence for people.

An error's class decides the HTTP status, and whether a background job is retried.
"""

import errno
from collections.abc import Iterable
from typing import Any


class Fault(Exception):
    status = 400  # the HTTP status, if the error answers a request

    def __init__(self, code: str, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retry_after = retry_after


class BadInput(Fault):
    """The input is at fault, so a retry would fail the same way."""


class Forbidden(BadInput):
    status = 403


class NotFound(BadInput):
    status = 404


class Conflict(BadInput):
    status = 409


class Gone(BadInput):
    status = 410


class PreconditionFailed(BadInput):
    status = 412


class TooLarge(BadInput):
    status = 413


class Crash(Fault):
    """A background job failed unexpectedly, perhaps because of the file that it was processing.

    The job is retried, but only a few times.
    """

    status = 500


class Outage(Fault):
    """Something that a job needs, such as storage, is unavailable. The job gets many retries."""

    status = 503


class DiskFull(Outage):
    status = 507

    def __init__(self) -> None:
        super().__init__(
            "disk_full", "The server is out of disk space. Deleting videos frees some."
        )


class RemoteOutage(Outage):
    """The external encoding service is unavailable. This delays a video, but never fails it."""


class Stale(Exception):
    """This run of a job is no longer the current one, so it must not change the video.

    For example, the work was cancelled or has been given to another worker.
    """


class Interrupted(Exception):
    """The worker is shutting down. Its job is queued again, without counting as a failure."""


class Later(Exception):
    """A background job has nothing to do yet, and should be run again after `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class StorageError(OSError):
    """Reading or writing the file storage (a folder or S3) failed.

    This is treated as a temporary outage. It has its own class so that callers can tell it from
    other `OSError`s, which point to a bug or a local fault.
    """


class NoSuchKey(StorageError, FileNotFoundError):
    pass


def outage_behind(error: OSError) -> Outage | None:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull()
    if isinstance(error, StorageError):
        return Outage("storage_error", f"Storage failed: {error.strerror or 'see the log'}.")
    return None


def no_such_video() -> NotFound:
    return NotFound("not_found", "There is no such video.")


def name_the_fields(errors: Iterable[Any], within: str = "") -> str:
    """Summarise pydantic's validation errors in one line, as "field: problem; field: problem".

    Only the first five are named, and each is truncated, so a huge input still gives a short line.
    """

    def field(error: Any) -> str:
        return ".".join(f"{part!s:.60}" for part in (within, *error["loc"]) if part != "")

    def problem(error: Any) -> str:
        plainer = {"extra_forbidden": "is not supported", "model_type": "must be a JSON object"}
        return plainer.get(error["type"], str(error["msg"]).removeprefix("Value error, "))

    complaints, most_named = list(errors), 5
    named = [
        f"{field(error)}: {problem(error):.200}".removeprefix(": ")
        for error in complaints[:most_named]
    ]
    if len(complaints) > most_named:
        named.append(f"and {len(complaints) - most_named:,} more")
    return "; ".join(named)


def source_expired(kind: type[BadInput] = Conflict) -> BadInput:
    message = "The video's source is no longer kept; see REELQ_KEEP_SOURCES_DAYS."
    return kind("source_expired", message)
