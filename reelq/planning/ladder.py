"""The sizes that a picture is encoded at."""

from reelq.base.record import Record
from reelq.planning.profile import Profile

LONGEST_SIDE = 8192


class Rung(Record):
    width: int
    height: int
    copied: bool = False
    reorder: int = 0  # frames by which decoding runs ahead of display

    @property
    def name(self) -> str:
        return f"{min(self.width, self.height)}p"

    @property
    def pixels(self) -> int:
        return self.width * self.height


def scaled(size: tuple[float, float], factor: float) -> Rung:
    """Even sides of the same shape, never above the source's."""
    width, height = (max(2, 2 * min(round(side * factor / 2), int(side / 2))) for side in size)
    return Rung(width=width, height=height)


def ladder(size: tuple[float, float], profile: Profile) -> tuple[Rung, ...]:
    """Largest first. A source smaller than the top rung keeps its own size."""
    width, height = size
    top = min(
        1,
        max(profile.rungs) / min(size),
        (profile.max_width or LONGEST_SIDE) // 2 * 2 / width,
        (profile.max_height or LONGEST_SIDE) // 2 * 2 / height,
    )
    factors = [top]
    for side in sorted(profile.rungs, reverse=True):
        if side / min(size) < 0.95 * factors[-1]:
            factors.append(side / min(size))
    return tuple(scaled(size, factor) for factor in factors)
