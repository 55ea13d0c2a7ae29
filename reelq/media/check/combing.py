"""Notice interlacing that no header admits to, in a few narrow samples of a chunk's frames."""

from pathlib import Path

import numpy as np

from reelq.media import ffmpeg, graph
from reelq.media.graph import Stream, step
from reelq.planning.source import Picture

SAMPLES = "combing.gray"
_COLUMNS = 160
_STRIDE = 23  # Frames from one pair to the next. A prime keeps step with no cadence.
_EDGE = 24  # In levels of 255. Noise and grain stay below it.


def is_possible(picture: Picture) -> bool:
    """These codecs are for the web, and no interlaced picture is turned or very large."""
    is_for_the_web = picture.codec in ("vp8", "vp9", "av1", "gif", "apng")
    return not (picture.interlaced or is_for_the_web or picture.turned or picture.height > 1152)


def samples(frames: Stream, picture: Picture, folder: Path) -> graph.Output:
    """Pairs of successive frames, with all their rows but only some of their columns."""
    narrow = frames.through(
        step("select", expr=f"lt(mod(n,{_STRIDE}),2)"),
        step("scale", w=_COLUMNS, h=picture.height, flags="neighbor"),
        step("format", pix_fmts="gray"),
    )
    return narrow.output(
        folder / SAMPLES, {**ffmpeg.EVERY_FRAME, "f": "rawvideo", "flush_packets": 1}
    )


class Watch:
    """Reads the samples as ffmpeg writes them."""

    def __init__(self, picture: Picture, folder: Path) -> None:
        self._file, self._shape, self._read = folder / SAMPLES, (2, picture.height, _COLUMNS), 0

    def has_seen_combing(self) -> bool:
        size = int(np.prod(self._shape))
        while self._file.exists() and self._file.stat().st_size >= self._read + size:
            pair = np.fromfile(self._file, np.uint8, size, offset=self._read).reshape(self._shape)
            self._read += size
            if is_combed(*pair):
                return True
        return False


def is_combed(first: np.ndarray, second: np.ndarray) -> bool:
    """In a progressive picture, rows differ more the further apart they are. Where an interlaced
    one moves, neighbours differ most, as they show different moments.

    Subtracting one frame from the other leaves only what moves, so fine still patterns are no sign.
    """
    moved = first.astype(np.int16) - second
    neighbours, next_but_one = ((np.abs(moved[n:] - moved[:-n]) > _EDGE).sum() for n in (1, 2))
    return bool(neighbours > 1.6 * next_but_one + 60)
