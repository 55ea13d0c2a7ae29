import html
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelq.base import text
from reelq.base.errors import BadInput
from reelq.packaging import ass, captions

SRT = "1\n00:00:01,000 --> 00:00:02,500\nDéjà vu, señor\n1984\n\n2\n00:00:03,000 --> 00:00:04,000\n<i>Fin</i> & “so” on\n"
CUES = [(1, 2.5, "Déjà vu, señor\n1984", ""), (3, 4, "<i>Fin</i> &amp; “so” on", "")]
VTT = (
    "WEBVTT - a title\n\nNOTE a note\n\nfirst\n00:01.000 --> 00:02.500\n<c.loud>Déjà vu, señor\n1984\n\n"
    "STYLE\n::cue { color: red }\n\nsecond\n00:03.000 --> 00:04.000\n<i>Fin</i> &amp; “so” on"
)


@pytest.mark.parametrize(
    "saved",
    [
        SRT.encode(),
        SRT.replace("\n", "\r\n").encode("utf-8-sig"),
        SRT.replace("\n", "\r").encode("cp1252"),
        SRT.encode("utf-16"),
        SRT.replace(",500", ".5").replace("\n\n", "\n").encode(),
        SRT.replace("\n", " \n\n").encode(),
        SRT.replace("<i>", '{\\an2}<font color="red"><I>')
        .replace("2,500", "2,500 X1:1 Y1:2")
        .encode(),
        VTT.encode("utf-8-sig"),
    ],
)
def test_captions_read_the_same_however_they_were_saved(saved):
    assert captions.parse(text.decode(saved)) == CUES


def test_a_mistyped_time_is_named_by_line():
    with pytest.raises(BadInput, match="Line 7"):
        captions.parse(SRT.replace("00:00:03,000", "00:00:O3,000"))


def test_an_old_code_page_that_could_be_any_language_is_refused():
    with pytest.raises(BadInput, match="UTF-8"):
        text.decode(
            SRT.replace("Déjà vu, señor", "Привет, как твои дела? Всё хорошо").encode("cp1251")
        )


def test_cues_follow_a_clip():
    cues = captions.moved(captions.cut(captions.parse(SRT), 2, 3), -2)
    assert (
        captions.webvtt(cues, for_hls=False)
        == "WEBVTT\n\n00:00:00.000 --> 00:00:00.500\nDéjà vu, señor\n1984\n"
    )


@pytest.mark.parametrize(
    "filler", ["\n", " \n", " ", "<c ", "<v ", "<v.", "<1", "{\\", "&", "1:", "line:"]
)
def test_a_long_run_of_anything_in_a_cue_is_read(filler):
    """At this length, a quadratic pattern would take hours."""
    first, last = captions.parse(SRT.replace("1984", f"a{filler * 1_000_000}z"))
    assert (first.text[-1], last) == ("z", CUES[1])


def test_a_character_reference_of_thousands_of_digits_stays_text():
    first, _ = captions.parse(SRT.replace("1984", f"&#233; &#{'9' * 5000};"))
    assert first.text.endswith(f"é &amp;#{'9' * 5000};")


def test_a_speakers_name_stays_and_cannot_become_other_markup():
    [cue] = captions.parse("WEBVTT\n\n00:01.000 --> 00:02.000\n<v.a B & C>Hi</v> <v <img>>\n")
    assert cue.text == "<v B &amp; C>Hi</v> &lt;v &lt;img&gt;&gt;"


