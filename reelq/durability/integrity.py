"""Find the files of a video that have gone from storage, or changed, since they were checked."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from reelq.base.errors import NoSuchKey
from reelq.state.records import plans
from reelq.storage import layout, storage
from reelq.workflow.output import Output
from reelq.workflow.tracks import Track
from reelq.workflow.video import Video


class Expected(NamedTuple):
    path: str
    size: int | None = None
    crc: int | None = None


class Damage(NamedTuple):
    has_lost_source: bool
    outputs: dict[str, list[str]]  # Maps a damaged output's name to its missing or changed files.
    tracks: list[Track]

    def __bool__(self) -> bool:
        return bool(self.has_lost_source or self.outputs or self.tracks)


def inspect(video: Video, *, read: bool = False) -> Damage:
    """Find the video's files that are missing from storage, or whose size is not as recorded.

    With `read`, also read each segment and compare its checksum with the recorded one.
    """
    media, home = layout.media(video), layout.home(video.id)
    sizes = storage().sizes(media) | storage().sizes(home)

    def is_whole(file: Expected) -> bool:
        size = sizes.get(media + file.path)
        if size is None or file.size not in (None, size):
            return False
        return not read or file.crc is None or file.crc == _checksum(media + file.path)

    faults = {
        output.name: [file.path for file in _expected(video, output) if not is_whole(file)]
        for output in video.live_outputs
        if output.checked
    }
    tracks = [t for t in video.tracks if t.path and sizes.get(home + t.path) != t.size]
    # Subtitles and chapters that came from the source file are extracted when the main output is
    # encoded. If they are lost, report that output as damaged, so that a repair extracts them.
    if extracted := [track.path for track in tracks if track.origin == "source"]:
        faults[video.main_output.name] = faults.get(video.main_output.name, []) + extracted
    source = video.source
    return Damage(
        has_lost_source=source.key is not None and sizes.get(source.key) != source.size,
        outputs={name: paths for name, paths in faults.items() if paths},
        tracks=tracks,
    )


def _expected(video: Video, output: Output) -> Iterator[Expected]:
    yield from (Expected(file.stored_path, file.stored_size) for file in output.files)
    if output.hls:
        presentation = plans.presentation(video.id, output)
        for track in (*presentation.rungs, *presentation.sounds):
            yield Expected(track.init_path)
            yield from (Expected(r.path, r.segment.size, r.segment.crc) for r in track.segments)


def _checksum(key: str) -> int | None:
    try:
        return zlib.crc32(storage().read(key))
    except NoSuchKey:
        return None
