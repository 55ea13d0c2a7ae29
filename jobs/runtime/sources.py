"""Read a video's source, downloading as few of its bytes as its file format allows."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from multiprocessing.pool import ThreadPool
from pathlib import Path

from reelq.media import ffmpeg
from reelq.media.probe import scan
from reelq.packaging.mp4_index import Ranges, index_ranges, reads
from reelq.planning.plan import Plan
from reelq.storage import storage


def index_of(key: str, size: int, folder: Path) -> Path | None:
    """Write a sparse local copy of a stored MP4 file, with its index but zeros for the media data.

    The copy takes almost no disk space, yet probing it lists the same packets as the original.
    Returns None if the file is fragmented or malformed.
    """
    ranges = index_ranges(size, partial(storage().read, key))
    if not ranges:
        return None
    hollow = folder / "hollow"
    with hollow.open("wb") as file:
        file.truncate(size)
        for start, end in ranges:
            file.seek(start)
            file.writelines(storage().stream(key, start, end))
    return hollow


@contextmanager
def tracks(
    plan: Plan,
    size: int,
    folder: Path,
    indexes: Collection[int],
    since: float | None = None,
    until: float | None = None,
) -> Iterator[ffmpeg.Arguments]:
    """Yield ffmpeg's input options for reading audio or subtitle tracks of the source.

    From an MP4 file in remote storage, only those tracks' packets are fetched, into a sparse copy.
    `size` is the source's size in bytes.
    """
    key = plan.input
    with storage().readable(key) as location:
        hollow = (
            plan.container == "mov" and ffmpeg.is_remote(location) and index_of(key, size, folder)
        )
        if not hollow:
            yield ffmpeg.untrusted(location)
            return

    def fill(packets: Ranges) -> None:
        first = packets[0][0]
        data = storage().read(key, first, packets[-1][1])
        for start, end in packets:
            os.pwrite(file.fileno(), data[start - first : end - first], start)

    requests = reads(scan.places(hollow, indexes, since, until), size)
    with hollow.open("r+b") as file, ThreadPool(8) as pool:
        while batch := list(islice(requests, 1000)):  # A long track needs millions of reads.
            pool.map(fill, batch, chunksize=1)
    yield ["-nofind_stream_info", *ffmpeg.untrusted(hollow)]