@pytest.mark.parametrize(
    ("language", "page", "words"),
    [
        ("tr", "cp1254", "Şimdi ığdır'a gidiyoruz, değil mi?"),
        ("ru", "cp1251", "Привет, как дела?"),
        ("uk", "cp1251", "Її їжа ґрунтовна"),
        ("pl", "cp1250", "Zażółć gęślą jaźń"),
        ("cs", "cp1250", "Příliš žluťoučký kůň"),
        ("el", "cp1253", "Καλημέρα, τι κάνεις;"),
        ("ar", "cp1256", "مرحبا، كيف حالك؟"),
        ("he", "cp1255", "שלום עולם"),
        ("zh", "gbk", "你好，我们今天去哪里？"),
        ("zh-TW", "cp950", "你好，我們今天去哪裡？"),
        ("ja", "cp932", "こんにちは、世界"),
        ("ko", "cp949", "안녕하세요"),
        ("th", "cp874", "สวัสดีครับ"),
        ("sr-Latn", "cp1250", "Đorđe čeka žurku"),
    ],
)
def test_captions_in_their_languages_code_page_or_in_unicode_read_true(language, page, words):
    written = f"1\r\n00:00:01,000 --> 00:00:02,000\r\n{words}\r\n"
    for coding in (page, "utf-8", "utf-16"):
        assert text.decode(written.encode(coding), language) == written


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r"{\i1}So\Nfar{\i0}, 1 < 2", "<i>So</i>\n<i>far</i>, 1 &lt; 2"),
        (r"{\blur2\bord1\pos(1,2)\iclip(m 0 0)}Sign{\p2}m 0 0 l 1 1", "Sign"),
        (r"a{ b", "a{ b"),
    ],
)
def test_typesetting_leaves_the_words_once(line, words):
    layers = [("1.00", "1.04"), ("1.00", "1.04"), ("1.04", "2.00")]
    events = (f"Dialogue: 0,0:00:0{a},0:00:0{b},Sign,,0,0,0,,{line}\r\n" for a, b in layers)
    assert ass.parse("".join(events)) == [(1, 2, words, "")]


def test_an_srt_cue_for_the_top_of_the_picture_stays_there():
    text = "1\n00:00:01,000 --> 00:00:02,000\n{\\an8}Up\n\n2\n00:00:03,000 --> 00:00:04,000\nDown"
    assert [cue[2:] for cue in captions.parse(text)] == [("Up", "line:0"), ("Down", "")]


TIMES = st.integers(0, 4_000_000_000).map(lambda milliseconds: milliseconds / 1000)
PIECES = st.sampled_from(
    [
        "<",
        ">",
        "&",
        "&amp;",
        "-->",
        "\n",
        "\r",
        " ",
        "<c",
        "<i>",
        "</i>",
        "<v A>",
        "{\\an8}",
        "1",
        "NOTE",
    ]
)
TEXTS = st.lists(PIECES | st.text(max_size=3), max_size=8).map("".join)


@given(st.lists(st.tuples(TIMES, TIMES, TEXTS), max_size=4), st.booleans())
def test_whatever_cues_are_accepted_are_read_back_the_same(given, for_hls):
    cues = [captions.Cue(start, end, captions.cue_text(words)) for start, end, words in given]
    cues = [cue for cue in cues if cue.text]
    assert captions.read(captions.webvtt(cues, for_hls=for_hls)) == cues
    assert [captions.cue_text(html.unescape(cue.text)) for cue in cues] == [
        cue.text for cue in cues
    ]


@given(st.from_regex(r"[0-9]{1,3}:[0-9]{2}:[0-9]{2},[0-9]{3}", fullmatch=True), TEXTS)
def test_whatever_file_is_accepted_is_read_back_the_same(end, words):
    with suppress(BadInput):
        cues = captions.parse(f"1\n00:00:00,000 --> {end}\nA {words}\n")
        assert captions.read(captions.webvtt(cues)) == cues


@pytest.mark.parametrize(
    ("line", "is_data"),
    [
        ("F/2.8, SS 500.00, ISO 100, EV 0, GPS (-30.1234, 12.6543, 19), D 4.20m", True),
        ("[iso : 100] [shutter : 1/640.0] [latitude: 41.42531] [longitude: 2.23418]", True),
        ("$GPRMC,081836,A,3751.6500,S,14507.3600,E,000.0,360.0,130998", True),
        ("In 1969, 3 men flew 384,000 km to the Moon.", False),
        ("3, 2, 1, go!", False),
    ],
)
def test_a_cameras_readings_are_told_from_speech(line, is_data):
    assert captions.is_telemetry([captions.Cue(0, 1, line)] * 3) == is_data
