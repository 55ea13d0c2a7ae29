"""Download a source from its URL, or take the blocks of a resumable upload, and make one file."""

import hashlib
from collections.abc import Iterator

from requests import RequestException

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import Outage
from reelq.ingest import blocks, intake
from reelq.outbound.download import Download, download
from reelq.storage import storage
from reelq.workflow.attempts import StepResult
from reelq.workflow.version import Block, Source

STORE_EVERY = 10  # Seconds of a download that a killed worker may cost.


@step
def run(job: Attempt) -> StepResult:
    if job.source.url:
        _download(job, job.source.url)
    source, key = job.source, job.private_key("source")
    storage().join({block.key: block.size for block in source.blocks}, key)
    facts = {"md5_checksum": _md5(key)} if job.video.job else {}
    return StepResult(source_key=key, source_facts=facts)


def _md5(key: str) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    for data in storage().stream(key):
        digest.update(data)
    return digest.hexdigest()


def _received(job: Attempt) -> int:
    return sum(block.size for block in job.source.blocks)


def _download(job: Attempt, url: str) -> None:
    broken: list[Exception] = []

    def content(remote: Download) -> Iterator[bytes]:
        """It ends quietly at a break, so that what has arrived is stored for the next try."""
        size = remote.start
        try:
            for data in remote.content:
                intake.require_size(size := size + len(data))
                yield data
        except RequestException as error:
            broken.append(error)

    def note(block: Block) -> None:
        job.note_source(lambda source: _with_block(source, block))

    with download(url, _received(job), job.source.version) as remote:
        intake.require_room(remote.size or 0, spooled=storage().block_bytes)
        if not remote.start:
            job.note_source(lambda source: source.but(blocks=(), version=remote.version))
        blocks.receive(content(remote), job.private_key(""), job.scratch, note, STORE_EVERY)
        if broken:
            raise broken[0]
    if remote.size is not None and _received(job) != remote.size:
        raise Outage("connection_failed", "The download stopped before the end of the file.")


def _with_block(source: Source, block: Block) -> Source:
    earlier = (other for other in source.blocks if other.key != block.key)
    return source.but(blocks=(*earlier, block))
