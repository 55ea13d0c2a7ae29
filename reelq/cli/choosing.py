"""Which videos a command for a whole library works on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import click

from reelq.service import records
from reelq.state import listing
from reelq.workflow.output import State
from reelq.workflow.video import Video


@dataclass(frozen=True)
class Filters:
    search: str | None
    external_id: str | None
    has_profile: str | None
    before: datetime | None
    since: datetime | None

    def videos(self) -> Iterator[Video]:
        """The finished ones that pass, newest first."""
        found = listing.every(
            records.find_many,
            state=State.FINISHED,
            search=self.search,
            external_id=self.external_id,
        )
        return filter(self._fits, found)

    def _fits(self, video: Video) -> bool:
        is_early_enough = not self.before or video.created_at < self.before.timestamp()
        is_late_enough = not self.since or video.created_at >= self.since.timestamp()
        return is_early_enough and is_late_enough and self.has_profile in (None, *video.outputs)


def filters_beside(video_ids: Sequence[str], given: dict[str, Any]) -> Filters:
    if video_ids and any(given.values()):
        raise click.UsageError("Give ids or filters, not both.")
    return Filters(**given)
