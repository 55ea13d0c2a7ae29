"""Store and find the jobs that clients submit through our Zencoder-compatible API.

A job is stored as an ordinary video, plus the fields of its request that replies must repeat.
Zencoder's ids are integers, so the video is given a number as the job's id. If that number is n,
the job's input file also has the id n, and its outputs have the ids n + 1, n + 2 and so on.
"""

from collections.abc import Iterator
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
_FIELD = "job"


class AskedOutput(Record):
    # The name of the profile that encodes this output. Outputs of the types `playlist` and
    # `transfer-only` are not encoded, so for them this repeats `name`.
    profile: str
    name: str  # The file name in the video's playback URL.
    label: str | None
    format: str
    # The client's label for each group of thumbnails, keyed by the prefix of that group's file
    # names in storage.
    group_labels: dict[str, str | None] = {}


class Asked(Record):
    pass_through: str | None
    outputs: tuple[AskedOutput, ...]
    grouping: str | None = None
    test: bool = False
    private: bool = False


class Job(NamedTuple):
    video: Video
    asked: Asked


def create(job: Job, profiles: list[Profile]) -> Job:
    assert job.video.job
    video = job.video.but(job=job.video.job.but(number=listing.next_number(IDS_PER_JOB)))
    more = {_FIELD: job.asked.model_dump_json()}
    return Job(intake.accept(intake.Draft(video, profiles), more=more), job.asked)


def number_of(video: Video) -> int | None:
    """The video's job id in the Zencoder-compatible API.

    None if it has none, as for a request with `mock` set, which creates no job.
    """
    return (video.job and video.job.number) or None


def of(video: Video) -> Job:
    [text] = videos.reader(video.id)([_FIELD])
    if text is None:
        raise no_such_video()
    return Job(video, Asked.model_validate_json(text))


def find(number: int) -> Job:
    return of(records.find(listing.id_for_number(number)))


def newest_first(owner: str | None, skipping: int = 0) -> Iterator[Video]:
    return listing.numbered(records.find_many, owner, skipping)
