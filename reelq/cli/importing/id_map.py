"""Write an import's result file, which maps each video's old id to its reelq id and URLs."""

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
        """A copy of this line of the import's result file, with the video's id and URLs filled in.

        The URLs work once the video is encoded. A private video gets no URLs, because they would
        have to be signed, and signed URLs expire.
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
    # Excel needs the byte order mark of "utf-8-sig" to read the file as UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        # Quote every cell. Otherwise a spreadsheet that splits at semicolons could cut a cell such
        # as "a;=1+1" in two, and run the second half as a formula.
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(Line._fields)
        writer.writerows([as_text(str(cell)) for cell in line] for line in lines)
