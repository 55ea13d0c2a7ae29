"""From stretches of speech to windows, and from timed words to captions. No model runs here."""

import html
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelq.base.errors import BadInput
from reelq.packaging import captions, phrasing
from reelq.packaging.captions import Cue
from reelq.packaging.phrasing import Word
from reelq.planning import speech
from reelq.planning.catalog import BUILT_IN, choose
from reelq.planning.speech import Stretch
from reelq.speech import calls, model
from reelq.workflow import changes, tracks
from reelq.workflow.output import recipes_of
from reelq.workflow.task import State
from tests.harness import plans


def one_after_another(pauses_and_lengths):
    at = 0
    for pause, length in pauses_and_lengths:
        yield Stretch(at + pause, at := at + pause + length)


def said(text, pace=0.3):
    """A bar stands for a pause of two seconds."""
    timed = enumerate(text.replace("|", "| " * 7).split())
    return [Word(n * pace, (n + 1) * pace, f" {word}") for n, word in timed if word != "|"]


def texts(words):
    return [cue.text for cue in phrasing.cues(words)]


@given(st.lists(st.tuples(st.floats(0, 99), st.floats(0.1, 29.5)), min_size=1), st.integers(1, 9))
def test_all_speech_is_in_one_part_and_each_window_fits_the_model(spans, workers):
    stretches = list(one_after_another(spans))
    parts = speech.parts(speech.windows(stretches), workers)
    assert [each for part in parts for window in part for each in window] == stretches
    assert all(1 <= len(part) <= 4 for part in parts)
    assert max(sum(each.seconds for each in window) for part in parts for window in part) < 30.001


def test_a_window_ends_at_the_longest_pause_near_its_limit():
    stretches = list(one_after_another([(9, 10), (9, 13), (2, 3), (0.3, 3), (0.3, 3)]))
    assert list(map(len, speech.windows(stretches))) == [2, 3]


def test_a_word_goes_back_to_its_place_and_spans_no_pause():
    window = [Stretch(10, 12), Stretch(50, 53)]
    assert speech.placed(window, 0.5, 1, 5) == (10.5, 11)
    assert speech.placed(window, 1.75, 2.5, 9) == (50, 50.5)


def test_cues_and_lines_break_at_phrases():
    text = (
        "When the rain had stopped, Mr. Brown went down to the harbour to look for the boat that "
        "he had bought. It was gone. | Nobody knew where."
    )
    assert texts(said(text)) == [
        "When the rain had stopped,",
        "Mr. Brown went down to the harbour\nto look for the boat that he had bought.",
        "It was gone.",
        "Nobody knew where.",
    ]


WORDS = st.sampled_from(
    [" a", " the", " end.", " well,", " <b>", " -->", " internationalisation", "日本語", "。"]
)


@given(
    st.lists(st.tuples(WORDS, st.sampled_from([0, 0, 0, 0.5, 4]), st.floats(0.1, 0.9)), max_size=80)
)
def test_every_word_shows_once_in_time_and_in_two_short_lines(spoken):
    times = one_after_another((pause, length) for _, pause, length in spoken)
    words = [Word(*time, text) for time, (text, *_) in zip(times, spoken, strict=True)]
    cues, left = phrasing.cues(words), iter(words)
    assert [cue.text for cue in captions.read(captions.webvtt(cues))] == [cue.text for cue in cues]
    assert all(a.end <= b.start + 1e-9 for a, b in itertools.pairwise(cues))
    for cue in cues:
        lines, own = html.unescape(cue.text).splitlines(), []
        assert (len(lines) <= 2, max(map(len, lines)) <= 42) == (True, True)
        while "".join(w.text for w in own).replace(" ", "") != "".join(lines).replace(" ", ""):
            own.append(next(left))
        assert (cue.start, cue.end) == pytest.approx((own[0].start, own[-1].end), abs=0.31)
    assert next(left, None) is None


