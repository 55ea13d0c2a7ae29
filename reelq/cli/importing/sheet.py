"""Read a list of videos from a CSV file, as spreadsheets save it."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from reelq.base.errors import BadInput
from reelq.cli.importing import privacy

_HEADINGS = {
    "source": "path url source file filename filepath input videourl sourceurl",
    "id": "id externalid videoid",
    "name": "name title",
    "private": "private isprivate privateyn privateyesno privat privé prive privado privato",
    "public": "public ispublic",
    "visibility": "visibility privacy privacystatus",
    "owner": "owner",
    "created_at": "createdat",
    "profile": "profile profiles",
    "trim": "trim",
    "priority": "priority",
    "metadata": "metadata",
    "webhook_url": "webhookurl webhook",
    "embed_sites": "embedsites",
    "destination": "destination",
    "secondary_destination": "secondarydestination",
    "captions": "captions subtitles",
}
# The standard names of the columns that fill a field of `Row`. The values of all other recognised
# columns go into `Row.options`.
_OWN_ROLES = ("source", "id", "name", *privacy.ROLES)
# Matches the heading of a column that holds one metadata key ("metadata.course"), or the caption
# files of one language ("captions.en").
_WITH_A_KEY = re.compile(r"(metadata|captions)[ ._:]+(\S.*)", re.IGNORECASE)
_ROLES = {heading: role for role, headings in _HEADINGS.items() for heading in headings.split()}
_MANGLED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+")


class Row(NamedTuple):
    where: str
    source: str = ""
    id: str = ""
    name: str = ""
    private: bool = False
    problem: str = ""
    # The row's other non-empty cells, keyed by their column's standard name, such as "owner".
    options: Mapping[str, str] = {}


def _roles(cells: list[str]) -> dict[int, str]:
    """Read these cells as headings, and map each recognised column's index to its standard name.

    For example, the headings "URL" and "File name" both have the standard name "source".
    """
    return {column: role for column, cell in enumerate(cells) if (role := _role(cell.strip()))}


def _role(heading: str) -> str | None:
    # No heading is this long. Returning early saves time: a CSV may have further heading rows, so
    # every cell of every row is tested as a heading, and many cells are long URLs.
    if len(heading) > 80:
        return None
    if keyed := _WITH_A_KEY.fullmatch(heading):
        return f"{keyed[1].lower()}.{keyed[2]}"
    return _ROLES.get(re.sub(r"[\W_]", "", heading).lower())


def _read_headings(text: str) -> tuple[list[str], Any]:
    """Return the CSV's heading row, and a reader of the rows below it.

    Lines above the heading row are skipped. Each separator is tried in turn, until one yields a row
    that has a heading for the video's path or URL.
    """
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        with suppress(csv.Error):
            for cells in reader:
                if "source" in _roles(cells).values():
                    return cells, reader
    raise BadInput("invalid_csv", "The CSV needs a heading row with a `path` or `url` column.")


def unused_columns(text: str) -> list[str]:
    """The headings of the columns that the import ignores.

    A column that has values but no heading is listed by its number.
    """
    headings, reader = _read_headings(text)
    filled: set[int] = set()
    with suppress(csv.Error):  # A malformed file is reported later, when its rows are read.
        for cells in reader:
            filled.update(column for column, cell in enumerate(cells) if cell.strip())
    used = _roles(headings)
    return [
        heading.strip() or f"column {column + 1}"
        for column, heading in enumerate(headings)
        if column not in used and (heading.strip() or column in filled)
    ]


def rows(text: str) -> Iterator[Row]:
    headings, reader = _read_headings(text)
    roles, line = _roles(headings), reader.line_num + 1
    privacy_columns = [column for column, role in roles.items() if role in privacy.ROLES]
    widths = range(max(privacy_columns, default=0) + 1, len(headings) + 1)
    try:
        for cells in reader:
            as_headings = _roles(cells)
            if as_headings != roles and _heads_privacy(set(as_headings.values())):
                problem = "it has other headings than those above, so the rest was not read"
                yield Row(f"line {line}", problem=problem)
                return
            if as_headings != roles and any(cell.strip() for cell in cells):
                yield _row(f"line {line}", [cell.strip() for cell in cells], roles, widths)
            line = reader.line_num + 1
    except csv.Error as error:
        yield Row(f"line {line}", problem=f"the rest of the file cannot be read: {error}")


def _heads_privacy(roles: set[str]) -> bool:
    """Whether a CSV row holds headings for both a source column and a privacy column.

    `roles` holds the column names recognised in the row. If such a row appears midway through the
    file, the rows below it may have a different layout. Reading them with the file's first headings
    could make a private video public.
    """
    return "source" in roles and not roles.isdisjoint(privacy.ROLES)


def _row(where: str, cells: list[str], roles: dict[int, str], widths: range) -> Row:
    """Parse one CSV row's cells. A faulty row is returned with its `problem` set.

    `roles` maps column indexes to standard column names. `widths` is the range of allowed cell
    counts. A row must be long enough to include every column about privacy, and no longer than the
    heading row.
    """
    used = [(roles[column], cell) for column, cell in enumerate(cells) if column in roles]
    sources, ids, names = (
        [cell for role, cell in used if role == wanted and cell]
        for wanted in ("source", "id", "name")
    )
    source, video_id, name = (next(iter(values), "") for values in (sources, ids, names))
    private, problem = False, ""
    if any(cells[widths[-1] :]):
        problem = "it has more cells than there are headings; put quotes around the value"
    elif len(sources) != 1:
        problem = "it needs one path or URL"
    elif "\n" in source + video_id:
        problem = "a quote is not closed, so the lines after it were read as part of it"
    elif _MANGLED_NUMBER.fullmatch(video_id):
        problem = f"the spreadsheet has rounded the id to {video_id}; format that column as text"
    elif len(cells) < widths[0]:
        problem = "it ends before the column that says whether it is private"
    else:
        try:
            private = privacy.is_private(used)
        except BadInput as unclear:
            problem = unclear.message
    options = {role: cell for role, cell in used if cell and role not in _OWN_ROLES}
    return Row(where, source, video_id, name, private, problem, options)


def path_in(cell: str, folder: Path) -> Path:
    """Resolve a cell's path against `folder`, expanding a leading tilde.

    `Path.expanduser` would raise for a name such as "~draft.mp4", which names no user's home.
    """
    return folder / os.path.expanduser(cell)  # noqa: PTH111
