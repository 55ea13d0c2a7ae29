"""Voice activity detection. Whisper gets only speech, as it invents words for other sounds."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from faster_whisper.vad import VadOptions, get_speech_timestamps

from reelq.planning.speech import SAMPLE_RATE, WINDOW_SECONDS, Stretch

# Seconds of audio that are read into memory and searched for speech at a time.
_BLOCK_SECONDS = 120
# Settings of the voice detector. With music in the background, the detector notices a voice late
# and loses it early, so the threshold is low and each span of speech is padded widely.
_OPTIONS = VadOptions(
    threshold=0.35,
    min_speech_duration_ms=150,
    max_speech_duration_s=WINDOW_SECONDS - 0.5,
    min_silence_duration_ms=250,
    speech_pad_ms=500,
)
_MOST_GAIN = 30


def in_mono(stereo: Path) -> Path:
    """Downmix raw stereo to a mono file, and return its path.

    Where one channel is the other inverted, their sum is silent, so their difference is used.
    """
    mono = stereo.with_suffix(".mono")
    with stereo.open("rb") as source, mono.open("wb") as target:
        while len(second := np.fromfile(source, "<i2", 2 * SAMPLE_RATE).astype(np.float32)):
            mid, side = ((second[::2] + sign * second[1::2]) / 2 for sign in (1, -1))
            (side if side.std() > 2 * mid.std() else mid).astype("<i2").tofile(target)
    return mono


def read(file: Path, stretch: Stretch) -> np.ndarray:
    """Read the samples of a time range, in seconds, from a raw file of 16-bit mono audio."""
    first, end = (round(time * SAMPLE_RATE) for time in stretch)
    return np.fromfile(file, "<i2", end - first, offset=2 * first)


def audible(samples: np.ndarray) -> np.ndarray:
    """Convert samples to the floats that the models take, and amplify a quiet recording."""
    sound = samples.astype(np.float32) / 2**15
    peak = float(np.abs(sound).max(initial=1e-9))
    return sound * min(max(0.5 / peak, 1), _MOST_GAIN)


def stretches(file: Path) -> Iterator[Stretch]:
    at, length = 0.0, file.stat().st_size / 2 / SAMPLE_RATE
    while length - at > 0.01:
        end = min(at + _BLOCK_SECONDS, length)
        heard = get_speech_timestamps(audible(read(file, Stretch(at, end))), _OPTIONS)
        found = [Stretch(*(at + s[side] / SAMPLE_RATE for side in ("start", "end"))) for s in heard]
        if found and end < length and found[-1].end > end - 1:
            # The last span of speech may be cut off mid-word at `end`. Drop it here, and start the
            # next search at its beginning, so that it is found whole.
            end = found.pop().start
        yield from found
        at = end
