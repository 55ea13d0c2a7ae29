"""A finished video's files, named and ordered to be copied elsewhere."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

from reelq.base import urls
from reelq.library import spoken
from reelq.library.schema import TRANSCRIPT
from reelq.packaging import transport_playlist
from reelq.packaging.presentation import Presentation
from reelq.playback import manifests, stitches
from reelq.state.records import plans
from reelq.storage import layout, storage
from reelq.workflow import published
from reelq.workflow.addressees import Destination
from reelq.workflow.file import File
from reelq.workflow.output import Output
from reelq.workflow.video import Video

# Each is copied only after all of a lower rank, so that a copy never plays half-made.
STORED, PLAYLIST, MASTER = range(3)


class Exported(NamedTuple):
    name: str
    key: str = ""
    size: int = 0
    start: int | None = None  # If it is only a part of the stored file.
    text: bytes = b""
    rank: int = STORED
    stitched: tuple[str, File] | None = None  # A folder of media, and a download to make from it.
    bulk_of: str = ""  # The output whose segment or download it is. Such a file never changes.

    @property
    def is_stored_as_it_is(self) -> bool:
        return bool(self.key) and self.start is None

    def content(self) -> Iterator[bytes]:
        if self.stitched:
            return stitches.read(*self.stitched)
        if not self.key:
            return iter([self.text])
        if self.start is None:
            return storage().stream(self.key)
        return storage().stream(self.key, self.start, self.start + self.size)


def files(video: Video) -> list[Exported]:
    """Everything, under its public name."""

    def named(output: Output, name: str) -> str:
        return video.public_name(output.name, name)

    checked = [output for output in video.outputs.values() if output.whole]
    found = [_stored(video, file, file.name) for file in published.files_with(video, checked)]
    if transcript := spoken.transcript(video):
        found.append(_text(TRANSCRIPT, transcript, STORED))
    for output in (output for output in checked if output.hls):
        presentation = plans.presentation(video.id, output)
        found += _segments(video, presentation, "")
        for name, write in manifests.of_output(video, output, presentation, named).items():
            rank = MASTER if name == "master.m3u8" else PLAYLIST
            found.append(_text(named(output, name), write(), rank))
    found += [_text(name, manifests.combined(video, name), MASTER) for name in video.playlists]
    return sorted(found, key=lambda file: file.rank)


def files_for(video: Video, place: Destination, name: str) -> list[Exported]:
    """What goes to a destination. `name` is that of its main file, if it is not a folder."""
    output = video.outputs.get(place.profile)
    match place.part:
        case "all":
            return files(video)
        case "playlist":
            return [
                _text(name, manifests.combined(video, place.profile, is_delivered=True), MASTER)
            ]
        case "source" if video.source.key:
            return [Exported(name, video.source.key, video.source.size)]
        case "still" if output and output.whole:
            return [
                _stored(video, s.file, s.name) for s in stills(video).values() if s.place == place
            ]
        case "media" if output and output.download:
            return [_stored(video, output.download, name)]
        case "hls" if output and output.hls and output.whole:
            return _stream(video, output, name)
        case "hls" if output and output.download:
            return _transport_stream(video, output, name)
    return []


class PlacedStill(NamedTuple):
    file: File
    place: Destination
    name: str


def stills(video: Video) -> dict[str, PlacedStill]:
    """Those that are delivered, by their URLs. Of several that have one URL, only the first is."""
    found: dict[str, PlacedStill] = {}
    for place in video.destinations:
        output = video.outputs.get(place.profile) if place.part == "still" else None
        for file in output.published if output else ():
            if name := _still_name(place, file):
                found.setdefault(urls.under(place.url, name), PlacedStill(file, place, name))
    return found


def _still_name(place: Destination, file: File) -> str | None:
    """None unless it is a still that goes there."""
    if file.role != "still" or place.stills not in ("", file.prefix):
        return None
    own_name, (width, height) = posixpath.basename(file.path), file.label.split("x")
    number, extension = own_name.rpartition("_")[2].split(".")
    values = {"number": str(int(number)), "padded-number": number, "size": file.label}
    values |= {"width": width, "height": height}
    name = re.sub(r"{{([\w-]+)}}", lambda m: values.get(m[1], m[0]), place.still_name or own_name)
    return f"{name.removesuffix(f'.{extension}')}.{extension}"


def _stored(video: Video, file: File, name: str) -> Exported:
    folder = layout.media(video)
    found = Exported(name, size=file.size, bulk_of=file.profile if file.role == "media" else "")
    if file.stitches:
        return found._replace(stitched=(folder, file))
    rank = PLAYLIST if file.name.endswith(".m3u8") or file.role == "storyboard" else STORED
    return found._replace(key=folder + file.path, rank=rank)


def _text(name: str, text: str, rank: int) -> Exported:
    return Exported(name, size=len(text.encode()), text=text.encode(), rank=rank)


def _segments(video: Video, presentation: Presentation, folder: str) -> Iterator[Exported]:
    prefix, owner = layout.media(video), presentation.plan.profile.name
    for track in (*presentation.rungs, *presentation.sounds):
        sizes = {track.init_path: storage().size(prefix + track.init_path)}
        sizes |= {ref.path: ref.segment.size for ref in track.segments}
        for path, size in sizes.items():
            yield Exported(folder + path, prefix + path, size, bulk_of=owner)


def _stream(video: Video, output: Output, name: str) -> list[Exported]:
    folder, presentation = (
        manifests.delivered_folder(video, output),
        plans.presentation(video.id, output),
    )
    captions = published.tracks_with(video, output)
    writers = manifests.of_output(video, output, presentation, namer=lambda _, own: folder + own)
    master = writers.pop("master.m3u8")
    return [
        *_segments(video, presentation, folder),
        *(_stored(video, file, folder + file.name) for file in captions),
        *(_text(folder + own_name, write(), PLAYLIST) for own_name, write in writers.items()),
        _text(name, master(), MASTER),
    ]


def _transport_stream(video: Video, output: Output, name: str) -> list[Exported]:
    """Each part becomes a file, named after the playlist as Zencoder names them."""
    stream, playlist = (layout.media(video) + f.path for f in output.published if f.role == "media")
    parts, stem = (
        transport_playlist.read(storage().read(playlist).decode()),
        posixpath.splitext(name)[0],
    )
    found = [
        Exported(f"{stem}-{number:05}.ts", stream, part.size, part.start)
        for number, part in enumerate(parts, start=1)
    ]
    text = transport_playlist.of_files(parts, [quote(file.name) for file in found])
    return [*found, _text(name, text, PLAYLIST)]
