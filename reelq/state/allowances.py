"""How much encoding one viewer may cause: a burst, and after that a steady pace."""

from typing import NamedTuple

from reelq.state import keys
from reelq.state.connection import redis

# The key expires when the viewer's debt is paid off, so the time it has left is the debt.
_SPEND = """
local debt = math.min(math.max(redis.call('PTTL', KEYS[1]), 0) + ARGV[1], ARGV[2])
redis.call('SET', KEYS[1], '', 'PX', math.ceil(debt))
"""


class Allowance(NamedTuple):
    name: str
    burst: float  # Seconds of video.
    pace: float  # Seconds of video for each second that passes.

    def spend(self, viewer: str, seconds: float) -> None:
        """A viewer is back within its allowance at most a minute after it stops asking."""
        most = self.burst / self.pace + 60
        key = keys.allowance(self.name, viewer)
        redis().eval(_SPEND, 1, key, 1000 * seconds / self.pace, 1000 * most)

    def overdrawn_for(self, viewer: str) -> float:
        """Seconds until the viewer is within it again; 0 if it is now."""
        debt = redis().pttl(keys.allowance(self.name, viewer)) / 1000
        return max(0, float(debt - self.burst / self.pace))
