"""A client of the Zencoder-compatible encoder at REELQ_REMOTE_URL."""

import itertools
import json
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from reelq.base.errors import BadInput, Fault, RemoteOutage
from reelq.outbound import http
from reelq.outbound.limits import Deadline
from reelq.settings import settings
from reelq.workflow.output import RemoteJob

PAGE = 50
CLOCK_SKEW = 600  # How many seconds the remote encoder's clock may be behind ours.
# The largest reply that is accepted from the remote encoder. This is ample: even a full page of the
# job list, with many thumbnails in each job, is only a few megabytes.
MOST_REPLY_BYTES = 32 * 2**20


def host() -> str:
    return urlsplit(settings().remote_url or "").hostname or ""


def _read(reply: http.Reply) -> bytearray:
    content = bytearray()
    for data in reply.content:
        content += data
        if len(content) > MOST_REPLY_BYTES:
            raise RemoteOutage("remote_unavailable", "The remote encoder's reply is too large.")
    return content


def _call(method: str, path: str, answers: tuple[int, ...], **options: Any) -> tuple[int, Any]:
    """Call the remote encoder's API, and return the HTTP status and the parsed JSON.

    `answers` lists the statuses that the caller handles. Any other raises `RemoteOutage`.
    """
    base = (settings().remote_url or "").rstrip("/").removesuffix("/api/v2")
    headers = {"Zencoder-Api-Key": settings().remote_key, "Accept": "application/json"}
    url, body = f"{base}/api/v2/{path}", None
    limit = Deadline(settings().slow_seconds, silent_seconds=settings().http_timeout_seconds)
    try:
        with http.request(
            method, url, limit, headers=headers, trusting=host(), allow_redirects=False, **options
        ) as reply:
            status, wait, content = reply.status, reply.retry_after, _read(reply)
    except Fault as fault:
        raise RemoteOutage("remote_unavailable", f"Remote encoder: {fault.message}") from None
    with suppress(ValueError, RecursionError):
        body = json.loads(content)
    if status not in answers or (status in (200, 201) and body is None and method != "PUT"):
        message = f"The remote encoder answered {status}."
        raise RemoteOutage("remote_unavailable", message, retry_after=wait)
    return status, body


def create(job: dict[str, Any]) -> int:
    status, body = _call("POST", "jobs", (200, 201, 400, 422), json=job)
    if status < 300:
        return int(body["id"])
    # The encoder lists its reasons in `errors` when it rejects a job. A 400 or 422 without them is
    # taken to come from a proxy in front of it, and so counts as an outage.
    if not (isinstance(body, dict) and body.get("errors")):
        raise RemoteOutage("remote_unavailable", f"The remote encoder answered {status}.")
    reasons = "; ".join(map(str, body["errors"]))[:500]
    raise BadInput("remote_rejected", f"The remote encoder rejected the job: {reasons}")


def find(job: RemoteJob) -> int | None:
    """Find the remote encoder's id for a job whose creation request got no reply, or return None.

    The job is recognised by `pass_through`, a string that we sent and that the encoder repeats. The
    encoder lists jobs newest first, so the search stops at the first page that reaches back to
    before the creation request.
    """
    for page in itertools.count(1):
        _, entries = _call("GET", "jobs", (200,), params={"page": page, "per_page": PAGE})
        jobs = [entry["job"] for entry in entries]
        for listed in jobs:
            if listed.get("pass_through") == job.pass_through:
                return int(listed["id"])
        oldest = datetime.fromisoformat(jobs[-1]["created_at"]).timestamp() if jobs else 0
        if len(jobs) < PAGE or oldest < job.asked_at - CLOCK_SKEW:
            break
    return None


def details(job_id: int) -> dict[str, Any] | None:
    """Fetch a job's details from the remote encoder, or return None if it has no such job.

    A 404 without an `errors` list may come from a proxy, and so counts as an outage.
    """
    status, body = _call("GET", f"jobs/{job_id}", (200, 404))
    if status == 404 and not (isinstance(body, dict) and body.get("errors")):
        raise RemoteOutage("remote_unavailable", "The remote encoder answered 404.")
    return dict(body["job"]) if status == 200 else None


def cancel(job_id: int) -> None:
    _call("PUT", f"jobs/{job_id}/cancel", (200, 204, 404, 409))
