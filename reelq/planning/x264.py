"""x264's settings for each kind of rendition, tuned with bench/ladder.py."""

from typing import Literal, NamedTuple

from reelq.planning.rung import UntunedRung

LARGE_PIXELS = 600_000  # a rendition with more pixels than this is large: 720p is, 480p is not
# Frame rates, in frames a second. Below `SLOW_RATE`, a fast encode gets a coarser motion search and
# a shorter lookahead. Below `_JERKY_RATE`, it instead gets the settings for still video.
SLOW_RATE, _JERKY_RATE = 15, 10

_ALWAYS = (
    # Separately encoded chunks get the same SPS and PPS, so that one init segment serves them all.
    "stitchable=1",
    # Use a fixed pattern of B-frames and no weighted prediction, as choosing them takes time.
    "b-adapt=0",
    "weightp=0",
    # We force keyframes at frames chosen in advance, so x264 must add none. A new scene still needs
    # an I-frame, or the picture stays blurry until the next keyframe. With a huge `min-keyint`,
    # x264 writes a non-IDR I-frame at a scene change, which is not a keyframe. As a side effect,
    # x264 applies only a sixteenth of the `scenecut` threshold, so `scenecut` is set very high.
    "keyint=infinite",
    "min-keyint=1000000",
    "scenecut=250",
    # Dark and flat areas get more bits, because they smear otherwise.
    "aq-mode=3",
    "aq-strength=0.75",
    # Each separately encoded chunk starts with a fresh VBV buffer. If that buffer began full, the
    # joined chunks could exceed the bitrate cap.
    "vbv-init=0.6",
)
_THOROUGH = ("rc-lookahead=30", "subme=4", "trellis=1", "deblock=1,1")
_FAST_BASE = ("mbtree=1", "weightb=0", "partitions=i8x8")
_FAST = (*_FAST_BASE, "rc-lookahead=10", "subme=1", "deblock=1,1")
# Fast settings for a video's largest rendition, if that is about 720p or more. Grain is most
# visible in that rendition, so a higher `qcomp` gives complex passages more of the bits.
_FAST_LARGE_TOP = (*_FAST_BASE, "rc-lookahead=14", "subme=0", "qcomp=0.7")
# For each H.264 profile, the parameters that turn off the features that the profile lacks. The
# profile itself need not be set: x264 labels a stream with the lowest profile that allows all the
# features in use.
_WITHIN = {
    "high": (),
    "main": ("8x8dct=0", "partitions=i4x4"),
    "baseline": ("8x8dct=0", "partitions=i4x4", "cabac=0"),
}


class Tuning(NamedTuple):
    preset: str
    crf: float
    b_frames: int
    parameters: tuple[str, ...]


_Place = Literal["top", "lower", "below a copy"]

# Nearly lossless settings, for H.264 that is only made to be transcoded to another codec.
TO_ENCODE_AGAIN = Tuning("superfast", 14, 0, _FAST)
_THOROUGH_TOP = Tuning("veryfast", 23.3, 3, _THOROUGH)
_THOROUGH_LOWER = Tuning("veryfast", 23.9, 3, _THOROUGH)
# The settings for fast encodes, by a rendition's position in the ladder and by its size. Large
# renditions take most of the encoding time, and gain least from B-frames and sub-pixel search.
# "Below a copy" stands for the smaller renditions when the largest is copied from the source. They
# get a lower CRF than other smaller renditions: only a source with a low bitrate is copied, and
# such a source holds little noise, so whatever the encoder drops is real detail.
_FAST_TUNINGS: dict[tuple[_Place, Literal["large", "small"]], Tuning] = {
    ("top", "large"): Tuning("superfast", 23.7, 1, _FAST_LARGE_TOP),
    ("top", "small"): Tuning("superfast", 23, 3, _FAST),
    ("lower", "large"): Tuning("superfast", 25.3, 1, _FAST),
    ("lower", "small"): Tuning("superfast", 24.7, 3, _FAST),
    ("below a copy", "large"): Tuning("superfast", 23.7, 1, _FAST),
    ("below a copy", "small"): Tuning("superfast", 24.1, 3, _FAST),
}


def thorough(rung: UntunedRung, top: UntunedRung) -> Tuning:
    return _THOROUGH_TOP if rung == top else _THOROUGH_LOWER


def fast(rung: UntunedRung, top: UntunedRung, rate: float, *, is_still: bool) -> Tuning:
    is_large = rung.pixels > LARGE_PIXELS
    usual = _FAST_TUNINGS[_place(rung, top), "large" if is_large else "small"]
    if is_still or rate < _JERKY_RATE:
        # Without smooth motion, B-frames and sub-pixel motion search cost time and gain nothing.
        # Each frame stays on screen for long, so the CRF is lowered for better quality.
        parameters = (*usual.parameters, "subme=0")
        return usual._replace(crf=usual.crf - 1.7, b_frames=0, parameters=parameters)
    if rate < SLOW_RATE:
        # At a low frame rate, fewer frames of lookahead cover the same time. Successive frames also
        # differ too much for sub-pixel motion search to be worth its time.
        lookahead = f"rc-lookahead={6 if is_large else 8}"
        return usual._replace(parameters=(*usual.parameters, lookahead, "subme=0"))
    return usual


def _place(rung: UntunedRung, top: UntunedRung) -> _Place:
    if rung == top:
        return "top"
    return "below a copy" if top.copied else "lower"


def parameters(chosen: Tuning, h264_profile: str) -> tuple[str, ...]:
    """All of a rendition's x264 parameters. If a name appears twice, x264 uses the later value."""
    return (*_ALWAYS, f"bframes={chosen.b_frames}", *chosen.parameters, *_WITHIN[h264_profile])
