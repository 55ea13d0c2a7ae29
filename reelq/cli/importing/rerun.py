"""Update a video that an earlier `reelq import` created, to match its row in the present import.

Only what has changed in the row is applied, so that importing again undoes no edit made through the
API or the dashboard.
"""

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
from reelq.library import actions, tracks
from reelq.planning.trim import Trim, shared_clip
from reelq.state.search import listing
from reelq.storage.scratch import scratch
from reelq.workflow.output import recipes_of
from reelq.workflow.task import State
from reelq.workflow.version import Source
from reelq.workflow.video import IdempotencyKey, Video

Outcome = Literal["imported", "changed", "retried", "already there", "deleted", "refused"]
_DESTINATIONS = ("destination", "secondary_destination")


def moved_from(entry: Entry) -> Video | None:
    """The video that an earlier import made from this file at another path, if any.

    If a file still exists at the earlier path, this file is a copy and becomes a second video. The
    exception is a copy with the same path relative to the imported folder (`row.id`). In that case
    the whole folder was copied, so the earlier video is returned.
    """
    if not (entry.file and entry.key.startswith(BY_PLACE)):
        return None
    candidates = records.find_many(listing.ids_imported_from(entry.digests["file"]))
    known_by_size = records.find_many(listing.ids_imported_from(f"{entry.file.stat().st_size}-"))
    candidates += [
        video for video in known_by_size if entry.row.id and video.external_id == entry.row.id
    ]
    if entry.options.owner:
        candidates = [video for video in candidates if video.owner in (None, entry.options.owner)]
    for video in sorted(candidates, key=lambda video: video.external_id != entry.row.id):
        if video.once and video.once.key.startswith(BY_PLACE):
            was_at = Path(video.once.key.removeprefix(BY_PLACE))
            if (entry.row.id and video.external_id == entry.row.id) or not was_at.exists():
                return video
    return None


def before_its_owner(entry: Entry) -> Video | None:
    """The video that an earlier import made from this CSV row, when the row named no owner yet."""
    if entry.key == entry.key_without_owner:
        return None
    found = records.find_many(list(filter(None, [listing.id_for_once(entry.key_without_owner)])))
    fitting = (video for video in found if video.owner in (None, entry.options.owner))
    return next((video for video in fitting if _is_the_same_file(entry, video)), None)


def _is_the_same_file(entry: Entry, video: Video) -> bool:
    """Whether the import row's file or URL is the one that the video was imported from.

    The digests are compared by prefix. A file's digest starts with its size, and a video imported
    by an older release (data format 2) saved only the size, so it matches any file of that size.
    """
    kind = "file" if entry.file else "url"
    return kind in video.imported and entry.digests[kind].startswith(video.imported[kind])


def _own_source(video: Video) -> Source | None:
    """The source file that the last import gave this video.

    None if the video has since been given another source, even one that is still being encoded.
    """
    newest = video.sources[(video.next or video.live).source]
    is_own = video.imported.get("source") in (newest.id, video.sources[video.latest.source].id)
    return video.sources[video.imported["source"]] if is_own else None


def _has_new_source(entry: Entry, video: Video) -> bool:
    """Whether the video's source must be replaced with the import row's file or URL.

    A presigned URL may differ from the earlier one only in its signature. It then names the same
    file, and is needed only if that file has yet to be downloaded, or if the video failed with the
    earlier URL.
    """
    if not (own := _own_source(video)):
        return False
    if not _is_the_same_file(entry, video):
        return True
    return entry.url != own.url and (own.is_awaited or _has_failed_with(video, own))


def _has_failed_with(video: Video, source: Source) -> bool:
    if source.id == video.live.source:
        return video.state is State.FAILED and not video.has_good_output
    return video.next_error is not None


def _changed_options(entry: Entry, video: Video) -> set[str]:
    """The names of the options that have changed in the row since the last import.

    "private" is listed only when the row newly asks for a private video, never when the row stops
    asking, so importing again never makes a video public.
    """
    changed = {name for name, now in entry.digests.items() if video.imported.get(name) != now}
    return changed - {"url", "file", *(["private"] if video.private else [])}


def _has_failed(video: Video) -> bool:
    """Whether the video has failed, or a replacement source that the import gave it has failed."""
    is_own = video.next and video.imported.get("source") == video.next.source != video.live.source
    return video.state is State.FAILED or bool(is_own and video.next_error)


