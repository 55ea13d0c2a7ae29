"""Time limits for one outgoing HTTP request, including the redirects that it follows."""

from reelq.base.errors import Outage
from reelq.settings import settings
from reelq.watchdog import Watchdog


class Deadline(Watchdog):
    """A limit for small requests: the whole exchange must finish within `seconds`."""

    def __init__(self, seconds: float, *, silent_seconds: float) -> None:
        super().__init__(seconds)
        self.seconds = seconds
        self.silent_seconds = silent_seconds

    def answered(self) -> None:
        """Called when the reply's headers have arrived."""

    def moved(self, size: int) -> None:
        """Called when `size` bytes of a body have been sent or received."""

    def fault(self) -> Outage:
        return Outage("timed_out", f"The server did not answer in {self.seconds:g} s.")


class MinimumRate(Deadline):
    """A time limit for transfers of any size, which ends a transfer only if it is too slow.

    The transfer has `slow_seconds` to send or receive `slow_seconds * min_bytes_per_second` bytes
    (both names are settings). Each time it does so, the timer and the byte count restart.
    """

    def __init__(self) -> None:
        chosen = settings()
        super().__init__(chosen.slow_seconds, silent_seconds=chosen.http_timeout_seconds)
        self._rate = chosen.min_bytes_per_second
        self._moved = 0

    def answered(self) -> None:
        self._start_again()

    def moved(self, size: int) -> None:
        self._moved += size
        if self._moved >= self._rate * self.seconds:
            self._start_again()

    def fault(self) -> Outage:
        return Outage(
            "too_slow",
            f"The server was slower than {self._rate:,} bytes a second for {self.seconds:g} s. "
            "REELQ_MIN_BYTES_PER_SECOND sets that limit.",
        )

    def _start_again(self) -> None:
        self._moved = 0
        self.allow(self.seconds)
