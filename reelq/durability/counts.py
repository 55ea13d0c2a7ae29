"""Running totals, such as a video's views or an owner's encoded seconds.

A "subject" is the video or owner being counted. Storage has each subject's totals, and Redis has
the recent increments that are not yet added to them.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from pydantic import Field

from reelq.base.errors import NotFound
from reelq.base.record import Record
from reelq.durability import records
from reelq.state import counts, keys, timers
from reelq.state.counts import Batch
from reelq.storage import layout, storage
from reelq.workflow.video import FORMAT_VERSION

_AT_ONCE = 8  # Concurrent requests to storage.


class Totals(Record):
    format: int = FORMAT_VERSION
    # When the latest batch of increments included in `counts` was begun, in Unix microseconds.
    last_batch: int = 0
    counts: dict[str, float] = Field(default_factory=dict)

    def adding(self, batch: Batch) -> "Totals":
        """Return these totals plus a batch of increments, unless they already include that batch.

        Redis can still hold a batch that is already in the totals, if a save was interrupted before
        it deleted the batch, or if Redis rolled back.
        """
        if batch.began <= self.last_batch:
            return self
        sums = {name: round(self.counts.get(name, 0) + n, 3) for name, n in batch.counts.items()}
        return self.but(last_batch=batch.began, counts=self.counts | sums)


def _key(subject: str) -> str:
    kind, _, name = subject.partition(" ")
    return layout.views(name) if kind == "video" else layout.owner(name, "usage")


def _stored(subject: str) -> Totals:
    data = storage().read_if_there(_key(subject))
    return Totals.model_validate_json(data) if data else Totals()


def read(subjects: Sequence[str]) -> list[dict[str, float]]:
    """The current counts of each video or owner: the totals in storage plus increments in Redis.

    A save writes increments to storage before it deletes them from Redis. Reading Redis first
    therefore cannot miss increments that are being saved.
    """
    unsaved, found = counts.unsaved(subjects), []
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        for totals, batches in zip(threads.map(_stored, subjects), unsaved, strict=True):
            for batch in sorted(batches, key=lambda batch: batch.began):
                totals = totals.adding(batch)
            found.append(totals.counts)
    return found


def save_due() -> None:
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        list(threads.map(save, timers.take(keys.UNSAVED_COUNTS, again_in=counts.SAVE_AFTER)))


def save(subject: str) -> None:
    kind, _, name = subject.partition(" ")
    batch = counts.close(subject)
    try:
        if kind == "video":
            records.find(name)
    except NotFound:
        counts.forget(subject)
        return
    if (after := (before := _stored(subject)).adding(batch)) is not before:
        storage().write(_key(subject), after.model_dump_json().encode())
    counts.finish(subject, batch)
