"""Queue every video in a folder or a CSV, and report each row's outcome."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from reelq.base import text
from reelq.base.file_names import NOT_VIDEO
from reelq.cli import following, service
from reelq.cli.importing import id_map
from reelq.cli.importing.importer import Importer
from reelq.cli.importing.sheet import Row, rows, unused_columns
from reelq.ingest import intake
from reelq.log import configure
from reelq.migrations import upgrade
from reelq.settings import settings

# The most rows that are imported in one batch. Only rows with a URL are gathered into large
# batches. A local file is slow to copy, so a row with a local path ends its batch.
_URLS_AT_ONCE = 1000


def run(
    source: Path,
    defaults: dict[str, Any],
    *,
    owner: str | None,
    private: bool,
    dry_run: bool,
    wait: bool,
    restore_deleted: bool,
    map_path: Path | None,
) -> None:
    settings().log_level = "warning"
    configure()
    intake.choose_profiles(defaults["profile"])
    service.connect()
    upgrade.finish()
    found = list(_folder(source) if source.is_dir() else _sheet(source))
    found = _without_clashes([row._replace(private=private or row.private) for row in found])
    if owner:
        found = [row._replace(options={"owner": owner, **row.options}) for row in found]
    importer = Importer(source, defaults, dry_run=dry_run, restore_deleted=restore_deleted)
    map_path = map_path or settings().folder("imports") / f"{source.resolve().stem}-map.csv"
    if map_path.resolve() == source.resolve():
        raise click.UsageError("The map would overwrite the CSV. Give --map another path.")
    if not map_path.parent.is_dir():
        raise click.UsageError(f"There is no folder {map_path.parent} for the map.")
    if not dry_run:
        # The map file will list each row's id with its new video's id and URLs. If that file cannot
        # be written, fail now, before anything is imported.
        map_path.touch()
    with following.bar("Importing", len(found)) as advance:
        for batch in _batches(found):
            importer.take(batch)
            for row in batch:
                if (line := importer.lines[row.where]).outcome == "refused":
                    click.echo(f"{row.where}: {line.problem}", err=True)
            advance(len(importer.lines))
    lines = [importer.lines[row.where] for row in found]
    counts = Counter(line.outcome for line in lines)
    click.echo(_summary(counts, dry_run=dry_run))
    failed = {}
    if not dry_run:
        id_map.write(map_path, lines)
        click.echo(f"The map of ids and URLs is in {map_path}.")
        failed = following.report(list({line.id for line in lines if line.id}), wait=wait)
    if failed:
        id_map.write(
            map_path, [n._replace(problem=n.problem or failed.get(n.id, "")) for n in lines]
        )
    sys.exit(bool(counts["refused"] or failed))


def _batches(found: list[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    for row in found:
        batch.append(row)
        if len(batch) == _URLS_AT_ONCE or "://" not in row.source:
            yield batch
            batch = []
    yield batch


def _summary(counts: Counter[str], *, dry_run: bool) -> str:
    foretold = {"imported": "to import", "changed": "to change", "retried": "to retry"}
    outcomes = ("imported", "changed", "retried", "already there", "deleted", "refused")
    shown = (
        each for each in outcomes if counts[each] or each not in ("changed", "retried", "deleted")
    )
    return ", ".join(f"{counts[o]} {foretold.get(o, o) if dry_run else o}" for o in shown) + "."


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
    """Mark a public row as faulty if another row lists the same video as private.

    Only the first row for a video is imported, so the video would otherwise become public whenever
    its public row comes first.
    """
    private = {(row.id, row.source): row.where for row in entries if row.private}
    checked = []
    for row in entries:
        if not (row.private or row.problem) and (where := private.get((row.id, row.source))):
            row = row._replace(problem=f"{where} lists the same video as private")
        checked.append(row)
    return checked