def test_a_transcript_is_plain_and_has_paragraphs():
    cues = [Cue(0, 1, "<v Ann>Fish\n&amp; <i>chips</i>"), Cue(1, 2, "too."), Cue(9, 10, "日本\n語")]
    assert phrasing.transcript(cues) == "Fish & chips too.\n\n日本語\n"


def test_profiles_share_one_transcription_which_nothing_waits_for():
    asked = [{"captions": "pt-br"}, {"extends": "webm", "captions": "auto"}]
    _, _, own = recipes_of(choose(asked, BUILT_IN))
    assert (own.name, own.language, own.optional) == ("web-captions", "pt-BR", True)
    with pytest.raises(BadInput, match="captions: must be auto, a tag"):
        choose({"captions": "Portuguese please"}, BUILT_IN)


def test_captions_alone_come_after_other_videos():
    video = plans.video(plans.profile(captions="auto"))
    assert video.working_priority == "normal"
    for workflow in (video.source, video.main_output.but(checked=True), video.delivery):
        video = video.with_workflow(workflow.but(state=State.FINISHED))
    assert video.working_priority == "low"
    assert changes.cancel(video, "web-captions").working_priority == "normal"


def test_what_a_person_has_supplied_or_corrected_is_never_made_anew():
    own = tracks.Track(name="a.vtt", role="captions", origin="person", source="s", path="own")
    automatic = own.but(origin="speech", made_as=tracks.SPEECH)

    def made(held, path):
        return tracks.with_made(held, automatic.but(path=path))

    held = made(tracks.with_added(made((), "first"), own), "second")
    assert [track.path for track in held] == ["own", "second"]
    held = tracks.replaced(held, held[1], held[1].but(origin="person", path="corrected"))
    assert made(held, "third") == held
    assert [t.path for t in made(tracks.open_to_speech(held), "asked")] == [
        "own",
        "corrected",
        "asked",
    ]


def test_without_the_extra_or_the_model_the_error_says_what_to_do(configure, tmp_path, monkeypatch):
    for name, problem in (
        (tmp_path / "gone", "is no folder"),
        (tmp_path, "has no model.safetensors"),
    ):
        configure(speech_model=name)
        with pytest.raises(BadInput, match=f"{problem}.*Set REELQ_SPEECH_MODEL"):
            calls.require_model()
    monkeypatch.setattr(model, "has_runtime", lambda: False)
    with pytest.raises(BadInput, match=r"reelq\[captions\].*pip install"):
        calls.require_model()


def test_a_word_that_whisper_has_stretched_over_music_stays_where_it_ends():
    assert speech.placed([Stretch(0, 3), Stretch(12, 18)], 0, 3.75, 5) == pytest.approx(
        (12.1, 12.75)
    )


def test_each_language_is_a_run_and_an_unclear_stretch_joins_the_one_before():
    window = list(one_after_another([(1, 2)] * 6))
    runs = speech.by_language(window, [None, "es", None, "en", "en", "es"])
    assert runs == [window[:3], window[3:5], window[5:]]


def test_voice_without_words_is_found_wherever_it_lies():
    window = [Stretch(0, 10), Stretch(20, 22), Stretch(30, 30.5), Stretch(40, 45)]
    words = [Stretch(*pair) for pair in ((2.5, 3), (4, 5), (8, 9), (40.2, 41))]
    assert list(speech.uncovered(window, words)) == [(0, 2.5), (5, 8), (20, 22), (41, 45)]


def test_a_sentence_does_not_start_in_a_blip_long_before_its_rest():
    blip, late, soon = Stretch(0, 0.7), Stretch(12, 19), Stretch(1, 8)
    cases = (late, " And"), (late, " Hello."), (soon, " And"), (late, "")
    assert [speech.may_be_a_false_start(blip, *case) for case in cases] == [
        True,
        False,
        False,
        False,
    ]
