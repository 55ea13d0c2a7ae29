"""The two tasks of the speech program: cut a sound into parts, and find the words of one."""

from pathlib import Path

import numpy as np

from reelq.packaging.phrasing import Word
from reelq.planning import speech
from reelq.planning.speech import Stretch, Window
from reelq.speech import voices
from reelq.speech.calls import part_name
from reelq.speech.whisper import Whisper

_WINDOWS_FOR_EACH_VOTE, _MOST_VOTES = 15, 3  # On the language. Each costs half a transcription.


def listen(sound: Path, language: str, workers: int, threads: int) -> tuple[str | None, int]:
    """Write the parts beside the sound. Gives the language, and the number of parts."""

    def samples_of(window: Window) -> np.ndarray:
        return np.concatenate([voices.read(sound, stretch) for stretch in window])

    if not (windows := speech.windows(list(voices.stretches(sound)))):
        return None, 0
    parts = speech.parts(windows, workers)
    for number, part in enumerate(parts):
        arrays = [array for window in part for array in (np.array(window), samples_of(window))]
        np.savez(sound.with_name(part_name(number)), *arrays)
    if language == "auto":
        votes = min(1 + len(windows) // _WINDOWS_FOR_EACH_VOTE, _MOST_VOTES)
        # The last window may hold only a word, and the first a jingle.
        chosen = (windows[(len(windows) - 1) * (n + 1) // (votes + 1)] for n in range(votes))
        language = Whisper(threads).language_of(voices.audible(samples_of(w)) for w in chosen)
    return language, len(parts)


def transcribe(part: Path, language: str, threads: int) -> list[Word]:
    whisper, found = Whisper(threads), []
    with np.load(part) as stored:
        arrays = list(stored.values())
    for times, samples in zip(arrays[::2], arrays[1::2], strict=True):
        window = [Stretch(*pair) for pair in times.tolist()]
        for start, end, text in whisper.words(voices.audible(samples), language):
            found.append(Word(*speech.placed(window, start, end), text))
    return found
