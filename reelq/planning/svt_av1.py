"""SVT-AV1's settings for each rendition and each kind of picture, tuned with bench/ladder.py."""

from collections.abc import Sequence
from typing import NamedTuple

from reelq.planning.rung import Rung

# Parameters for every AV1 encode. The temporal filter is kept weak, as a stronger one would smooth
# texture away.
ALWAYS = ("tf-strength=1",)
_IN_THE_DARK = ("enable-variance-boost=1", "variance-boost-strength=1", "luminance-qp-bias=30")
_DARK_LEVEL = 75
_USUAL_DETAIL = 2.5
# The CRF of every rendition but the largest is adjusted to the detail in a sampled frame. A soft
# frame lowers the CRF by up to `_MOST_LOWER`, and a detailed frame raises it by up to
# `_MOST_HIGHER`. VMAF scores would justify raising it further, but VMAF misses the rough edges that
# a higher CRF leaves on moving objects.
_MOST_LOWER, _MOST_HIGHER = 3, 1


class Complexity(NamedTuple):
    """Measurements of one frame, in luma levels from 0 to 255."""

    brightness: float  # The 95th percentile of luma, which ignores a few lamps or glints.
    detail: float  # How much fine detail the frame has: the RMS error that scaling it down causes.


def crf(*, is_top: bool, is_slow: bool) -> int:
    """A rendition's AV1 CRF, before it is adjusted for the picture's content.

    All but the largest rendition get a higher CRF, as scaling has already removed their fine
    detail. A low frame rate (`is_slow`) gets a lower CRF, as each frame is seen for longer.
    """
    return (36 if is_top else 40) - (5 if is_slow else 0)


def suited_to(picture: Complexity, rungs: Sequence[Rung]) -> tuple[Rung, ...]:
    """Adjust each rendition's CRF and parameters to the brightness and detail of a sampled frame.

    `picture` holds the measurements of that frame. Each separately encoded chunk of a video may be
    adjusted differently, as the adjustments do not change the init segment that all chunks share.
    """
    # Dark video smears unless its flat areas get more bits. So every rendition gets parameters that
    # favour those areas, and the largest also gets a lower CRF.
    if picture.brightness < _DARK_LEVEL:
        lower = (_changed(rung, 0, _IN_THE_DARK) for rung in rungs[1:])
        return (_changed(rungs[0], -5, _IN_THE_DARK), *lower)
    # In the smaller renditions, a detailed picture gets a higher CRF, because the detail lost to
    # scaling hides the encoder's errors. A soft picture gets a lower CRF: it loses little to
    # scaling, so the encoder's errors are all that a viewer notices.
    steps = round(2 * (picture.detail - _USUAL_DETAIL))
    steps = min(max(steps, -_MOST_LOWER), _MOST_HIGHER)
    return (rungs[0], *(_changed(rung, steps) for rung in rungs[1:]))


def _changed(rung: Rung, steps: int, parameters: tuple[str, ...] = ()) -> Rung:
    usual = rung.encoding
    changed = usual.but(crf=usual.crf + steps, parameters=(*usual.parameters, *parameters))
    return rung.but(encoding=changed)
