"""The sizes that a picture is encoded at."""

from reelq.planning.profile import Profile
from reelq.planning.rung import Size

LONGEST_SIDE = 8192


def scaled(size: tuple[float, float], factor: float) -> Size:
    """Scale to even sides, which 4:2:0 needs, without going above the original."""
    width, height = (max(2, 2 * min(round(side * factor / 2), int(side / 2))) for side in size)
    return Size(width=width, height=height)


def ladder(size: tuple[float, float], profile: Profile) -> tuple[Size, ...]:
    """The sizes of the rungs, largest first. A source smaller than the top rung keeps its size."""
    width, height = size
    top = min(
        1,
        max(profile.rungs) / min(size),
        (profile.max_width or LONGEST_SIDE) // 2 * 2 / width,
        (profile.max_height or LONGEST_SIDE) // 2 * 2 / height,
    )
    factors = [top]
    for side in sorted(profile.rungs, reverse=True):
        # A rung within 5% of the one above it would give a player no real choice.
        if side / min(size) < 0.95 * factors[-1]:
            factors.append(side / min(size))
    return tuple(scaled(size, factor) for factor in factors)
