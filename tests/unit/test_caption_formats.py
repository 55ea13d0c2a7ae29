import pytest

from reelq.base.errors import BadInput
from reelq.library.tracks import read_captions
from reelq.packaging import caption_formats, phrasing
from reelq.workflow import tracks

WANTED = [(1, 2.5, "One &amp; two\nthree"), (3, 4, "Four")]
TTML = """<?xml version="1.0" encoding="utf-8"?>
<tt xmlns="{ns}" xmlns:ttp="{ns}#parameter" ttp:tickRate="1000" ttp:frameRate="30" xml:lang="en">
  <body><div>
    <p begin="{}" end="{}">One &amp;
       <span>two</span><br/>three</p>
  </div><div begin="3s" dur="1s"><p>Four</p></div></body>
</tt>"""
FILES = {
    "sbv": "0:00:01.000,0:00:02.500\r\nOne & two\r\nthree\r\n\r\n0:00:03.000,0:00:04.000\r\nFour\r\n",
    "ttml": TTML.format("00:00:01.000", "00:00:02.500", ns="http://www.w3.org/ns/ttml"),
    "ttml-frames": TTML.format("00:00:01:00", "00:00:02:15", ns="http://www.w3.org/ns/ttml"),
    "dfxp-ticks": TTML.format("1000t", "2500t", ns="http://www.w3.org/2006/10/ttaf1"),
    "ass": "[Script Info]\nScriptType: v4.00+\n\n[Events]\n"
    "Dialogue: 0,0:00:01.00,0:00:02.50,Default,,0,0,0,,One & {\\c&HFF&}two\\Nthree\n"
    "Dialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,Four\n",
}
ROLLING = """WEBVTT
Kind: captions

00:00:00.160 --> 00:00:01.990 align:start position:0%
\x20
good<00:00:00.400><c> morning</c>

00:00:01.990 --> 00:00:02.000 align:start position:0%
good morning
\x20

00:00:02.000 --> 00:00:03.990 align:start position:0%
good morning
to<00:00:02.400><c> you</c>

00:00:03.990 --> 00:00:04.000 align:start position:0%
to you
\x20

00:00:04.000 --> 00:00:06.000 align:start position:0%
to you
all
"""


def added(unplaced):
    return tracks.Track(name="a", role="captions", origin="person", source="s", unplaced=unplaced)


def scc_words(text):
    """Each character has a bit for odd parity, and two make a word."""
    coded = bytes(c | (c.bit_count() + 1) % 2 << 7 for c in text.ljust(len(text) + 1 & ~1).encode())
    return coded.hex(" ", -2)


@pytest.mark.parametrize("kind", FILES)
def test_each_format_gives_the_same_cues(kind):
    assert [cue[:3] for cue in caption_formats.parse(FILES[kind])] == WANTED


def test_scc_shows_each_caption_from_its_time_until_it_is_erased():
    lines = [
        "Scenarist_SCC V1.0",
        f"00:00:01;00\t94ae 9420 9440 {scc_words('One')} 94e0 {scc_words('two')} 942f",
        "00:00:03;00\t942c",
        f"00:00:04;00\t94ae 9420 94e0 {scc_words('Three')} 942f",
    ]
    first, last = caption_formats.parse("\n\n".join(lines) + "\n")
    assert (first.text, last.text) == ("One\ntwo", "Three")
    assert (first.start, first.end, last.start) == pytest.approx((1.3, 3, 4.2), abs=0.1)


def test_rolling_captions_show_every_word_and_the_transcript_has_it_once():
    cues = caption_formats.parse(ROLLING)
    assert [cue[:3] for cue in cues] == [(0.16, 2, "good morning"), (2, 4, "to you"), (4, 6, "all")]
    assert phrasing.transcript(cues) == "good morning to you all\n"


def test_a_line_that_is_really_said_twice_stays():
    times = (f"00:00:0{n},000 --> 00:00:0{n + 1},000\nNo.\n" for n in range(3))
    assert len(caption_formats.parse("\n".join(times))) == 3


def test_cues_with_the_same_times_keep_the_files_order():
    lines = [f"Dialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,{text}" for text in "BA"]
    srt = "\n".join(f"00:00:01,000 --> 00:00:02,000\n{text}\n" for text in "BA")
    for file in (srt, "\n".join(["[Events]", *lines])):
        assert [cue.text for cue in caption_formats.parse(file)] == ["B", "A"]


def test_xml_that_is_broken_or_explodes_is_refused():
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    for text in ("<tt><body>", f'<!DOCTYPE tt [<!ENTITY e0 "ha">{entities}]><tt>&e9;</tt>'):
        with pytest.raises(BadInput, match="cannot be read as TTML"):
            caption_formats.parse(text)


@pytest.mark.parametrize(
    ("starts", "offset"),
    [
        ((5, 4000), 0),
        ((3601, 3659), -3600),
        ((36_000, 36_020), -36_000),
        ((70, 80), None),
        ((3601, 3700), None),
    ],
)
def test_captions_are_moved_back_by_whole_hours_only_if_all_then_fit(starts, offset):
    placed = tracks.placed(added(tracks.Unplaced(first=starts[0], last=starts[1])), 60)
    assert (None if placed.unplaced else placed.offset) == offset


@pytest.mark.parametrize("time", ["01:00:01:00", "10:00:01:00", "01:00:01;00"])
def test_an_hour_of_timecode_is_as_long_as_its_kind_says(time):
    file = f"Scenarist_SCC V1.0\n\n{time}\t94ae 9420 94e0 {scc_words('One')} 942f\n"
    _, [cue], unplaced = read_captions(file.encode(), "en")
    assert cue.start + tracks.placed(added(unplaced), 60).offset == pytest.approx(1.2, abs=0.1)
