"""Bring a video that an earlier import made up to date with its entry."""

import shutil
from pathlib import Path
from typing import Literal

from reelq.base import languages
from reelq.base.errors import BadInput
from reelq.cli.importing.caption_files import CaptionFile
from reelq.cli.importing.entry import BY_PLACE, Entry, digest
from reelq.durability import records
from reelq.ingest import intake, replacing
from reelq.ingest.options import Details
from reelq.library import actions, editing
from reelq.state.search import listing
from reelq.storage.scratch import scratch
from reelq.workflow import revising
from reelq.workflow.output import State
from reelq.workflow.source import Source
from reelq.workflow.video import IdempotencyKey, Video

Outcome = Literal["imported", "changed", "retried", "already there", "refused"]
_DESTINATIONS = ("destination", "secondary_destination")


def moved_from(entry: Entry) -> Video | None:
    """The video that this same file made when it was somewhere else.

    Two copies that both still exist are two videos, unless their whole folder was copied.
    """
    if not (entry.file and entry.key.startswith(BY_PLACE)):
        return None
    candidates = records.find_many(listing.ids_imported_from(entry.digests["file"]))
    if entry.row.id:  # reelq 0.1 kept no fingerprints.
        same_name = listing.every(records.find_many, external_id=entry.row.id)
        candidates += [v for v in same_name if not v.imported and not _has_new_source(entry, v)]
    for video in sorted(candidates, key=lambda video: video.external_id != entry.row.id):
        if video.once and video.once.key.startswith(BY_PLACE):
            was_at = Path(video.once.key.removeprefix(BY_PLACE))
            if (entry.row.id and video.external_id == entry.row.id) or not was_at.exists():
                return video
    return None


def _has_new_source(entry: Entry, video: Video) -> bool:
    if video.imported:
        return any(entry.digests.get(kind) != video.imported.get(kind) for kind in ("url", "file"))
    if entry.file:
        return entry.file.stat().st_size != video.source.size
    return entry.url != video.source.url


def _changed_options(entry: Entry, video: Video) -> set[str]:
    changed = {name for name, now in entry.digests.items() if video.imported.get(name) != now}
    if not video.imported and video.name == entry.order.name:
        changed.discard("name")
    # A rerun never makes a video public, since `--private` is easily forgotten.
    return changed - {"url", "file"} | (
        {"private"} if entry.order.private > video.private else set()
    )


def _has_failed(video: Video) -> bool:
    return State.FAILED in (video.state, video.revision and video.revision.state)


def outcome_for(entry: Entry, video: Video) -> Outcome:
    changed = _changed_options(entry, video)
    if not changed.isdisjoint(_DESTINATIONS):
        message = f"its video, {video.id}, cannot get another destination; delete it to start anew"
        raise BadInput("invalid_csv", message)
    if changed or _has_new_source(entry, video):
        return "changed"
    return "retried" if _has_failed(video) else "already there"


def update(entry: Entry, video: Video) -> Video:
    """What was given is noted last, so that the next run completes one that was killed."""
    changed, is_new_source = _changed_options(entry, video), _has_new_source(entry, video)
    if details := changed & Details.model_fields.keys():
        editing.set_details(video.id, Details(**entry.order.model_dump(include=details)))
    if is_new_source:
        _replace_source(entry, video)
    has_nothing = video.state is State.FAILED and not video.has_good_output
    if "profile" in changed or has_nothing:
        profiles = intake.choose_profiles(entry.order.profile)
        if profiles != records.with_profiles(video.id, revising.wanted_outputs)[1]:
            actions.set_profiles(video.id, profiles, entry.order.priority)
    if _has_failed(records.find(video.id) if changed or is_new_source or has_nothing else video):
        video = actions.retry(video.id)
    kept = {name: old for name, old in video.imported.items() if name not in ("url", "file")}
    noted, once = kept | entry.digests, IdempotencyKey(key=entry.key)
    if (noted, once) == (video.imported, video.once):
        return records.find(video.id) if changed else video
    return actions.change(video.id, lambda video: video.but(imported=noted, once=once))


def _replace_source(entry: Entry, video: Video) -> None:
    if not entry.file:
        replacing.with_source(video.id, Source(url=entry.url))
        return
    replacing.require_replaceable(video.id)
    intake.require_room(entry.file.stat().st_size)
    with scratch() as folder:
        replacing.with_file(video.id, Path(shutil.copyfile(entry.file, folder / "source")))


def _note_of(file: CaptionFile, data: bytes) -> dict[str, str]:
    return {f"captions {file.language} {file.label}": digest(data.hex())}


def is_new(video: Video, file: CaptionFile, data: bytes) -> bool:
    return not _note_of(file, data).items() <= video.imported.items()


def add_captions(video: Video, file: CaptionFile, data: bytes) -> Video:
    if not is_new(video, file, data):
        return video
    label = file.label or languages.name(languages.tag(file.language))
    editing.add_captions(video.id, data, file.language, label)
    note = _note_of(file, data)
    return actions.change(video.id, lambda video: video.but(imported=video.imported | note))
