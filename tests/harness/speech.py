"""Real speech at known times: LibriVox readings, from Debian's pocketsphinx-testdata."""

import re
import wave
from pathlib import Path
from typing import NamedTuple

from tests.harness import media

READINGS = Path("/usr/share/pocketsphinx/test/data/librivox")
RATE = 16000
SILENCE_AROUND = 0.2  # Seconds, at each end of a reading.
_IN_WRITING = {"mr": "mister"} | dict(
    zip(
        "0123456789",
        ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"],
        strict=True,
    )
)


class Reading(NamedTuple):
    start: float
    end: float
    text: str


def readings():
    """Each one's samples and words."""
    for text, name in re.findall(
        r"<s> (.*) </s> \((.*)\)", (READINGS / "transcription").read_text()
    ):
        with wave.open(str(READINGS / f"{name}.wav")) as file:
            yield file.readframes(file.getnframes()), text


def spanish():
    """A telephone prompt's samples and words, from Debian's asterisk-core-sounds-es-g722."""
    file = "/usr/share/asterisk/sounds/es_MX_f_Allison/vm-intro.g722"
    text = "Por favor deje su mensaje después del tono. Al terminar, cuelgue o presione la tecla de número."
    return media.ffmpeg(f"-f g722 -i {file} -f s16le -").stdout, text


def write(path, recordings, pause):
    """They follow each other in one WAV file, each after a pause. Gives where each is."""
    placed = []
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        for samples, text in recordings:
            file.writeframes(bytes(2 * round(pause * RATE)))
            start = file.tell() / RATE
            file.writeframes(samples)
            placed.append(
                Reading(start + SILENCE_AROUND, file.tell() / RATE - SILENCE_AROUND, text)
            )
    return placed


def error_rate(wanted, got):
    """The words that must be changed, added or removed, as a share of those wanted."""
    wanted, got = (
        [_IN_WRITING.get(w, w) for w in re.findall(r"[\w']+", t.lower())] for t in (wanted, got)
    )
    row = list(range(len(got) + 1))
    for number, word in enumerate(wanted, 1):
        above, row = row, [number]
        for at, other in enumerate(got):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[at] + 1))
    return row[-1] / len(wanted)
