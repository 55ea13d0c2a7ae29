"""Decode excerpts of sound tracks, to compare what they hold."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reelq.media import ffmpeg, graph
from reelq.media.graph import step
from reelq.planning.mixing import Wave
from reelq.planning.source import Sound

_RATE = 8000
_HEARD_SECONDS = 120  # At most, spread over the whole length.


def excerpts(location: str, tracks: Sequence[Sound], folder: Path) -> dict[int, Wave]:
    start, end = min(t.start for t in tracks), max(t.end for t in tracks)
    stride = math.ceil((end - start) / _HEARD_SECONDS) or 1
    inputs: ffmpeg.Arguments = ["-copyts", *ffmpeg.untrusted(location)]
    files = {track.index: folder / f"heard-{track.index}" for track in tracks}
    aligned: dict[str, int] = {"async": 1, "first_pts": 0}
    filters = [
        step("asetpts", expr=f"PTS-({start:.6f})/TB"),
        step("aresample", sample_rate=_RATE, **aligned),
        step("aformat", sample_fmts="flt", channel_layouts="mono"),
        step("asetnsamples", n=_RATE),
        step("aselect", expr=f"not(mod(n,{stride}))"),
    ]
    outputs = (
        graph.track(inputs, index).through(*filters).output(file, {"f": "f32le"})
        for index, file in files.items()
    )
    ffmpeg.run(graph.command(*outputs))
    most = (_HEARD_SECONDS + 1) * _RATE
    waves = {index: np.fromfile(file, "<f4", most) for index, file in files.items()}
    length = max(1, *map(len, waves.values()))
    return {index: np.pad(wave, (0, length - len(wave))) for index, wave in waves.items()}
