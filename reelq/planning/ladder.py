"""Choose the width and height of each rendition of a video."""

import math

from reelq.base.errors import BadInput
from reelq.planning.extras import Fit
from reelq.planning.profile import Profile
from reelq.planning.rung import Size

LONGEST_SIDE = 8192
_MOST_ENLARGED_PIXELS = 4096 * 4096


def scaled(size: tuple[float, float], factor: float) -> Size:
    """Multiply a width and height by `factor`, and round both to even numbers, as 4:2:0 needs.

    Neither side grows beyond its original length, except to reach the minimum of 2 pixels.
    """
    width, height = (max(2, 2 * min(round(side * factor / 2), int(side / 2))) for side in size)
    return Size(width=width, height=height)


def _canvas(size: tuple[float, float], profile: Profile) -> tuple[float, float]:
    """The source's size once it has been padded, cropped, stretched or enlarged."""
    width, height = size
    across, down = ((side or math.inf) for side in (profile.max_width, profile.max_height))
    if profile.fit != "inside":
        share = (max if profile.fit == "pad" else min)(width / across, height / down)
        width, height = share * across, share * down
    growth = max(1, min(across / width, down / height)) if profile.upscale else 1
    # Remove floating-point error. Sides are later rounded down to even numbers, so 719.9999999
    # would become 718.
    return round(width * growth, 6), round(height * growth, 6)


def picture_in(top: Size, size: tuple[float, float], fit: Fit) -> Size:
    """The size to scale the source's picture to for the largest rendition, whose size is `top`.

    The result is smaller than `top` if it is then to be padded, and larger if it is to be cropped.
    """
    if fit in ("inside", "stretch"):
        return top
    factor = (min if fit == "pad" else max)(top.width / size[0], top.height / size[1])
    width, height = (max(2, 2 * round(side * factor / 2)) for side in size)
    if fit == "crop" and factor > 1 and width * height > _MOST_ENLARGED_PIXELS:
        message = "Cropping to that shape would enlarge the picture too far. Choose a smaller box."
        raise BadInput("too_many_pixels", message)
    return Size(width=width, height=height)


def ladder(size: tuple[float, float], profile: Profile) -> tuple[Size, ...]:
    """The size of each rendition, largest first.

    A source smaller than the profile's largest rendition is not enlarged, unless `upscale` is set.
    """
    width, height = size = _canvas(size, profile)
    top = min(
        1,
        max(profile.rungs) / min(size),
        (profile.max_width or LONGEST_SIDE) // 2 * 2 / width,
        (profile.max_height or LONGEST_SIDE) // 2 * 2 / height,
    )
    factors = [top]
    for side in sorted(profile.rungs, reverse=True):
        # Skip a rendition within 5% of the next larger one: it would give a player no real choice.
        if side / min(size) < 0.95 * factors[-1]:
            factors.append(side / min(size))
    return tuple(scaled(size, factor) for factor in factors)
