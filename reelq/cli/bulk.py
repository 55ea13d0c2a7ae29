"""`reelq import`: queue many videos. What has been imported before is skipped."""

import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError
from rich.console import Console
from rich.progress import track

from reelq.base import text, urls
from reelq.base.errors import BadInput, name_the_fields
from reelq.base.file_names import NOT_VIDEO
from reelq.cli import service
from reelq.cli.sheet import Row, rows, unused_columns
from reelq.log import configure
from reelq.service import intake
from reelq.service.order import Order
from reelq.settings import settings
from reelq.storage.scratch import scratch
from reelq.workflow.video import Once, Source


def run(source: Path, options: dict[str, Any], *, private: bool, dry_run: bool) -> None:
    settings().log_level = "warning"
    configure()
    intake.choose_profiles(options["profile"])
    service.connect()
    entries = list(_folder(source) if source.is_dir() else _sheet(source))
    if private:
        entries = [row._replace(private=True) for row in entries]
    counts: Counter[str] = Counter()
    seen: dict[str, Row] = {}
    for row in track(
        _without_clashes(entries), "Importing", console=Console(stderr=True), transient=True
    ):
        try:
            outcome = _import(row, source, options, seen, dry_run=dry_run)
        except (BadInput, ValidationError, PermissionError) as error:
            reason = (
                name_the_fields(error.errors()) if isinstance(error, ValidationError) else error
            )
            click.echo(f"{row.where}: {reason}", err=True)
            outcome = "refused"
        counts[outcome] += 1
    verb = "to import" if dry_run else "imported"
    click.echo(
        f"{counts['new']} {verb}, {counts['known']} already there, {counts['refused']} refused."
    )
    sys.exit(bool(counts["refused"]))


def _folder(root: Path) -> Iterator[Row]:
    for path in sorted(root.rglob("*")):
        inside = path.relative_to(root)
        hidden = any(part.startswith(".") for part in inside.parts)
        if path.is_file() and not hidden and not NOT_VIDEO.fullmatch(path.suffix):
            name = click.format_filename(inside)
            yield Row(where=name, source=str(path.resolve()), id=name[-255:])


def _sheet(path: Path) -> Iterator[Row]:
    content = text.decode(path.read_bytes())
    if unused := unused_columns(content):
        click.echo(f"These columns are not used: {', '.join(unused)}.", err=True)
    return rows(content)


def _without_clashes(entries: list[Row]) -> list[Row]:
    """A video that is listed twice must not become public because that line comes first."""
    private = {(row.id, row.source): row.where for row in entries if row.private}
    checked = []
    for row in entries:
        if not (row.private or row.problem) and (where := private.get((row.id, row.source))):
            row = row._replace(problem=f"{where} lists the same video as private")
        checked.append(row)
    return checked


def _import(
    row: Row, listing: Path, options: dict[str, Any], seen: dict[str, Row], *, dry_run: bool
) -> str:
    if row.problem:
        raise BadInput("invalid_csv", row.problem)
    url = urls.check(row.source, "url", settings().allow_buckets) if "://" in row.source else None
    file = None if url else listing.parent / Path(row.source).expanduser()
    if file and not file.is_file():
        raise BadInput("not_found", f"there is no file {click.format_filename(file)}")
    # A rerun recognises a sheet's row by its id, if it has one, and all else by its path or URL.
    place = click.format_filename(file.resolve()) if file else intake.digest(url or "")
    key = f"import:{row.id}" if row.id and not listing.is_dir() else f"import-source:{place}"
    if (first := seen.setdefault(key, row)).source != row.source:
        raise BadInput("invalid_csv", f"{first.where} has the same id for another video")
    order = Order(external_id=row.id or None, name=row.name or None, private=row.private, **options)
    video, profiles = intake.draft(order, name=file.name if file else urls.file_name(url or ""))
    video = video.but(once=Once(key=key), source=Source(url=url))
    earlier = intake.earlier(video.once)
    if earlier and row.private and not earlier.private:
        raise BadInput(
            "already_public",
            f"it is already there as the public video {earlier.id}; "
            "to make it private, delete that and import again",
        )
    if earlier or first is not row:
        return "known"
    if dry_run:
        line = f"{row.id or '-'}\t{urls.redacted(url) if url else place}"
        click.echo(f"{line}\tprivate" if row.private else line)
    elif file:
        intake.require_room(file.stat().st_size)
        with scratch() as folder:
            intake.accept(video, profiles, Path(shutil.copyfile(file, folder / "source")))
    else:
        intake.accept(video, profiles)
    return "new"
