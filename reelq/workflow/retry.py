"""Whether, and when, a step that went wrong is tried again."""

import random

from reelq.base.errors import BadInput, Fault, Outage, RemoteOutage
from reelq.base.record import Record

LONGEST_RETRY_AFTER = 24 * 3600


class RetryPolicy(Record):
    max_attempts: int = 5
    max_outage_attempts: int = 60
    backoff_seconds: float = 2
    max_backoff_seconds: float = 300
    remote_seconds: float = 60

    def delay(self, fault: Fault, failures: int) -> float | None:
        """Seconds until the next try after this many failures, or None to give up."""
        asked = min(fault.retry_after or 0, LONGEST_RETRY_AFTER)
        if isinstance(fault, RemoteOutage):
            return max(self.remote_seconds, asked)
        allowed = self.max_outage_attempts if isinstance(fault, Outage) else self.max_attempts
        if isinstance(fault, BadInput) or failures >= allowed:
            return None
        if fault.code == "worker_lost":
            return 0  # Another worker can take the step at once.
        ceiling = min(self.backoff_seconds * 2.0 ** min(failures - 1, 30), self.max_backoff_seconds)
        return max(ceiling * random.uniform(0.5, 1), asked)
