"""Tell a lecture's slides, or a recording of a quiet screen, from footage that moves."""

import numpy as np

from reelq.planning.source import Frames, Picture

_MOST_MOVING = 0.5  # The share of its time in which a still picture may change.
_PIXELS_PER_BYTE = 2000  # A packet that changes next to nothing is smaller than this allows.
_OVERHEAD_BYTES = 48
# In moving footage B-frames can be tiny too, but among so many packets there is a larger one.
_GROUP = 5


def is_mostly_still(picture: Picture, frames: Frames, rate: float) -> bool:
    """It stands still where its packets are tiny, and where it has none.

    A wrong guess costs only time or bytes, since the encode compares the frames themselves.
    """
    if not frames.size_digits:
        return False
    tiny = _OVERHEAD_BYTES + picture.width * picture.height // _PIXELS_PER_BYTE
    is_large = np.frombuffer(frames.size_digits, np.uint8) > tiny.bit_length()
    moving = np.count_nonzero(np.convolve(is_large, np.ones(_GROUP, bool)))
    return bool(moving <= _MOST_MOVING * rate * (frames.end - frames.times[0]))
