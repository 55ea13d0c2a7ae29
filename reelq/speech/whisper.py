"""Run Whisper on up to 30 seconds of audio, to detect its language and transcribe its words."""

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

# Limits on a transcript's zlib compression ratio, which is high when Whisper is stuck repeating
# itself. Above `_REPETITIVE`, the audio is transcribed again. At or above `_ONLY_REPEATS`, the text
# is dropped.
_REPETITIVE, _ONLY_REPEATS = 2.4, 4
_UNSURE = -1  # A segment whose mean token log probability is below this is unreliable.
# Whisper stops after about this many tokens, which fast speech in some languages can exceed. A
# transcript this long may have been cut short, so the audio is transcribed again.
_MOST_TOKENS = 220
# Audio counts as non-speech if Whisper's `no_speech_prob` is at least this. The value is Whisper's
# default threshold.
_NO_SPEECH = 0.6
_ENCODED_RATE = 50  # Frames of the encoder's output for each second of audio.
# A span of speech gets a detected language of its own only if it lasts this many seconds, and
# Whisper gives that language more than this probability.
_SHORTEST_TO_TELL, _SURE_OF_LANGUAGE = 1.5, 0.6
# Whisper's options for transcribing audio again, more slowly, when the first transcript looks
# wrong. Whisper then goes sentence by sentence, and retries a poor result at the next sampling
# temperature. Its default of six temperatures, with five candidates each, would take a minute.
_CAREFULLY = {"temperature": (0, 0.5), "best_of": 1, "condition_on_previous_text": False}


class _Model(WhisperModel):  # type: ignore[misc]
    """A Whisper model that remembers its encoder's output for the most recent audio.

    The encoder is the costly half of the model. Language detection and transcription both run it on
    the same audio, and so can share one result.
    """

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
        """Return the language of each time range of `sound` in `stretches`, or None where unclear.

        Whisper's encoder runs once on all of `sound`. Each range is then judged from its slice of
        the encoder's output, which costs little.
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

        Set `doubtful` if the audio may not be speech. Whisper invents words for such audio, so its
        words are then kept only if it is confident of them, and there is no second pass.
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