def outcome_for(entry: Entry, video: Video) -> Outcome:
    changed = _changed_options(entry, video)
    if not changed.isdisjoint(_DESTINATIONS):
        message = f"its video, {video.id}, cannot get another destination; delete it, "
        message += "and import with --restore-deleted"
        raise BadInput("invalid_csv", message)
    is_known = "url" in video.imported or "file" in video.imported
    if is_known and not (_is_the_same_file(entry, video) or _own_source(video)):
        message = (
            f"its video, {video.id}, has been replaced since the import; "
            "give it the new file through the API"
        )
        raise BadInput("invalid_csv", message)
    is_new_file = is_known and not _is_the_same_file(entry, video)
    if is_new_file and "trim" not in changed and not video.latest.trim.covers(_trim_of(entry)):
        message = f"its video, {video.id}, has been trimmed since the import, and its file has "
        message += "changed; give its row a new trim, or replace it through the API"
        raise BadInput("invalid_csv", message)
    if changed or _has_new_source(entry, video):
        return "changed"
    return "retried" if _has_failed(video) else "already there"


def update(entry: Entry, video: Video) -> Video:
    """Apply to the video whatever has changed in its row since the last import.

    Changes are detected by comparing the row's digests with those saved on the video. The new
    digests are saved after the changes, so that the next import completes an interrupted update.
    """
    changed, noted = _changed_options(entry, video), dict(video.imported)
    has_nothing = video.state is State.FAILED and not video.has_good_output
    if details := changed & Details.model_fields.keys():
        video = actions.set_details(video.id, Details(**entry.options.model_dump(include=details)))
    if _has_new_source(entry, video):
        video = _with_new_source(entry, video)
        source_id = (video.next or video.live).source
        noted = {name: old for name, old in noted.items() if name not in ("url", "file")}
        video = _noted(video, noted := noted | entry.source_digest | {"source": source_id})
    if "profile" in changed or has_nothing:
        video = _with_profiles(entry, video, is_from_the_row="profile" in changed)
    if "trim" in changed and entry.options.trim:
        video = actions.set_trim(video.id, entry.options.trim)
    if _has_failed(video):
        video = actions.retry(video.id, only_failed=True)
    given = {name: each for name, each in entry.digests.items() if name not in ("url", "file")}
    noted |= given | (entry.source_digest if _is_the_same_file(entry, video) else {})
    is_moved = not video.once or video.once.key != entry.key
    return _noted(video, noted, entry.key) if noted != video.imported or is_moved else video


def _noted(video: Video, digests: dict[str, str], key: str | None = None) -> Video:
    def decide(video: Video) -> Video:
        is_moved = key and not (video.once and video.once.key == key)
        return video.but(
            imported=digests, once=IdempotencyKey(key=key) if key and is_moved else video.once
        )

    return actions.change(video.id, decide)


def _with_profiles(entry: Entry, video: Video, *, is_from_the_row: bool) -> Video:
    """Re-encode the video with the import row's encoding profiles.

    `is_from_the_row` is true if the row's profile cell has changed since the last import. The cell
    can set a time range (`clip_start`, `clip_seconds`). If the cell is unchanged, that range must
    not override a trim that a user has made since the last import.
    """
    asked = actions.NewProfiles(entry.options.profile, entry.options.priority)
    if not is_from_the_row:
        asked.explicit = []
    present = [output.recipe.digest for output in video.outputs_of(video.latest)]
    wanted = [recipe.digest for recipe in recipes_of(shared_clip(asked.profiles)[1])]
    return asked.apply(video.id) if is_from_the_row or present != wanted else video


def _trim_of(entry: Entry) -> Trim:
    return entry.options.trim or shared_clip(intake.choose_profiles(entry.options.profile))[0]


def _with_new_source(entry: Entry, video: Video) -> Video:
    """Replace the video's source with the import row's file or URL.

    If the row names a different file, the row's trim is applied. If the row has the same URL as
    before with only a new signature, the video keeps its present trim.
    """
    trim = (video.next or video.live).trim if _is_the_same_file(entry, video) else _trim_of(entry)
    if not entry.file:
        return replacing.with_source(video.id, Source(url=entry.url), trim)
    replacing.require_replaceable(video.id)
    intake.require_room(entry.file.stat().st_size)
    with scratch() as folder:
        return replacing.with_file(
            video.id, Path(shutil.copyfile(entry.file, folder / "source")), trim
        )


def _note_of(file: CaptionFile, data: bytes) -> dict[str, str]:
    return {f"captions {file.language} {file.label}": digest(data.hex())}


def is_new(video: Video, file: CaptionFile, data: bytes) -> bool:
    return not _note_of(file, data).items() <= video.imported.items()


def add_captions(video: Video, file: CaptionFile, data: bytes) -> Video:
    if not is_new(video, file, data):
        return video
    label = file.label or languages.name(languages.tag(file.language))
    tracks.add_captions(video.id, data, file.language, label)
    note = _note_of(file, data)
    return actions.change(video.id, lambda video: video.but(imported=video.imported | note))
