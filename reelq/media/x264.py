"""x264's settings for each rung, tuned with bench/ladder.py."""

from typing import NamedTuple

from reelq.planning.ladder import Rung
from reelq.planning.plan import Plan

LARGE_PIXELS = 600_000
_ALWAYS = (
    "stitchable=1",  # every chunk gets the same headers
    "b-adapt=0:weightp=0",  # a fixed pattern of frame types spares the analysis
    # A cut between scenes gets an I-frame, or it stays soft until the next keyframe. Within
    # `min-keyint` that frame is no keyframe, and x264 applies a sixteenth of the threshold.
    "keyint=infinite:min-keyint=1000000:scenecut=250",
    "aq-mode=3:aq-strength=0.75",  # dark and flat areas get more bits, or they smear
    "vbv-init=0.6",  # each chunk has a buffer of its own, and a full one would let it pass the cap
)
_FAST = "mbtree=1:weightb=0:partitions=i8x8"


class Tuning(NamedTuple):
    preset: str
    crf: float
    b_frames: int
    parameters: str


def _tuning(plan: Plan, rung: Rung) -> Tuning:
    top, is_large = plan.rungs[0], rung.pixels > LARGE_PIXELS
    if plan.profile.effort == "thorough":
        parameters = "rc-lookahead=30:subme=4:trellis=1:deblock=1,1"
        return Tuning("veryfast", 23.3 if rung == top else 23.9, 3, parameters)
    # Large rungs take most of the time, and gain least from B-frames and sub-pixel search.
    parameters = f"{_FAST}:rc-lookahead=10:subme=1:deblock=1,1"
    if rung == top and is_large:  # where grain shows, so busy passages get more of the bits
        crf, parameters = 23.7, f"{_FAST}:rc-lookahead=14:subme=0:qcomp=0.7"
    elif rung == top:
        crf = 23
    elif top.copied:  # a lean source holds little noise, so whatever is lost is detail
        crf = 23.9 if is_large else 24.4
    else:
        crf = 25.3 if is_large else 24.7
    return Tuning("superfast", crf, 1 if is_large else 3, parameters)


def options(plan: Plan, rung: Rung, cap: int) -> str:
    preset, crf, b_frames, parameters = _tuning(plan, rung)
    crf -= 3 * (plan.profile.quality - 3)
    parameters = ":".join([*_ALWAYS, f"bframes={b_frames if rung.reorder else 0}", parameters])
    buffer = cap if plan.profile.max_kbps else 2 * cap  # a cap that was asked for is held tighter
    return (
        f"-preset {preset} -crf {crf:g} -forced-idr 1 -a53cc 0 -x264-params {parameters} "
        f"-maxrate {cap}k -bufsize {buffer}k"
    )
