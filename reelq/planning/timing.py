"""Choose one constant frame rate for the output, from the timestamps of the source's frames."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from reelq.planning.arrays import ascending
from reelq.planning.source import Frames, Picture

_NTSC = [Fraction(rate * 1000, 1001) for rate in (15, 24, 30, 48, 60, 120, 240)]
_WHOLE = [Fraction(rate) for rate in (1, 2, 5, 8, 10, 12, 15, 20, 24, 25, 30, 48, 50, 60, 90, 100)]
STANDARD_RATES = sorted([*_NTSC, *_WHOLE, Fraction(120), Fraction(240)])


def misfit(times: Sequence[float], rate: Fraction) -> float:
    """How badly these timestamps fit a constant frame rate: the largest deviation, in frames."""
    per_second, first = float(rate), times[0]
    return max(abs(((time - first) * per_second + 0.5) % 1 - 0.5) for time in times)


def _gaps(frames: Frames) -> Iterator[float]:
    """The seconds from each frame to the next, leaving out frames that share a timestamp."""
    return (b - a for a, b in itertools.pairwise(frames.times) if b - a > 1e-4)


def pulldown_rate(frames: Frames) -> Fraction | None:
    """Detect 3:2 pulldown, as on a DVD, and return the original film's frame rate, or else None."""
    gaps = np.diff(np.asarray(frames.times, np.float64))
    short, long = np.minimum(gaps[1:], gaps[:-1]), np.maximum(gaps[1:], gaps[:-1])
    is_film = (np.abs(short - 2 / 60) < 0.002) & (np.abs(long - 3 / 60) < 0.002)
    if is_film.sum() < max(8, 0.7 * len(is_film)):
        return None
    measured = 2 / (short + long)[is_film].mean()
    return min(Fraction(24000, 1001), Fraction(24), key=lambda rate: abs(rate - measured))


def natural_rate(frames: Frames) -> Fraction:
    """The source's frame rate. If the rate varies, this is the rate of the fastest passages.

    When the output has that constant rate, slower passages repeat frames, and fast ones lose none.
    """
    count = sum(1 for _ in _gaps(frames))
    if not count:
        return Fraction(25)
    if film := pulldown_rate(frames):
        return film
    # Take the 15th percentile of the gaps between frames: it comes from a fast passage, but is not
    # an outlier. Averaging the gaps near it evens out timestamps that were rounded to milliseconds.
    short = next(itertools.islice(ascending("d", _gaps(frames)), count * 15 // 100, None))
    measured = 1 / statistics.fmean(g for g in _gaps(frames) if 0.7 * short <= g <= 1.4 * short)
    near = sorted(
        (rate for rate in STANDARD_RATES if abs(rate / measured - 1) < 0.02),
        key=lambda rate: abs(rate - measured),
    )
    # Prefer a standard rate that every frame fits, and then the measured rate if every frame fits
    # it.
    for candidates in (near, [Fraction(measured).limit_denominator(1001)]):
        fits = [(misfit(frames.times, rate), rate) for rate in candidates if rate >= 1]
        if fits and min(fits)[0] < 0.3:
            return min(fits)[1]
    # The frame rate is variable, so take a standard rate that is fast enough.
    return next(
        (rate for rate in (*near, *STANDARD_RATES) if rate > 0.98 * measured), Fraction(240)
    )


def stated_rate(fps: float) -> Fraction:
    """The exact rate that a user means: 29.97 stands for 30000/1001."""
    near = (rate for rate in _NTSC if abs(rate - fps) < 0.005)
    return next(near, Fraction(fps).limit_denominator(1001))


def capped_rate(natural: Fraction, cap: float) -> Fraction:
    """Lower a frame rate to at most `cap`.

    Dividing the rate by a whole number keeps motion even, so that is preferred unless the result
    would be far below `cap`.
    """
    if natural <= cap:
        return natural
    divided = natural / math.ceil(natural / cap)
    return divided if divided >= max(1, 0.74 * cap) else Fraction(cap).limit_denominator(1001)


# A video counts as mostly still if it changes for at most this share of its duration.
_MOST_MOVING = 0.5
# A video packet is taken to leave the picture unchanged if it is tiny: roughly, no larger than
# `_OVERHEAD_BYTES` plus one byte for every `_PIXELS_PER_BYTE` pixels of the frame.
_PIXELS_PER_BYTE = 2000
_OVERHEAD_BYTES = 48
# How many consecutive packets must be tiny for the picture to count as still. In moving footage
# B-frames can be tiny too, but any run of this many packets includes a larger one.
_GROUP = 5


def is_mostly_still(picture: Picture, frames: Frames, rate: float) -> bool:
    """Guess from packet sizes whether the picture is still for at least half of the time.

    The picture counts as still where packets are tiny or absent. A wrong guess costs only time or
    bytes, and loses no motion: ffmpeg compares the decoded frames before it treats one as a repeat.
    """
    if not frames.size_digits:
        return False
    tiny = _OVERHEAD_BYTES + picture.width * picture.height // _PIXELS_PER_BYTE
    is_large = np.frombuffer(frames.size_digits, np.uint8) > tiny.bit_length()
    moving = np.count_nonzero(np.convolve(is_large, np.ones(_GROUP, bool)))
    return bool(moving <= _MOST_MOVING * rate * (frames.end - frames.times[0]))
