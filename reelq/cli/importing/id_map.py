"""The map from old ids to new ids and URLs."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from reelq.auth.links import Links, Right
from reelq.workflow.video import Video

# Cells that a spreadsheet would run as a formula, or round or reformat as a number or a date.
_NOT_TAKEN_AS_TEXT = re.compile(
    r"\s*[=+\-@].*|[\t\r].*|0\d+|\d{12,}|\d[\d.,:/eE+-]*[.,:/eE+-]\d+", re.S
)


class Line(NamedTuple):
    old_id: str
    source: str
    outcome: str
    id: str = ""
    private: bool = False
    embed_url: str = ""
    hls_url: str = ""
    mp4_url: str = ""
    poster_url: str = ""
    problem: str = ""

    def of(self, video: Video) -> "Line":
        """This line with the video's id, and the URLs that the video has once it is encoded.

        A private video gets no URLs, because signed URLs expire.
        """
        problem = self.problem or (video.error.message if video.error else "")
        line = self._replace(id=video.id, private=video.private, problem=problem)
        if video.private:
            return line
        links, main = Links(video), video.main_output

        def url(name: str) -> str:
            return links.play(video.live.public_name(main.name, name), Right.DOWNLOAD)

        return line._replace(
            embed_url=links.embed(),
            hls_url=url("master.m3u8") if main.hls else "",
            mp4_url=url("video.mp4")
            if main.recipe.format == "mp4" and not main.recipe.on_demand
            else "",
            poster_url=url("poster.jpg") if main.recipe.format not in ("m4a", "mp3", "aac") else "",
        )


def as_text(cell: str) -> str:
    return f"'{cell}" if _NOT_TAKEN_AS_TEXT.fullmatch(cell) else cell


def write(path: Path, lines: Sequence[Line]) -> None:
    if path.suffix == ".json":
        path.write_text(json.dumps([line._asdict() for line in lines], indent=1))
        return
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the BOM.
        # Every cell is quoted, or a spreadsheet that splits at semicolons could find a formula.
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(Line._fields)
        writer.writerows([as_text(str(cell)) for cell in line] for line in lines)
