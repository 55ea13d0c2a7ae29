"""Give a video a new source."""

import secrets
from pathlib import Path

from reelq.base.errors import Outage, Stale
from reelq.durability import records
from reelq.ingest.quotas import Reservation
from reelq.planning.trim import Trim
from reelq.settings import settings
from reelq.state import keys, timers
from reelq.state.connection import clock
from reelq.state.queue import admission
from reelq.storage import layout, storage
from reelq.workflow import changes, revisions
from reelq.workflow.version import Source
from reelq.workflow.video import Video


def require_replaceable(video_id: str) -> Video:
    """Return the video, or raise if it cannot take a new source now.

    Call this before an upload starts, so that a refusal does not waste the transfer.
    """
    video = records.find(video_id)
    revisions.require_open(video)
    return video


def new_folder() -> str:
    return f"source-{secrets.token_hex(5)}"


def keep_folder(video_id: str, folder: str) -> None:
    """Protect the upload folder of a video's new source from garbage collection.

    The protection lasts at least as long as a paused upload may be resumed.
    """
    seconds = settings().keep_uploads_hours * 3600
    video = records.find(video_id)
    if video.arriving.get(folder, 0) < clock() + seconds:
        records.change(
            video_id, lambda video, now: changes.expect(video, folder, now + 1.1 * seconds)
        )


def reservation(video: Video) -> Reservation:
    """The reservation, in the owner's storage quota, for an upload that replaces a video's source.

    Only one such upload can end up as the source, so concurrent ones share one reservation.
    """
    return Reservation(
        video.owner,
        f"source of {video.id}",
        is_new_video=False,
        freed_bytes=video.source.stored_bytes,
    )


def with_file(video_id: str, file: Path, trim: Trim, max_seconds: float | None = None) -> Video:
    """Replace the video's source with a local file, which is moved into storage."""
    video, folder, size = require_replaceable(video_id), new_folder(), file.stat().st_size
    key = f"{layout.home(video.id)}{folder}/source"
    with reservation(video).hold(size):
        keep_folder(video_id, folder)
        # If the video is deleted while the file is being stored, the scheduler deletes the orphaned
        # file when this timer comes due.
        timers.start(keys.UNCLAIMED, video_id, settings().keep_uploads_hours * 3600)
        storage().put({key: file})
        source = Source(key=key, size=size, max_seconds=max_seconds)
        return with_source(video_id, source, trim, folder)


def with_source(video_id: str, source: Source, trim: Trim, folder: str | None = None) -> Video:
    """Make `source` the video's new source, and queue the video to be encoded from it.

    Viewers get the old encode until the new one is ready. For an upload, `folder` names the folder
    in storage that holds its bytes.
    """

    def decide(video: Video, _: float) -> Video:
        if source.upload and source.upload in [each.upload for each in video.sources.values()]:
            return video  # Another request has completed the same upload.
        video = changes.arrived(video, folder) if folder else video
        return revisions.revise(video, source=source, trim=trim)

    try:
        video = records.change(video_id, decide)
    except Stale:
        raise Outage("unavailable", "Redis lost data during this upload. Send it again.") from None
    admission.admit_waiting()
    return video
