"""Tell a lecture's slides, or a recording of a quiet screen, from footage that moves."""

from reelq.planning.source import Frames, Picture

_REPEATS = 0.8  # The share of its frames that must only repeat the one before.
_PIXELS_PER_BYTE = 2000  # A packet that says "nothing has changed" is smaller than this allows.
_OVERHEAD_BYTES = 16


def is_mostly_still(picture: Picture, frames: Frames, rate: float) -> bool:
    """A frame is a repeat if its packet is tiny, or if the source has none for that moment.

    A wrong guess costs only time or bytes, since the encode compares the frames themselves.
    """
    tiny = _OVERHEAD_BYTES + picture.width * picture.height // _PIXELS_PER_BYTE
    changes = sum(frames.by_size[tiny.bit_length() + 1 :])
    return bool(frames.by_size) and changes <= (1 - _REPEATS) * rate * (
        frames.end - frames.times[0]
    )
