"""The speech program's two tasks: split audio into parts, and transcribe one part."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from reelq.packaging.phrasing import Word
from reelq.planning import speech
from reelq.planning.speech import SAMPLE_RATE, Stretch, Window
from reelq.speech import voices
from reelq.speech.calls import Passage, part_name
from reelq.speech.whisper import Whisper


def listen(sound: Path, workers: int) -> int:
    """Find the speech in the raw audio file `sound`, and split it for parallel transcription.

    Writes each part as a .npz file in the same folder, and returns the number of parts.
    """
    mono = voices.in_mono(sound)
    windows = speech.windows(list(voices.stretches(mono)))
    parts = speech.parts(windows, workers) if windows else []
    for number, part in enumerate(parts):
        arrays = []
        for window in part:
            samples = np.concatenate([voices.read(mono, stretch) for stretch in window])
            arrays += [np.array(window), samples]
        np.savez(sound.with_name(part_name(number)), *arrays)
    return len(parts)


def transcribe(part: Path, language: str, threads: int) -> list[Passage]:
    whisper, found = Whisper(threads), list[Passage]()
    with np.load(part) as stored:
        arrays = list(stored.values())
    for times, samples in zip(arrays[::2], arrays[1::2], strict=True):
        window = [Stretch(*pair) for pair in times.tolist()]
        found += _Hearing(whisper, window, samples, language).passages()
    return found


class _Hearing:
    """Transcribes one window: up to 30 s of speech, which is the most that Whisper takes at once.

    `window` has the times of its spans of speech, and `samples` has their audio, joined without the
    pauses. `language` is the language that the user chose, or "auto" to detect it.
    """

    def __init__(
        self, whisper: Whisper, window: Window, samples: np.ndarray, language: str
    ) -> None:
        self.whisper, self.window, self.samples, self.language = whisper, window, samples, language

    def passages(self) -> Iterator[Passage]:
        """Yield the transcribed speech, as a separate passage wherever the language changes.

        Whisper assumes that its input is in one language, so each passage is transcribed by itself.
        """
        runs = [self.window]
        if self.language == "auto":
            places = [speech.within(self.window, stretch) for stretch in self.window]
            runs = speech.by_language(
                self.window, self.whisper.languages(self._sound(self.window), places)
            )
        for run in runs:
            is_all_blips = all(stretch.seconds < speech.LONGEST_BLIP for stretch in run)
            yield (passage := self._heard(run, doubtful=is_all_blips))
            # Whisper may skip a sentence or stop early, so transcribe each gap again by itself.
            for gap in speech.uncovered(
                run, [Stretch(word.start, word.end) for word in passage.words]
            ):
                again = self._heard([gap], doubtful=True)
                yield again if again.words or not again.has_speech else again._replace(missed=gap)

    def _sound(self, stretches: Window) -> np.ndarray:
        places = (speech.within(self.window, stretch) for stretch in stretches)
        pieces = (self.samples[round(a * SAMPLE_RATE) : round(b * SAMPLE_RATE)] for a, b in places)
        return voices.audible(np.concatenate(list(pieces)))

    def _heard(self, stretches: Window, *, doubtful: bool = False) -> Passage:
        heard = self.whisper.transcribe(self._sound(stretches), self.language, doubtful=doubtful)
        words = [
            Word(*speech.placed(stretches, start, end, len(text.strip())), text)
            for start, end, text in heard.words
        ]
        for stretch, following in itertools.pairwise(stretches):
            own = [word for word in words if stretch.start <= word.start <= stretch.end]
            is_suspect = speech.may_be_a_false_start(
                stretch, following, "".join(w.text for w in own)
            )
            if is_suspect and not self._heard([stretch], doubtful=True).words:
                at = following.start
                words = [Word(at, at, word.text) if word in own else word for word in words]
        return heard._replace(words=words)
