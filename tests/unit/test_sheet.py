import pytest

from reelq.base import text
from reelq.base.errors import BadInput
from reelq.cli.sheet import rows

CLEAN = 'id,path\n007,"café, été.mp4"\n8,b.mp4\n'


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        "sep=;\nID;Path\n007;café, été.mp4\n;\n8;b.mp4;\n".encode("cp1252"),
        "External ID\tFile name\n007\tcafé, été.mp4\n8\tb.mp4".encode("utf-16"),
        f"My videos,\n\n{CLEAN}".replace("8,", " 8 , ").encode(),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(saved):
    read = [(row.id, row.source, row.problem) for row in rows(text.decode(saved))]
    assert read == [("007", "café, été.mp4", ""), ("8", "b.mp4", "")]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("9,", "one path"),
        ("9,a, b.mp4", "quotes"),
        ("1.23457E+15,c.mp4", "rounded"),
        ('9,"c.mp4\n10,d.mp4', "not closed"),
    ],
)
def test_a_doubtful_row_is_named_by_line(line, problem):
    *_, last = rows(CLEAN + line)
    assert (last.where, problem in last.problem) == ("line 4", True)


def test_a_sheet_without_headings_is_refused():
    with pytest.raises(BadInput, match="heading row"):
        list(rows("1,a.mp4\n"))
