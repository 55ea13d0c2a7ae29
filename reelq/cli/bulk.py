"""`reelq import`: queue many videos. What has been imported before is skipped."""

import re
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
from reelq.cli import service
from reelq.cli.sheet import Row, rows
from reelq.log import configure
from reelq.service import intake
from reelq.service.order import Order
from reelq.settings import settings
from reelq.storage.scratch import scratch
from reelq.workflow.video import Once, Source

# Folders hold subtitles, pictures and notes too; everything else is given its chance.
NOT_VIDEO = re.compile(
    r"\.(srt|vtt|ass|sub|idx|txt|md|nfo|csv|json|xml|pdf|db|ini"
    r"|jpe?g|png|heic|webp|thm|xmp|aae|zip|part)",
    re.IGNORECASE,
)


def run(source: Path, options: dict[str, Any], *, dry_run: bool) -> None:
    settings().log_level = "warning"
    configure()
    intake.choose_profiles(options["profile"])
    service.connect()
    entries = list(_folder(source) if source.is_dir() else rows(text.decode(source.read_bytes())))
    counts: Counter[str] = Counter()
    seen: dict[str, Row] = {}
    for row in track(entries, "Importing", console=Console(stderr=True), transient=True):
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


def _import(
    row: Row, listing: Path, options: dict[str, Any], seen: dict[str, Row], *, dry_run: bool
) -> str:
    if row.problem:
        raise BadInput("invalid_csv", row.problem)
    url = urls.check(row.source, "url", settings().allow_buckets) if "://" in row.source else None
    file = None if url else listing.parent / Path(row.source).expanduser()
    if file and not file.is_file():
        raise BadInput("not_found", f"there is no file {click.format_filename(file)}")
    # A folder's files are known by their place; a sheet's rows by their id, if they have one.
    place = click.format_filename(file.resolve()) if file else intake.digest(url or "")
    key = f"import:{row.id}" if row.id and not listing.is_dir() else f"import-source:{place}"
    if (first := seen.setdefault(key, row)).source != row.source:
        raise BadInput("invalid_csv", f"{first.where} has the same id for another video")
    order = Order(external_id=row.id or None, name=row.name or None, **options)
    video, profiles = intake.draft(order, name=file.name if file else urls.file_name(url or ""))
    video = video.but(once=Once(key=key), source=Source(url=url))
    if first is not row or intake.earlier(video.once):
        return "known"
    if dry_run:
        click.echo(f"{row.id or '-'}\t{urls.redacted(url) if url else place}")
    elif file:
        intake.require_room(file.stat().st_size)
        with scratch() as folder:
            intake.accept(video, profiles, Path(shutil.copyfile(file, folder / "source")))
    else:
        intake.accept(video, profiles)
    return "new"
