"""The place that a step holds in its video's record while it is out."""

from reelq.base.record import Record
from reelq.workflow.output import Error
from reelq.workflow.steps import Step


class Slot(Record):
    """A step that has been handed out: queued, running, or waiting for its next try."""

    step: Step
    dispatch_id: int  # Only the RQ job that carries this number may claim the step.
    due: float  # When it should start or, once it runs, when it did.
    failures: int = 0
    error: Error | None = None  # Why it waits.
    token: str | None = None  # Of the attempt that runs it.
    worker: str | None = None

    @property
    def folder(self) -> str:
        return f"{self.step.name}-{self.token}"

    def is_active(self, now: float) -> bool:
        """Whether it is running or queued, as opposed to waiting for a later try."""
        return bool(self.token) or (self.due <= now and not self.error)
