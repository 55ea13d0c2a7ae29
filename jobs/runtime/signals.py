"""How a running step learns that it must stop.

Either the job's process gets SIGTERM, or the job loses its lease (its expiring lock on the step).
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis import RedisError

from jobs.runtime.attempt import Attempt
from reelq.base.errors import Interrupted, Stale
from reelq.state.queue import leases

HEARTBEAT_SECONDS = 0.5


class Signals:
    """Turns signals into exceptions that stop a running job.

    SIGTERM (the worker is stopping) becomes `Interrupted`. SIGUSR1 becomes `Stale`: the heartbeat
    thread sends it when the job has lost its lease (its expiring lock on the step). Both exceptions
    are raised only inside `raising()`, so that a signal cannot interrupt the saving of the job's
    outcome.
    """

    def __init__(self) -> None:
        self.reason: type[Exception] | None = None
        self.armed = False
        for number in (signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, self._handle)

    def _handle(self, number: int, _: object) -> None:
        self.reason = Interrupted if number == signal.SIGTERM else Stale
        if self.armed:
            self.armed = False
            raise self.reason

    @contextmanager
    def raising(self) -> Iterator[None]:
        self.armed = True
        try:
            if self.reason:
                raise self.reason
            yield
        except Exception:
            if self.reason:  # A library may have wrapped the signal's exception in its own.
                raise self.reason from None
            raise
        finally:
            self.armed = False


@contextmanager
def heartbeat(attempt: Attempt) -> Iterator[None]:
    """While the block runs, keep renewing the attempt's lease (its expiring lock on the step).

    A thread does this, and sends SIGUSR1 to the calling thread if the lease is lost. The heavy work
    runs in subprocesses, so it does not delay the renewals.
    """
    over, main = threading.Event(), threading.get_ident()

    def beat() -> None:
        while not over.wait(HEARTBEAT_SECONDS):
            with suppress(RedisError):
                if not leases.renew(attempt.video.id, attempt.slot, attempt.work):
                    signal.pthread_kill(main, signal.SIGUSR1)
                    return

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        over.set()
