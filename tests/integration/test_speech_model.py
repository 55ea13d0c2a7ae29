"""Fetching and converting the speech model, and what becomes of speech that it skips."""

import json
import shutil
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from jobs import speech as steps
from reelq.packaging.phrasing import Word
from reelq.planning.speech import SAMPLE_RATE, Stretch
from reelq.speech import calls, fetching, hearing
from reelq.speech.calls import Passage
from tests.harness import speech

TINY = "openai/whisper-tiny"


class Killed(BaseException):
    pass


@pytest.mark.long
def test_a_broken_download_goes_on_and_a_distilled_model_in_bfloat16_works(configure, tmp_path):
    def die_late(share):
        """The last 10 MB that were reported have not been written yet."""
        if share > 0.75:
            raise Killed

    configure(speech_model=TINY)
    with pytest.raises(Killed):
        fetching._downloaded(folder := tmp_path / "model", die_late)
    shares = []
    fetching._downloaded(folder, shares.append)
    assert (min(filter(None, shares)) > 0.5, list(folder.glob("*.part"))) == (True, [])

    weights = load_file(folder / "model.safetensors")
    halved = {name: each.astype(ml_dtypes.bfloat16) for name, each in weights.items()}
    save_file(halved, folder / "model.safetensors")
    described = json.loads((folder / "generation_config.json").read_text())
    samples, text = next(speech.readings())
    np.savez(
        tmp_path / "part.npz", [[0, len(samples) / 2 / SAMPLE_RATE]], np.frombuffer(samples, "<i2")
    )
    for heads in ([[25, 6], [31, 17]], None):  # A teacher's, and none.
        (folder / "generation_config.json").write_text(
            json.dumps(described | {"alignment_heads": heads})
        )
        shutil.rmtree(tmp_path / "models", ignore_errors=True)
        configure(speech_model=folder, models=tmp_path / "models")
        [passage] = calls.transcribe(tmp_path / "part.npz", "auto", 1)
        assert speech.error_rate(text, "".join(word.text for word in passage.words)) < 0.4
        assert passage.words[-1].end > 6


@pytest.mark.parametrize(
    ("second_try", "words", "warnings"),
    [
        (Passage("en", [Word(1, 1.3, " later")]), [" first", " later"], []),
        (Passage("en", [], has_speech=False), [" first"], []),
        (Passage("en", []), [" first"], ["Speech from 30 to 35 s could not be captioned."]),
    ],
)
def test_a_voice_without_words_is_heard_again_or_named(second_try, words, warnings):
    def transcribe(sound, language, doubtful):
        assert len(sound) == SAMPLE_RATE * (5 if doubtful else 7)
        return second_try if doubtful else Passage("en", [Word(0.8, 1.2, " first")])

    window, silence = [Stretch(10, 12), Stretch(30, 35)], np.zeros(7 * SAMPLE_RATE, "<i2")
    model = SimpleNamespace(transcribe=transcribe)
    passages = list(hearing._Hearing(model, window, silence, "en").passages())
    assert [word.text for passage in passages for word in passage.words] == words
    assert steps._about_missed([each.missed for each in passages if each.missed], 0) == warnings
