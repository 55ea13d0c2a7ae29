"""Import rows: add the videos that are new, and update the videos that already exist."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError

from reelq.base import ids, urls
from reelq.base.errors import BadInput, Fault, name_the_fields
from reelq.cli.importing import rerun
from reelq.cli.importing.caption_files import CaptionFile
from reelq.cli.importing.entry import Entry, key_of
from reelq.cli.importing.id_map import Line
from reelq.cli.importing.rerun import Outcome
from reelq.cli.importing.sheet import Row
from reelq.durability import deletion, records
from reelq.ingest import intake, quotas
from reelq.ingest.options import Details
from reelq.ingest.quotas import Reservation
from reelq.library import actions, tracks
from reelq.planning.profile import Profile
from reelq.state.search import listing
from reelq.storage import layout, storage
from reelq.storage.scratch import scratch
from reelq.workflow.version import Source
from reelq.workflow.video import IdempotencyKey, Video

Captions = list[tuple[CaptionFile, bytes]]


class Importer:
    def __init__(
        self, source: Path, defaults: dict[str, Any], *, dry_run: bool, restore_deleted: bool
    ) -> None:
        self.source, self.is_sheet = source, not source.is_dir()
        self.defaults, self.dry_run = defaults, dry_run
        # Each row's result, keyed by the row's position: "line 7", or a file's relative path.
        self.lines: dict[str, Line] = {}
        self._first_with_key: dict[str, Row] = {}
        self._claimed: set[str] = set()
        self._quota_of = cache(quotas.read)
        self._profiles: dict[str, list[Profile]] = {}
        self._deleted = set() if restore_deleted else set(storage().keys(layout.DELETED_IMPORTS))

    def take(self, rows: Sequence[Row]) -> None:
        """Import these rows, and record each row's outcome in `self.lines`.

        New videos whose source is a URL are created in one batch, which is ten times as fast as
        creating them one by one.
        """
        entries = []
        for row in rows:
            with self._refusing(row):
                entries.append(Entry.of(row, self.source, self.defaults, is_sheet=self.is_sheet))
        found = listing.ids_for_once([entry.key for entry in entries])
        known = {video.id: video for video in records.find_many(list(filter(None, found)))}
        together, repeats, rooms = [], [], ExitStack()
        for entry, video_id in zip(entries, found, strict=True):
            with self._refusing(entry.row):
                if self._is_a_repeat(entry):
                    repeats.append(entry)
                    continue
                captions = self._captions(entry)
                if video := known.get(video_id or "") or self._moved(entry):
                    self._update(entry, video, captions)
                elif self._was_deleted(entry):
                    self.lines[entry.row.where] = Line(entry.row.id, entry.source, "deleted")
                elif entry.file or self.dry_run or video_id:
                    self._add(entry, captions)
                else:
                    draft, owner = self._draft(entry), entry.options.owner
                    room = Reservation(owner, draft.video.id, quota=self._quota_of(owner))
                    rooms.enter_context(room.hold(0))
                    together.append((entry, draft, captions))
        with rooms:
            made = intake.accept_many([draft for _, draft, _ in together]) if together else []
        for (entry, _, captions), video in zip(together, made, strict=True):
            with self._refusing(entry.row):
                self._finish(entry, video, "imported", captions)
        for entry in repeats:
            first = self.lines[self._first_with_key[entry.key].where]
            self.lines[entry.row.where] = (
                first._replace(outcome="already there")
                if first.outcome not in ("refused", "deleted")
                else first
            )
        for row in rows:
            if self.lines[row.where].outcome == "refused" and row.source.isprintable():
                self._with_earlier_video(row)

    def _with_earlier_video(self, row: Row) -> None:
        """For a row refused as invalid, handle the video that an earlier import made from it.

        That video is still listed in the import's result file. If the row marks it as private, it
        is made private, because an error in some other cell must not leave the video public.
        """
        key = key_of(row, self.source, is_sheet=self.is_sheet)
        if self._first_with_key.get(key, row).source != row.source:
            return
        for video in records.find_many(list(filter(None, listing.ids_for_once([key])))):
            line = self.lines[row.where]
            fate = "stays as it was"
            if row.private and not video.private:
                fate = "is only made private"
                if not self.dry_run:
                    video = actions.set_details(video.id, Details(private=True))
            problem = f"{line.problem.rstrip('.')}. Its video {fate}."
            self.lines[row.where] = line._replace(problem=problem).of(video)

    @contextmanager
    def _refusing(self, row: Row) -> Iterator[None]:
        try:
            yield
        except (BadInput, ValidationError, PermissionError) as error:
            reason = (
                name_the_fields(error.errors())
                if isinstance(error, ValidationError)
                else str(error)
            )
            source = _without_credentials(row.source)
            self.lines[row.where] = Line(
                row.id, click.format_filename(source), "refused", problem=reason
            )

    def _is_a_repeat(self, entry: Entry) -> bool:
        first = self._first_with_key.setdefault(entry.key, entry.row)
        if first.source != entry.row.source:
            raise BadInput("invalid_csv", f"{first.where} has the same id for another video")
        if first.options.get("owner") != entry.row.options.get("owner"):
            raise BadInput("invalid_csv", f"{first.where} gives this video to another owner")
        return first is not entry.row

    def _was_deleted(self, entry: Entry) -> bool:
        return any(
            mark in self._deleted
            for key in (entry.key, entry.key_without_owner)
            for mark in deletion.import_marks(key, entry.digests, entry.options.external_id)
        )

    def _moved(self, entry: Entry) -> Video | None:
        """The video that an earlier import made from this row, before its path or owner changed.

        This finds the video if its file has since moved, or if its row named no owner at that time.
        `self._claimed` lets each video match only one row. Without it, two copies of a file could
        match the same video in a dry run, which saves nothing on the video.
        """
        video = rerun.moved_from(entry) or rerun.before_its_owner(entry)
        if not video or video.id in self._claimed:
            return None
        self._claimed.add(video.id)
        return video

    def _captions(self, entry: Entry) -> Captions:
        """Read and validate the caption files of one imported video.

        If a caption file named in the CSV row is invalid, this raises, and the whole row is
        refused. An invalid caption file that was merely found next to the video file is skipped
        with a warning.
        """
        found = [(file, _checked(file)) for file in entry.captions]
        for file in entry.captions_beside:
            try:
                found.append((file, _checked(file)))
            except BadInput as fault:
                click.echo(f"{entry.row.where}: left out {fault.message}", err=True)
        return found

    def _draft(self, entry: Entry) -> intake.Draft:
        """Build the unsaved record of the video that this row will create.

        Most rows ask for the same encoding profiles, so each distinct choice is validated only
        once.
        """
        options, source = entry.options, Source(url=entry.url)
        if not (profiles := self._profiles.get(choice := repr(options.profile))):
            profiles = self._profiles[choice] = intake.choose_profiles(options.profile)
        name = entry.file.name if entry.file else urls.file_name(entry.url or "")
        draft = intake.draft(options, source, name=name, profiles=profiles)
        if entry.created_at is not None:
            draft = draft.but(id=ids.backdated(entry.created_at), created_at=entry.created_at)
        return draft.but(
            once=IdempotencyKey(key=entry.key), imported=entry.digests | {"source": source.id}
        )

    def _add(self, entry: Entry, captions: Captions) -> None:
        draft = self._draft(entry)
        if self.dry_run:
            self._foretell(entry, "imported")
            return
        size = entry.file.stat().st_size if entry.file else 0
        if entry.file:
            intake.require_room(size)
        with Reservation(entry.options.owner, draft.video.id).hold(size), scratch() as folder:
            copy = entry.file and Path(shutil.copyfile(entry.file, folder / "source"))
            video = intake.accept(draft, copy)
        self._finish(entry, video, "imported", captions)

    def _update(self, entry: Entry, video: Video, captions: Captions) -> None:
        outcome = rerun.outcome_for(entry, video)
        if outcome == "already there" and any(rerun.is_new(video, *each) for each in captions):
            outcome = "changed"
        if self.dry_run:
            self._foretell(entry, outcome)
        else:
            self._finish(entry, rerun.update(entry, video), outcome, captions)

    def _foretell(self, entry: Entry, outcome: Outcome) -> None:
        self.lines[entry.row.where] = Line(entry.row.id, entry.source, outcome)
        if outcome != "already there":
            notes = ["private"] if entry.options.private else []
            notes += [] if outcome == "imported" else [outcome]
            click.echo("\t".join([entry.row.id or "-", entry.source, *notes]))

    def _finish(self, entry: Entry, video: Video, outcome: Outcome, captions: Captions) -> None:
        for file, data in captions:
            video = rerun.add_captions(video, file, data)
        self.lines[entry.row.where] = Line(entry.row.id, entry.source, outcome).of(video)


def _checked(file: CaptionFile) -> bytes:
    try:
        if not file.language:
            raise BadInput("invalid_captions", "Its name needs a language, as in a.en.srt.")
        tracks.read_captions(data := file.read(), file.language)
    except (Fault, OSError) as error:
        reason = error.message if isinstance(error, Fault) else error.strerror
        raise BadInput("invalid_captions", f"{file.name}: {reason}") from None
    return data


def _without_credentials(source: str) -> str:
    """Strip a URL's credentials and query, without parsing the URL, as it may be malformed."""
    return re.sub(r"//[^/]*@", "//", source).partition("?")[0] if "://" in source else source
