import pytest

from reelq.base import text
from reelq.base.errors import BadInput
from reelq.packaging import captions

SRT = "1\n00:00:01,000 --> 00:00:02,500\nDéjà vu, señor\n1984\n\n2\n00:00:03,000 --> 00:00:04,000\n<i>Fin</i> & “so” on\n"
CUES = [(1, 2.5, "Déjà vu, señor\n1984", ""), (3, 4, "<i>Fin</i> &amp; “so” on", "")]
VTT = (
    "WEBVTT - a title\n\nNOTE a note\n\nfirst\n00:01.000 --> 00:02.500\n<v Ann>Déjà vu, señor\n1984\n\n"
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
        SRT.replace("<i>", '{\\an8}<font color="red"><I>')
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
    cues = captions.shifted(captions.parse(SRT), origin=2, seconds=1)
    assert (
        captions.webvtt(cues, for_hls=False)
        == "WEBVTT\n\n00:00:00.000 --> 00:00:00.500\nDéjà vu, señor\n1984\n"
    )


@pytest.mark.parametrize("filler", ["\n", " \n", " ", "<c ", "<1", "{\\", "&", "1:", "line:"])
def test_a_long_run_of_anything_in_a_cue_is_read(filler):
    """At this length, a quadratic pattern would take hours."""
    first, last = captions.parse(SRT.replace("1984", f"a{filler * 1_000_000}z"))
    assert (first.text[-1], last) == ("z", CUES[1])


def test_a_character_reference_of_thousands_of_digits_stays_text():
    first, _ = captions.parse(SRT.replace("1984", f"&#233; &#{'9' * 5000};"))
    assert first.text.endswith(f"é &amp;#{'9' * 5000};")
