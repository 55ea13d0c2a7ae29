"""Download a source from its URL, or take the blocks of a resumable upload, and make one file."""

from collections.abc import Iterator

from requests import RequestException

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import Outage
from reelq.outbound.download import Download, download
from reelq.service import blocks, intake
from reelq.state import videos
from reelq.storage import storage
from reelq.workflow import steps
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
    if job.video.source_url:
        _download(job, job.video.source_url)
    key, size = job.private_key("source"), _received(job)
    storage().join([block.key for block in job.video.blocks], key)
    profiles = [videos.load_profile(job.video.id, name) for name in job.video.profiles]
    return StepResult(
        then=[steps.first_step(profile, size) for profile in profiles],
        changes={"source": key, "size": size, "blocks": ()},
    )


def _received(job: Attempt) -> int:
    return sum(block.size for block in job.video.blocks)


def _download(job: Attempt, url: str) -> None:
    broken: list[Exception] = []

    def content(remote: Download) -> Iterator[bytes]:
        """What arrived before a break is kept for the next try."""
        size = remote.start
        try:
            for data in remote.content:
                intake.require_size(size := size + len(data))
                yield data
        except RequestException as error:
            broken.append(error)

    with download(url, _received(job), job.video.source_version) as remote:
        intake.require_room(remote.size or 0, spooled=storage().block_bytes)
        if not remote.start:
            job.note(blocks=(), source_version=remote.version)
        for block in blocks.receive(job.video.id, content(remote), job.scratch):
            job.note(blocks=(*job.video.blocks, block))
        if broken:
            raise broken[0]
    if remote.size is not None and _received(job) != remote.size:
        raise Outage("connection_failed", "The download stopped before the end of the file.")
