"""Detect interlacing that a file's headers do not declare, by looking for combing in its frames.

Combing is the pattern of stripes that interlacing leaves on moving edges.
"""

from pathlib import Path

import numpy as np

from reelq.media import ffmpeg, graph
from reelq.media.graph import Stream, step
from reelq.planning.source import Picture

SAMPLES = "combing.gray"
_COLUMNS = 160
# Out of every `_STRIDE` frames, one pair of successive frames is checked for combing. The number is
# prime so that the checks do not always fall on the same point of a repeating pattern, such as 3:2
# pulldown.
_STRIDE = 23
# The difference in brightness between two rows, out of 255, above which a pixel counts as an edge.
# Noise and film grain stay below it.
_EDGE = 24


def is_possible(picture: Picture) -> bool:
    """Whether the source could be interlaced without being flagged so.

    Web codecs are progressive, and interlaced video is never rotated or taller than 1152 rows.
    """
    is_for_the_web = picture.codec in ("vp8", "vp9", "av1", "gif", "apng")
    return not (picture.interlaced or is_for_the_web or picture.turned or picture.height > 1152)


def samples(frames: Stream, picture: Picture, folder: Path) -> graph.Output:
    """An ffmpeg output that writes occasional pairs of successive frames, to check for combing.

    The frames are raw grey. They keep every row, which the check needs, but only some columns.
    """
    narrow = frames.through(
        step("select", expr=f"lt(mod(n,{_STRIDE}),2)"),
        step("scale", w=_COLUMNS, h=picture.height, flags="neighbor"),
        step("format", pix_fmts="gray"),
    )
    return narrow.output(
        folder / SAMPLES, {**ffmpeg.EVERY_FRAME, "f": "rawvideo", "flush_packets": 1}
    )


class Watch:
    """Checks pairs of frames for combing (a sign of interlacing) while ffmpeg is writing them."""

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
    """Whether two successive frames show combing.

    In progressive video, rows differ more the further apart they are. Where interlaced video moves,
    adjacent rows differ most, as they show different moments. Subtracting one frame from the other
    leaves only what moves, so that fine static patterns do not count.
    """
    moved = first.astype(np.int16) - second
    neighbours, next_but_one = ((np.abs(moved[n:] - moved[:-n]) > _EDGE).sum() for n in (1, 2))
    return bool(neighbours > 1.6 * next_but_one + 60)
