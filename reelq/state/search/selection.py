"""List videos by filters, a page at a time. Ids sort by age, so an id is also a cursor."""

import itertools
import re
from collections.abc import Iterator

from reelq.base import ids
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.records import videos
from reelq.state.search.listing import Loader, id_for_play_key, with_failures
from reelq.state.search.names import Search
from reelq.workflow.task import State
from reelq.workflow.video import Video

MOST_COUNTED = 1000
_MOST_AT_ONCE = 1000  # The most video ids that one Redis command reads from an index.


class Period:
    """A filter for the videos whose `created_at` is at least `after` and less than `before`.

    It mostly compares ids, which start with a timestamp. But an id holds the time at which the
    upload began, and `created_at` is when the upload ended. So the id gives the wrong answer for an
    upload that was in progress at `after` or `before`. Such videos are looked up in `CREATED_LATE`,
    a sorted set of ids by `created_at`.
    """

    def __init__(self, after: float | None, before: float | None) -> None:
        self.first, self._late_starters = self._limit(after) if after is not None else ("0", set())
        self.end, self._late_enders = self._limit(before) if before is not None else ("g", set())

    @staticmethod
    def _limit(moment: float) -> tuple[str, set[str]]:
        """The lowest possible video id at `moment`, and the ids of uploads then in progress.

        Those uploads have lower ids, although their videos were created at or after `moment`.
        """
        moment -= 0.0005  # The API rounds `created_at` to milliseconds.
        first, longest = ids.first_at(moment), redis().zscore(keys.COUNTERS, "longest upload") or 0
        late = redis().zrangebyscore(keys.CREATED_LATE, moment, moment + longest)
        return first, {video_id for video_id in late if video_id < first}

    def among(self, newest_first: Iterator[str]) -> Iterator[str]:
        oldest = min(self._late_starters, default=self.first)
        for video_id in itertools.takewhile(lambda each: each >= oldest, newest_first):
            has_begun = video_id >= self.first or video_id in self._late_starters
            if has_begun and video_id < self.end and video_id not in self._late_enders:
                yield video_id

    def count_in(self, key: str) -> int:
        def from_on(first: str, late: set[str]) -> int:
            scores = redis().zmscore(key, list(late)) if late else []
            return int(redis().zlexcount(key, f"[{first}", "+")) + len(scores) - scores.count(None)

        later = from_on(self.end, self._late_enders)
        return max(0, from_on(self.first, self._late_starters) - later)


class Selection:
    """The videos that match the filters of a request to list videos."""

    def __init__(
        self,
        *,
        state: State | None = None,
        owner: str | None = None,
        private: bool | None = None,
        has_failure: bool | None = None,
        external_id: str | None = None,
        search: str | None = None,
        created_after: float | None = None,
        created_before: float | None = None,
    ) -> None:
        asked = {"state": state, "owner": owner, "private": private, "external_id": external_id}
        self._wanted = {name: value for name, value in asked.items() if value is not None}
        self._list, self._external_id = keys.listed(owner, state, private), external_id
        self._has_failure = has_failure
        self._failing = set() if has_failure is None else set(with_failures(owner))
        self._period = Period(created_after, created_before)
        self._named = _named_in(search) if search else None
        self._search = Search(search) if search and not self._named else None

    def page(
        self, load: Loader, limit: int, cursor: str | None = None
    ) -> tuple[list[Video], str | None]:
        """One page of videos, newest first, and the next page's cursor."""
        loaded = _loaded(load, self._ids(cursor, limit + 1), limit + 1)
        found = list(itertools.islice(filter(self._fits, loaded), limit + 1))
        return found[:limit], found[limit - 1].id if len(found) > limit else None

    def every(self, load: Loader) -> Iterator[Video]:
        """All the selected videos, newest first."""
        return filter(self._fits, _loaded(load, self._ids(None, 100), 100))

    def total(self) -> int | None:
        """The number of matching videos, or None if a search finds more than `MOST_COUNTED`."""
        if not (
            self._search
            or self._named
            or self._external_id is not None
            or self._has_failure is not None
        ):
            return self._period.count_in(self._list)
        if not (self._search or self._named):
            return sum(1 for _ in self._ids(None))
        found = self._ids(None) if self._external_id is None else self.every(videos.load_many)
        count = sum(1 for _ in itertools.islice(found, MOST_COUNTED + 1))
        return count if count <= MOST_COUNTED else None

    def _ids(self, cursor: str | None, at_once: int = _MOST_AT_ONCE) -> Iterator[str]:
        """Candidate ids, newest first: every match, and maybe a few others."""
        before = min(cursor or self._period.end, self._period.end)
        if self._named:
            found = iter([self._named] if self._named < before else [])
        elif self._external_id is not None:
            both = redis().zinter([keys.with_external_id(self._external_id), self._list])
            found = (video_id for video_id in reversed(both) if video_id < before)
        elif self._search:
            found = self._search.ids(before, self._list)
        elif self._has_failure:
            found = _within(
                self._list, sorted((each for each in self._failing if each < before), reverse=True)
            )
        else:
            found = _newest(self._list, before, at_once)
        if self._has_failure is not None:
            found = (each for each in found if (each in self._failing) == self._has_failure)
        return self._period.among(found)

    def _fits(self, video: Video) -> bool:
        if any(getattr(video, name) != value for name, value in self._wanted.items()):
            return False
        return not self._search or self._search.fits(video) or self._search.is_said_in(video)


def _newest(key: str, before: str, count: int) -> Iterator[str]:
    while found := redis().zrevrangebylex(key, f"({before}", "-", 0, count):
        yield from found
        before, count = found[-1], _MOST_AT_ONCE


def _within(key: str, video_ids: list[str]) -> Iterator[str]:
    scores = redis().zmscore(key, video_ids) if video_ids else []
    return (each for each, score in zip(video_ids, scores, strict=True) if score is not None)


def _named_in(text: str) -> str | None:
    """The id of the video whose id or play key is in the search text, as in a pasted URL."""
    if not (found := re.search(rf"\b({ids.PATTERN}|[0-9a-f]{{32}})\b", text.lower())):
        return None
    is_id = redis().zscore(keys.ALL, found[0]) is not None
    return found[0] if is_id else id_for_play_key(found[0])


def _loaded(load: Loader, video_ids: Iterator[str], count: int) -> Iterator[Video]:
    while batch := list(itertools.islice(video_ids, count)):
        yield from load(batch)
