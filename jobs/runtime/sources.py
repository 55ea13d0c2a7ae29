"""Read a video's source, fetching as little of it as its container allows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from multiprocessing.pool import ThreadPool
from pathlib import Path

from jobs.runtime.attempt import Attempt
from reelq.base.errors import BadInput
from reelq.media import ffmpeg, headers, probe, remux, scan
from reelq.media.process import ProgramFailed
from reelq.packaging.mp4_index import Ranges, index_ranges, reads
from reelq.planning.source import SourceFacts
from reelq.storage import storage


def examine(job: Attempt) -> tuple[str, SourceFacts]:
    """The key of the file that later steps should read, and the facts about it."""
    original, indexed = job.video.source.key, job.scratch / "indexed.mkv"
    assert original
    if not job.video.source.size:
        raise BadInput(
            "empty_file", "The file is empty. Check that it was saved, then upload it again."
        )
    head = storage().read(original, 0, 4096)
    with storage().readable(original) as location:
        if head[4:8] == b"ftyp":  # An MP4 has an index of its own.
            if ffmpeg.is_remote(location) and (index := _index_of(job, original)):
                found = headers.read(location)
                return original, probe.interpret(found, *scan.scan(str(index), index_only=True))
            return original, probe.examine(location)
        found, damaged = headers.read(location), None
        if remux.is_needed(found, head):
            with suppress(ProgramFailed):  # Matroska cannot hold every codec.
                damaged = remux.remux(location, found, indexed)
        if damaged is None:
            return original, probe.interpret(found, *scan.scan(location))
    source = probe.examine(str(indexed))
    storage().put({job.private_key(indexed.name): indexed})
    return job.private_key(indexed.name), probe.as_damaged(source, found) if damaged else source


def _index_of(job: Attempt, key: str) -> Path | None:
    """A copy of an MP4 file with a hole for its packets: it takes no room, and scans the same."""
    ranges = index_ranges(job.video.source.size, partial(storage().read, key))
    if not ranges:
        return None
    hollow = job.scratch / "hollow"
    with hollow.open("wb") as file:
        file.truncate(job.video.source.size)
        for start, end in ranges:
            file.seek(start)
            file.writelines(storage().stream(key, start, end))
    return hollow


@contextmanager
def one_track(
    job: Attempt, index: int, since: float | None = None, until: float | None = None
) -> Iterator[ffmpeg.Arguments]:
    """The input options for reading a sound or subtitle track, without fetching all the picture."""
    key = job.plan.input
    with storage().readable(key) as location:
        hollow = job.plan.container == "mov" and ffmpeg.is_remote(location) and _index_of(job, key)
        if not hollow:
            yield ffmpeg.untrusted(location)
            return

    def fill(packets: Ranges) -> None:
        first = packets[0][0]
        data = storage().read(key, first, packets[-1][1])
        for start, end in packets:
            os.pwrite(file.fileno(), data[start - first : end - first], start)

    requests = reads(scan.places(hollow, index, since, until), job.video.source.size)
    with hollow.open("r+b") as file, ThreadPool(8) as pool:
        while batch := list(islice(requests, 1000)):  # A long track needs millions.
            pool.map(fill, batch, chunksize=1)
    yield ["-nofind_stream_info", *ffmpeg.untrusted(hollow)]
