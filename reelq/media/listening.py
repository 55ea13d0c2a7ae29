"""Decode excerpts of sound tracks, to compare what they hold."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reelq.media import ffmpeg
from reelq.planning.mixing import Wave
from reelq.planning.source import Sound

_RATE = 8000
_HEARD_SECONDS = 120  # At most, spread over the whole length.


def excerpts(location: str, tracks: Sequence[Sound], folder: Path) -> dict[int, Wave]:
    start, end = min(t.start for t in tracks), max(t.end for t in tracks)
    stride = math.ceil((end - start) / _HEARD_SECONDS) or 1
    files = {track.index: folder / f"heard-{track.index}" for track in tracks}
    # Each track has a graph of its own, so that one which changes its format stops no other.
    filters = (
        f"asetpts=PTS-({start:.6f})/TB,aresample={_RATE}:async=1:first_pts=0,"
        f"aformat=flt:channel_layouts=mono,asetnsamples={_RATE},aselect='not(mod(n,{stride}))'"
    )
    arguments: ffmpeg.Arguments = ["-copyts", *ffmpeg.untrusted(location)]
    for index, file in files.items():
        arguments += ["-map", f"0:{index}", "-af", filters, "-f", "f32le", file]
    ffmpeg.run(arguments)
    most = (_HEARD_SECONDS + 1) * _RATE
    waves = {index: np.fromfile(file, "<f4", most) for index, file in files.items()}
    length = max(1, *map(len, waves.values()))
    return {index: np.pad(wave, (0, length - len(wave))) for index, wave in waves.items()}
