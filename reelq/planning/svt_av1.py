"""SVT-AV1's settings for each rung and each kind of picture, tuned with bench/ladder.py."""

from collections.abc import Sequence
from typing import NamedTuple

from reelq.planning.rung import Rung

ALWAYS = ("tf-strength=1",)  # Stronger filtering between frames would smooth texture away.
_IN_THE_DARK = ("enable-variance-boost=1", "variance-boost-strength=1", "luminance-qp-bias=30")
_DARK_LEVEL = 75
_USUAL_DETAIL = 2.5
# How far the CRF may move. VMAF would allow a higher CRF, but VMAF misses rough moving edges.
_MOST_LOWER, _MOST_HIGHER = 3, 1


class Complexity(NamedTuple):
    """Measurements of one frame, in luma levels from 0 to 255."""

    brightness: float  # The 95th percentile, which ignores a few lamps or glints.
    detail: float  # What the picture loses when it is scaled down.


def crf(*, is_top: bool, is_slow: bool) -> int:
    """A rung's base CRF.

    Lower rungs get a higher CRF, as scaling has already removed their fine detail. A low frame rate
    gets a lower CRF, as each frame is seen for longer.
    """
    return (36 if is_top else 40) - (5 if is_slow else 0)


def suited_to(picture: Complexity, rungs: Sequence[Rung]) -> tuple[Rung, ...]:
    """Adjust each rung's CRF and parameters to the picture's brightness and detail.

    The changes leave the decoder configuration alone, so they may differ from chunk to chunk.
    """
    # A dark picture smears unless its flat areas get more bits.
    if picture.brightness < _DARK_LEVEL:
        lower = (_changed(rung, 0, _IN_THE_DARK) for rung in rungs[1:])
        return (_changed(rungs[0], -5, _IN_THE_DARK), *lower)
    # In a small rung, a crisp picture's lost detail hides the encoder's errors. A soft picture
    # loses little to scaling, so there the errors are all that a viewer sees.
    steps = round(2 * (picture.detail - _USUAL_DETAIL))
    steps = min(max(steps, -_MOST_LOWER), _MOST_HIGHER)
    return (rungs[0], *(_changed(rung, steps) for rung in rungs[1:]))


def _changed(rung: Rung, steps: int, parameters: tuple[str, ...] = ()) -> Rung:
    usual = rung.encoding
    changed = usual.but(crf=usual.crf + steps, parameters=(*usual.parameters, *parameters))
    return rung.but(encoding=changed)
