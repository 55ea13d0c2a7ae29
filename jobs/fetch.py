"""The step that puts a video's source into storage as one file.

It downloads the source from its URL, or joins the stored pieces ("blocks") of a resumable upload.
"""

import hashlib
import itertools
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from requests import RequestException

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base import urls
from reelq.base.errors import Outage
from reelq.ingest import blocks, intake, replacing
from reelq.ingest.quotas import Reservation
from reelq.media.probe import joining
from reelq.outbound import streams
from reelq.outbound.download import Download, download
from reelq.storage import storage
from reelq.workflow.attempts import StepResult
from reelq.workflow.version import Block, Source
from reelq.workflow.video import Video

# How often, in seconds, the newly downloaded bytes are saved to storage as a piece of the source
# file. If the worker is killed, the retry repeats about this many seconds of downloading.
STORE_EVERY = 10
# How many bytes of a download are read to tell an HLS playlist from a video file.
_HEAD_BYTES = 1000
_ROOM_CHECK_BYTES = 4 * 2**20


@step
def run(job: Attempt) -> StepResult:
    key, warnings = job.private_key("source"), list[str]()
    with _reservation(job) as room:
        if job.source.url and not _download(job, job.source.url, room):
            file, warnings = _download_stream(job, job.source.url, room)
            storage().put({key: file})
        else:
            storage().join({block.key: block.size for block in job.source.blocks}, key)
    facts = {"md5_checksum": _md5(key)} if job.video.job else {}
    return StepResult(
        source_key=key, source_bytes=storage().size(key), source_facts=facts, warnings=warnings
    )


def _reservation(job: Attempt) -> Reservation:
    """Return the object that reserves the owner's storage quota for bytes still to be fetched."""
    room = replacing.reservation(job.video)
    return replace(room, freed_bytes=0) if job.video.is_live(job.source) else room


def _md5(key: str) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    for data in storage().stream(key):
        digest.update(data)
    return digest.hexdigest()


def _received(job: Attempt) -> int:
    return sum(block.size for block in job.source.blocks)


def _download(job: Attempt, url: str, room: Reservation) -> bool:
    """Download the URL to storage in pieces, resuming an earlier attempt if possible.

    The pieces are listed in `job.source.blocks`. Returns False, and stores nothing, if the URL is
    an HLS playlist.
    """
    broken: list[Exception] = []

    def content(remote: Download) -> Iterator[bytes]:
        """Yield the response body, ending early on a connection error.

        The error is kept in `broken` and raised later, so that the bytes that did arrive are first
        stored for a retry to resume from.
        """
        size = remote.start
        try:
            for data in remote.content:
                intake.require_size(size := size + len(data))
                if size // _ROOM_CHECK_BYTES != (size - len(data)) // _ROOM_CHECK_BYTES:
                    room.hold(max(size, remote.size or 0) - _received(job))
                yield data
        except RequestException as error:
            broken.append(error)

    def note(block: Block) -> None:
        job.note_source(lambda source: _with_block(source, block))

    with download(url, _received(job), job.source.version) as remote:
        intake.require_room(remote.size or 0, spooled=storage().block_bytes)
        remote = remote._replace(content=content(remote))
        head = b"" if remote.start else remote.at_most(_HEAD_BYTES)
        if streams.is_a_playlist(head):
            return False
        if remote.name:
            job.note(lambda video: _named(video, url, remote.name))
        if not remote.start:
            job.note_source(lambda source: source.but(blocks=(), version=remote.version))
        room.hold((remote.size or 1) - _received(job))
        whole = itertools.chain([head], remote.content)
        blocks.receive(whole, job.private_key(""), job.scratch, note, STORE_EVERY)
        if broken:
            raise broken[0]
    if remote.size is not None and _received(job) != remote.size:
        raise Outage("connection_failed", "The download stopped before the end of the file.")
    return True


def _named(video: Video, url: str, name: str) -> Video:
    """Name the video after the file name in the HTTP response, unless the user chose a name."""
    has_default_name = video.source.url == url and video.name == urls.file_name(url)[:500]
    return video.but(name=name) if has_default_name else video


def _download_stream(job: Attempt, url: str, room: Reservation) -> tuple[Path, list[str]]:
    """Download an HLS stream into one file, and return the file and any warnings.

    This cannot resume: a retry starts again from the first segment.
    """
    total, lock = 0, threading.Lock()

    def count(size: int) -> None:
        nonlocal total
        with lock:
            before, total = total, total + size
            intake.require_size(total)
            if before // _ROOM_CHECK_BYTES != total // _ROOM_CHECK_BYTES:
                # Muxing the downloaded tracks into one file needs as much disk space again.
                intake.require_room(total)
                room.hold(total)

    main, *others = tracks = streams.tracks(url)
    files = {track: job.scratch / f"track-{number}" for number, track in enumerate(tracks)}
    for track, file in files.items():
        streams.save(track, file, count)
    if not others:
        return files[main], []
    renditions = [
        joining.Rendition(files[t], t.kind == "subtitles", t.language, t.name, t.forced)
        for t in others
    ]
    joined = job.scratch / "joined"
    return joined, joining.join(files[main], renditions, joined)


def _with_block(source: Source, block: Block) -> Source:
    earlier = (other for other in source.blocks if other.key != block.key)
    return source.but(blocks=(*earlier, block))
