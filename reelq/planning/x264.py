"""x264's settings for each kind of rung, tuned with bench/ladder.py."""

from typing import Literal, NamedTuple

from reelq.planning.rung import UntunedRung

LARGE_PIXELS = 600_000  # between 480p and 720p
SLOW_RATE, _JERKY_RATE = 15, 10  # frames a second

_ALWAYS = (
    # Every chunk gets the same headers, so that one init segment serves them all.
    "stitchable=1",
    # A fixed pattern of frame types, without weighted prediction, saves the time of analysis.
    "b-adapt=0",
    "weightp=0",
    # The plan places the keyframes, so x264 must add none. A cut between scenes still needs an
    # I-frame, or it stays soft until the next keyframe. Within `min-keyint` of a keyframe x264
    # makes that I-frame a plain one, and applies only a sixteenth of the `scenecut` threshold.
    "keyint=infinite",
    "min-keyint=1000000",
    "scenecut=250",
    # Dark and flat areas get more bits, because they smear otherwise.
    "aq-mode=3",
    "aq-strength=0.75",
    # Each chunk starts with a VBV buffer of its own. If that buffer began full, the joined chunks
    # could exceed the bitrate cap.
    "vbv-init=0.6",
)
_THOROUGH = ("rc-lookahead=30", "subme=4", "trellis=1", "deblock=1,1")
_FAST_BASE = ("mbtree=1", "weightb=0", "partitions=i8x8")
_FAST = (*_FAST_BASE, "rc-lookahead=10", "subme=1", "deblock=1,1")
# Grain shows most on a large top rung, so a higher `qcomp` gives busy passages more of the bits.
_FAST_LARGE_TOP = (*_FAST_BASE, "rc-lookahead=14", "subme=0", "qcomp=0.7")
# x264 labels a stream with the lowest of H.264's profiles that has all the tools it uses.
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

# For an intermediate that is transcoded to another codec. It is nearly lossless.
TO_ENCODE_AGAIN = Tuning("superfast", 14, 0, _FAST)
_THOROUGH_TOP = Tuning("veryfast", 23.3, 3, _THOROUGH)
_THOROUGH_LOWER = Tuning("veryfast", 23.9, 3, _THOROUGH)
# Large rungs take most of the time, and gain least from B-frames and sub-pixel search.
# Rungs below a copy get a lower CRF: a source lean enough to copy holds little noise, so whatever
# the encoder drops is real detail.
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
        # Without motion, B-frames and a finer search only take time. Each picture is looked at for
        # long, so it gets a lower CRF.
        parameters = (*usual.parameters, "subme=0")
        return usual._replace(crf=usual.crf - 1.7, b_frames=0, parameters=parameters)
    if rate < SLOW_RATE:
        # At a low rate, fewer frames of lookahead cover the same time, and frames differ too much
        # for a fine motion search to pay.
        lookahead = f"rc-lookahead={6 if is_large else 8}"
        return usual._replace(parameters=(*usual.parameters, lookahead, "subme=0"))
    return usual


def _place(rung: UntunedRung, top: UntunedRung) -> _Place:
    if rung == top:
        return "top"
    return "below a copy" if top.copied else "lower"


def parameters(chosen: Tuning, h264_profile: str) -> tuple[str, ...]:
    """All of a rung's x264 parameters. If a name appears twice, x264 uses the later value."""
    return (*_ALWAYS, f"bframes={chosen.b_frames}", *chosen.parameters, *_WITHIN[h264_profile])
