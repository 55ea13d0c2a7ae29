"""Run Whisper on a window of audio, to detect its language and transcribe its words."""

from collections.abc import Sequence
from typing import Any

import ctranslate2
import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel
from faster_whisper.audio import pad_or_trim

from reelq.packaging.phrasing import Word
from reelq.planning.speech import SAMPLE_RATE, Stretch
from reelq.speech import model
from reelq.speech.calls import Passage

# Text that compresses better than this is the model repeating itself.
_REPETITIVE, _ONLY_REPEATS = 2.4, 4
_UNSURE = -1  # A segment whose mean token log probability is below this is unreliable.
_MOST_TOKENS = 220  # One pass stops about here, and fast speech in some languages needs more.
_NO_SPEECH = 0.6  # Whisper's own threshold for `no_speech_prob`.
_ENCODED_RATE = 50  # Frames of the encoder's output for each second of audio.
_SHORTEST_TO_TELL, _SURE_OF_LANGUAGE = 1.5, 0.6  # Seconds, and a probability.
# Options for the fallback pass, which goes sentence by sentence. The default of six temperatures,
# with five candidates each, would take a minute.
_CAREFULLY = {"temperature": (0, 0.5), "best_of": 1, "condition_on_previous_text": False}


class _Model(WhisperModel):  # type: ignore[misc]
    """Caches the latest encoder output, the costly half, for language detection and decoding."""

    latest: tuple[bytes, ctranslate2.StorageView] | None = None

    def encode(self, features: np.ndarray) -> ctranslate2.StorageView:
        if not (self.latest and self.latest[0] == features.tobytes()):
            self.latest = features.tobytes(), super().encode(features)
        return self.latest[1]


class Whisper:
    def __init__(self, threads: int) -> None:
        try:
            self.model = _Model(str(model.folder()), "cpu", cpu_threads=threads)
        except (RuntimeError, ValueError):
            raise model.unusable(f"cannot be loaded from {model.folder()}") from None

    def _encoded(self, sound: np.ndarray) -> ctranslate2.StorageView:
        return self.model.encode(pad_or_trim(self.model.feature_extractor(sound)[..., :-1]))

    def _language_of(self, encoded: ctranslate2.StorageView) -> tuple[str, float]:
        """Return the likeliest language, and its probability."""
        if not self.model.model.is_multilingual:
            return "en", 1
        token, probability = self.model.model.detect_language(encoded)[0][0]
        return token.strip("<|>"), probability

    def languages(self, sound: np.ndarray, stretches: Sequence[Stretch]) -> list[str | None]:
        """Return the language of each stretch of a window, or None where it is unclear.

        Each stretch is judged by its own slice of the window's encoder output, which costs little.
        """
        encoded = np.array(self._encoded(sound))

        def of(stretch: Stretch) -> str | None:
            if stretch.seconds < _SHORTEST_TO_TELL or len(stretches) == 1:
                return None
            first, end = (round(time * _ENCODED_RATE) for time in stretch)
            own = ctranslate2.StorageView.from_array(np.ascontiguousarray(encoded[:, first:end]))
            language, probability = self._language_of(own)
            return language if probability > _SURE_OF_LANGUAGE else None

        return list(map(of, stretches))

    def transcribe(self, sound: np.ndarray, language: str, *, doubtful: bool) -> Passage:
        """Transcribe in one quick pass, and again more slowly if the result looks wrong.

        `doubtful` audio may not be speech. Whisper invents words for such audio, so they count only
        if Whisper is confident of them.
        """
        seconds = len(sound) / SAMPLE_RATE
        is_named = language != "auto"
        code = model.code_of(language) if is_named else self._language_of(self._encoded(sound))[0]
        asked = {"language": code, "word_timestamps": True, "beam_size": 1}
        quick, _ = BatchedInferencePipeline(self.model).transcribe(
            sound, clip_timestamps=[{"start": 0, "end": seconds}], **asked
        )
        segments = list(quick)
        has_speech = not segments or segments[0].no_speech_prob < _NO_SPEECH
        if doubtful:
            segments = [each for each in segments if has_speech and each.avg_logprob > _UNSURE]
        elif _has_gone_astray(segments):
            segments, _ = self.model.transcribe(sound, **_CAREFULLY, **asked)
        words = [
            Word(word.start, word.end, word.word)
            for segment in segments
            if segment.compression_ratio < _ONLY_REPEATS
            for word in segment.words
        ]
        return Passage(language if is_named else model.tag_of(code), words, has_speech)


def _has_gone_astray(segments: list[Any]) -> bool:
    return any(
        each.compression_ratio > _REPETITIVE
        or each.avg_logprob < _UNSURE
        or len(each.tokens) >= _MOST_TOKENS
        for each in segments
    )
