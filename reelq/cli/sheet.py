"""Read a list of videos from a CSV file, as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from reelq.base.errors import BadInput

_HEADINGS = {
    "source": (
        "path",
        "url",
        "source",
        "file",
        "filename",
        "filepath",
        "input",
        "videourl",
        "sourceurl",
    ),
    "id": ("id", "externalid", "videoid"),
    "name": ("name", "title"),
}
_MANGLED_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+")


class Row(NamedTuple):
    where: str
    source: str = ""
    id: str = ""
    name: str = ""
    problem: str = ""


def _columns(cells: list[str]) -> dict[str, list[int]]:
    plain = [re.sub(r"[\W_]", "", cell).lower() for cell in cells]
    return {
        role: [n for n, cell in enumerate(plain) if cell in names]
        for role, names in _HEADINGS.items()
    }


def rows(text: str) -> Iterator[Row]:
    """The separator is the one under which a heading row appears; lines above it are skipped."""
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        headings = next((cells for cells in reader if _columns(cells)["source"]), None)
        if headings:
            break
    else:
        raise BadInput(
            "invalid_csv", "The CSV needs a heading row with a `path` or `url` column, and `id`."
        )
    columns, line = _columns(headings), reader.line_num + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells) and _columns(cells) != columns:
                yield _row(f"line {line}", [cell.strip() for cell in cells], columns, len(headings))
            line = reader.line_num + 1
    except csv.Error as error:
        yield Row(f"line {line}", problem=f"the rest of the file cannot be read: {error}")


def _row(where: str, cells: list[str], columns: dict[str, list[int]], width: int) -> Row:
    values = {
        role: [cells[n] for n in at if n < len(cells) and cells[n]] for role, at in columns.items()
    }
    source, video_id, name = (next(iter(values[role]), "") for role in _HEADINGS)
    problem = ""
    if any(cells[width:]):
        problem = "it has more cells than there are headings; put quotes around the value"
    elif len(values["source"]) != 1:
        problem = "it needs one path or URL"
    elif "\n" in source + video_id:
        problem = "a quote is not closed, so the lines after it were read as part of it"
    elif _MANGLED_NUMBER.fullmatch(video_id):
        problem = f"the spreadsheet has rounded the id to {video_id}; format that column as text"
    return Row(where, source, video_id, name, problem)
