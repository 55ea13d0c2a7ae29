import pytest

from reelq.base import text
from reelq.base.errors import BadInput
from reelq.cli.importing import caption_files
from reelq.cli.importing.id_map import as_text
from reelq.cli.importing.sheet import rows, unused_columns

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


@pytest.mark.parametrize(
    ("heading", "private", "public"),
    [
        ("private", ["TRUE", "true", " Yes ", "1", "x", "X", "WAHR", "VRAI"], ["FALSE", "no", ""]),
        ("Is private?", ["ja", "1.0", "private"], ["FALSCH", "0", "public"]),
        ("Public", ["no", "FALSE", ""], ["yes", "x"]),
        ("Visibility", ["Private"], ["Public"]),
    ],
)
def test_privacy_is_read_as_people_and_spreadsheets_write_it(heading, private, public):
    lines = [f"path;{heading}", *(f"a.mp4;{value}" for value in private + public)]
    read = [(row.private, row.problem) for row in rows("\n".join(lines))]
    assert read == [(True, "")] * len(private) + [(False, "")] * len(public)


@pytest.mark.parametrize(
    ("sheet", "problem"),
    [
        ("path,private\na.mp4,maybe", "'maybe', which is unclear"),
        ("path,private\na.mp4,#N/A", "unclear"),
        ("path,visibility\na.mp4,unlisted", "unclear"),
        ("path,visibility\na.mp4,", "unclear"),
        ("path,name,private\na.mp4,TRUE", "ends before"),
        ("path,private,public\na.mp4,yes,yes", "disagree"),
        ("Source,our site\npath,private\na.mp4,yes", "other headings"),
    ],
)
def test_a_row_of_unclear_privacy_is_refused(sheet, problem):
    [row] = rows(sheet)
    assert (row.where, problem in row.problem) == ("line 2", True)


def test_columns_that_are_not_used_are_named():
    assert unused_columns("path,Secret,,private,\na.mp4,,x,no,") == ["Secret", "column 3"]


def test_a_file_that_is_one_huge_cell_is_refused():
    with pytest.raises(BadInput, match="heading row"):
        list(rows("a" * 10**6))


@pytest.mark.parametrize(
    "cell", ["=1+1", "+x", "-2+3", "@a", " =x", "\t1", "007", "1" * 16, "1e5", "3/4"]
)
def test_what_a_spreadsheet_would_run_or_reformat_is_marked_as_text(cell):
    assert (as_text(cell), as_text("lesson-1"), as_text("42")) == (f"'{cell}", "lesson-1", "42")


def test_a_tilde_in_a_captions_cell_means_home_only_where_it_can(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    found = caption_files.in_cells({"captions": "~draft.en.srt; ~/a.de.srt"}, tmp_path)
    assert [file.place for file in found] == [
        tmp_path / "~draft.en.srt",
        tmp_path / "home/a.de.srt",
    ]
