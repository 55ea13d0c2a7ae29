"""The snapshots of each video's hash that storage keeps, in `records/<id>/`.

    <name>.json             a full snapshot: all fields
    <name>.changes.json     a delta: the fields that differ from the snapshot before
    deleted                 an empty tombstone, kept for ever, so that no rollback revives the video
    remains                 the ids needed to finish cleaning up after the video's deletion
    farewell                the deletion webhook's message, until it is sent

Snapshot names sort from oldest to newest. No snapshot is overwritten, so a process that is slow to
save an older state cannot undo a newer one.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from reelq.base import ids
from reelq.base.errors import NoSuchKey
from reelq.migrations import upgrade
from reelq.state.records.fields import Fields
from reelq.storage import layout, storage
from reelq.workflow.video import FORMAT_VERSION

DELETED, REMAINS, DELETION_WEBHOOK = "deleted", "remains", "farewell"
_VIDEO_ID = re.compile(ids.PATTERN)


def _name_of(file: str) -> str:
    return file.partition(".")[0]


class SnapshotFolder(NamedTuple):
    """A listing of `records/<video id>/`: saved copies of the hash, and any deletion marker."""

    video_id: str
    files: list[str]

    @property
    def is_deleted(self) -> bool:
        return DELETED in self.files

    @property
    def chain(self) -> list[str]:
        """The files to read, in order: the latest full copy of the hash, then the later deltas."""
        found = sorted(file for file in self.files if file.endswith(".json"))
        wholes = [n for n, file in enumerate(found) if not file.endswith(".changes.json")]
        return found[wholes[-1] :] if wholes else []

    @property
    def latest(self) -> str | None:
        return _name_of(self.chain[-1]) if self.chain else None

    def key(self, file: str) -> str:
        return layout.records(self.video_id) + file


def is_video_id(text: str) -> bool:
    return bool(_VIDEO_ID.fullmatch(text))


def folder(video_id: str) -> SnapshotFolder:
    found = storage().keys(layout.records(video_id)) if is_video_id(video_id) else ()
    return SnapshotFolder(video_id, [key.rpartition("/")[2] for key in found])


def all_folders() -> Iterator[SnapshotFolder]:
    """Every video's folder of snapshots, from one listing of `records/` in storage.

    On S3 the listing takes one request per thousand files.
    """
    video_id, files = "", list[str]()
    for key in storage().keys(layout.RECORDS):
        owner, _, file = key.removeprefix(layout.RECORDS).partition("/")
        if owner != video_id and files:
            yield SnapshotFolder(video_id, files)
            files = []
        video_id = owner
        files.append(file)
    if files:
        yield SnapshotFolder(video_id, files)


def write(
    video_id: str, name: str, content: Mapping[str, str | None], *, after: str | None = None
) -> None:
    """Save a copy of the video's hash fields to storage, under `name`.

    If `after` names an earlier copy, `content` has only the fields that changed since that copy.
    """
    storage().write(*as_file(video_id, name, content, after))


def as_file(
    video_id: str, name: str, content: Mapping[str, str | None], after: str | None = None
) -> tuple[str, bytes]:
    file = f"{name}.changes.json" if after else f"{name}.json"
    document = {"format": FORMAT_VERSION, "after": after, "fields": content}
    return layout.records(video_id) + file, json.dumps(document).encode()


def read(found: SnapshotFolder) -> Fields | None:
    """The video's Redis hash as last saved to storage, or None if storage has no such video.

    The fields may be in an older release's format.
    """
    try:
        return _read(found)
    except NoSuchKey:  # A later snapshot has replaced these files since they were listed.
        return _read(folder(found.video_id))


def _read(found: SnapshotFolder) -> Fields | None:
    if not found.chain:
        return upgrade.snapshot_elsewhere(found.video_id) if is_video_id(found.video_id) else None
    content: dict[str, str | None] = {}
    reached = None
    for file in found.chain:
        document = json.loads(storage().read(found.key(file)))
        # Each delta names the file that it follows. If that file is missing, as in an incomplete
        # backup, the delta cannot be applied and is skipped.
        if document["after"] == reached:
            content |= document["fields"]
            reached = _name_of(file)
    return {name: value for name, value in content.items() if value is not None}


def prune(found: SnapshotFolder) -> None:
    """Delete the files older than the latest full snapshot, including any half-written ones."""
    for whole in found.chain[:1]:
        older = [file for file in found.files if _name_of(file) < _name_of(whole)]
        storage().delete(*map(found.key, older))
