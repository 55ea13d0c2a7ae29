"""Give a video a new source."""

import secrets
from contextlib import suppress
from pathlib import Path

from reelq.base.errors import Outage, Stale
from reelq.durability import records
from reelq.library import actions, keeping
from reelq.planning.profile import Profile
from reelq.settings import settings
from reelq.state import keys, timers
from reelq.state.connection import clock
from reelq.storage import layout, storage
from reelq.workflow import changes, edits, revising
from reelq.workflow.source import Source
from reelq.workflow.video import Video


def require_replaceable(video_id: str) -> Video:
    """So that a refusal comes before the bytes are sent."""
    video = records.find(video_id)
    revising.require_open(video)
    return video


def new_folder() -> str:
    return edits.SOURCE_FOLDER + secrets.token_hex(5)


def keep_folder(video_id: str, folder: str) -> None:
    """Keep clean-up away from an arriving source for at least as long as an upload may pause."""
    seconds = settings().keep_uploads_hours * 3600
    video = records.find(video_id)
    if video.leftovers.arriving.get(folder, 0) < clock() + seconds:
        records.change(
            video_id, lambda video, now: edits.expect(video, folder, now + 1.1 * seconds)
        )


def with_file(video_id: str, file: Path) -> Video:
    """The file is moved away."""
    folder, size = new_folder(), file.stat().st_size
    key = f"{layout.home(require_replaceable(video_id).id)}{folder}/source"
    keep_folder(video_id, folder)
    # Should the video be deleted meanwhile, this timer finds the file.
    timers.start(keys.UNCLAIMED, video_id, settings().keep_uploads_hours * 3600)
    storage().put({key: file})
    return with_source(video_id, Source(key=key, size=size), folder)


def with_source(video_id: str, source: Source, folder: str | None = None) -> Video:
    """`folder` is the one in which its file or blocks have arrived."""
    while True:
        video, profiles = records.with_profiles(video_id, revising.wanted_outputs)
        if source.upload and source.upload in [each.upload for each in video.sources]:
            return video
        if folder and folder not in video.leftovers.arriving:
            raise Outage("unavailable", "Redis lost data during this upload. Send it again.")
        with suppress(Stale):
            return _revised(video, keeping.for_a_new_source(video, profiles), source, folder)


def _revised(seen: Video, profiles: list[Profile], source: Source, folder: str | None) -> Video:
    """It raises `Stale` if the video has other profiles than when it was seen."""
    outputs = revising.wanted_outputs(seen)

    def decide(video: Video) -> Video:
        if [o.key for o in revising.wanted_outputs(video)] != [o.key for o in outputs]:
            raise Stale
        return changes.revise(edits.arrived(video, folder) if folder else video, profiles, source)

    return actions.change(seen.id, decide, profiles)
