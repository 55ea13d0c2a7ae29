"""A job is an ordinary video, and what this API must remember of the request that made it.

The job's id is the video's number. Its input has the same id, and its outputs the next ones.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reelq.base.errors import no_such_video
from reelq.base.record import Record
from reelq.durability import records
from reelq.ingest import intake
from reelq.planning.profile import Profile
from reelq.state.records import videos
from reelq.state.search import listing
from reelq.workflow.video import Video

IDS_PER_JOB = 32
_FIELD = "zencoder"


class AskedOutput(Record):
    profile: str  # For a playlist or a transfer, its name.
    name: str  # In the video's playback URL.
    label: str | None
    format: str
    group_labels: dict[str, str | None] = {}  # Of its thumbnails, by their stored prefix.
    thumbnails_label: str | None = None  # Format 1 had one group.


class Asked(Record):
    pass_through: str | None
    outputs: tuple[AskedOutput, ...]
    grouping: str | None = None
    test: bool = False
    private: bool = False


class Job(NamedTuple):
    video: Video
    asked: Asked


def create(job: Job, profiles: Sequence[Profile]) -> Job:
    video = job.video.but(number=listing.next_number(IDS_PER_JOB))
    return Job(
        intake.accept(video, profiles, more={_FIELD: job.asked.model_dump_json()}), job.asked
    )


def of(video: Video) -> Job:
    [text] = videos.reader(video.id)([_FIELD])
    if text is None:
        raise no_such_video()
    return Job(video, Asked.model_validate_json(text))


def find(number: int) -> Job:
    return of(records.find(listing.id_for_number(number)))


def newest_first(skipping: int = 0) -> Iterator[Video]:
    return listing.numbered(records.find_many, skipping)
