"""What the speech model makes of a window of sound: its language, and its words."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel

from reelq.base.errors import BadInput
from reelq.packaging.phrasing import Word
from reelq.planning.speech import SAMPLE_RATE
from reelq.speech import model

_OWN_CODES = {"nb": "no", "jv": "jw", "fil": "tl"}  # Where Whisper's differ from the standard.
# Text that compresses better than this is the model repeating itself.
_REPETITIVE, _ONLY_REPEATS = 2.4, 4
_UNSURE = -1  # The mean logarithm of its tokens' probabilities.
_MOST_TOKENS = 220  # One pass gives no more, which a fast speaker of some languages needs.
_LONGEST_UNHEARD_END = 3  # Seconds.
# This goes sentence by sentence. The default of six tries, each of five, would take a minute.
_CAREFULLY = {"temperature": (0, 0.5), "best_of": 1, "condition_on_previous_text": False}


class Whisper:
    def __init__(self, threads: int) -> None:
        try:
            self.model = WhisperModel(str(model.folder()), "cpu", cpu_threads=threads)
        except (RuntimeError, ValueError):
            raise model.unusable(f"cannot be loaded from {model.folder()}") from None

    def language_of(self, windows: Iterable[np.ndarray]) -> str:
        if len(self.model.supported_languages) == 1:
            return str(self.model.supported_languages[0])
        votes: Counter[str] = Counter()
        for sound in windows:
            votes.update(dict(self.model.detect_language(sound)[2]))
        return votes.most_common(1)[0][0]

    def code_of(self, tag: str) -> str:
        main = tag.partition("-")[0]
        if (code := _OWN_CODES.get(main, main)) not in self.model.supported_languages:
            raise BadInput("unsupported_language", f"The speech model does not know {tag}.")
        return code

    def words(self, sound: np.ndarray, language: str) -> Iterator[Word]:
        """One quick pass nearly always does. Where it has gone astray, a careful one follows."""
        seconds = len(sound) / SAMPLE_RATE
        asked = {"language": self.code_of(language), "word_timestamps": True, "beam_size": 1}
        quick, _ = BatchedInferencePipeline(self.model).transcribe(
            sound, clip_timestamps=[{"start": 0, "end": seconds}], **asked
        )
        segments = list(quick)
        if _has_gone_astray(segments, seconds):
            segments, _ = self.model.transcribe(sound, **_CAREFULLY, **asked)
        for segment in segments:
            if segment.compression_ratio < _ONLY_REPEATS:
                yield from (Word(word.start, word.end, word.word) for word in segment.words)


def _has_gone_astray(segments: list[Any], seconds: float) -> bool:
    last_word_end = max((word.end for each in segments for word in each.words), default=0)
    return seconds - last_word_end > _LONGEST_UNHEARD_END or any(
        each.compression_ratio > _REPETITIVE
        or each.avg_logprob < _UNSURE
        or len(each.tokens) >= _MOST_TOKENS
        for each in segments
    )
