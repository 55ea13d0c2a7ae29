"""H.264's levels, from table A-1 of the standard. A decoder states the highest level it plays."""

import math
from typing import NamedTuple


class Level(NamedTuple):
    blocks_per_second: int
    blocks: int  # The most macroblocks, of 16 by 16 pixels, that a frame may have.
    kbps: int
    buffer_kbits: int

    def holds(self, width: int, height: int, rate: float) -> bool:
        blocks = math.ceil(width / 16) * math.ceil(height / 16)
        return blocks <= self.blocks and blocks * rate <= self.blocks_per_second


LEVELS = {
    1: Level(1485, 99, 64, 175),
    1.1: Level(3000, 396, 192, 500),
    1.2: Level(6000, 396, 384, 1000),
    1.3: Level(11880, 396, 768, 2000),
    2: Level(11880, 396, 2000, 2000),
    2.1: Level(19800, 792, 4000, 4000),
    2.2: Level(20250, 1620, 4000, 4000),
    3: Level(40500, 1620, 10000, 10000),
    3.1: Level(108000, 3600, 14000, 14000),
    3.2: Level(216000, 5120, 20000, 20000),
    4: Level(245760, 8192, 20000, 25000),
    4.1: Level(245760, 8192, 50000, 62500),
    4.2: Level(522240, 8704, 50000, 62500),
    5: Level(589824, 22080, 135000, 135000),
    5.1: Level(983040, 36864, 240000, 240000),
    5.2: Level(2073600, 36864, 240000, 240000),
}
