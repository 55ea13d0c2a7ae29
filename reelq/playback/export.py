"""List a finished video's files, to copy them to a local folder or a customer's server."""

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple
from urllib.parse import quote

from reelq.base import urls
from reelq.packaging import transport_playlist
from reelq.packaging.presentation import Presentation
from reelq.playback import manifests, stitches, tracks
from reelq.state.records import plans
from reelq.storage import layout, storage
from reelq.workflow import published
from reelq.workflow.output import File, Output
from reelq.workflow.published import Offer
from reelq.workflow.video import Destination, Video

# Ranks that order the copying of a video's files: media and other plain files, then playlists, then
# master playlists. That way, no playlist arrives before the files that it lists.
STORED, PLAYLIST, MASTER = range(3)
MASTER_NAME = "master.m3u8"


class Exported(NamedTuple):
    name: str
    key: str = ""
    size: int = 0
    start: int | None = None  # The byte offset, if this is only a range of the stored file.
    text: bytes = b""
    rank: int = STORED
    # Set only for a downloadable file that is assembled from HLS segments when it is read. The pair
    # is the video's media folder in storage, and the downloadable file's record.
    stitched: tuple[str, File] | None = None
    # For a segment or a downloadable media file, the id of the encode (output) that made it. Such
    # files never change, so they need not be copied to the same destination a second time.
    bulk_of: str = ""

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
    """The video's files to export, named as in playback URLs, in the order to copy them.

    An output (what one profile makes) is included only once all its segments are made and checked.
    """

    def named(output: Output, name: str) -> str:
        return video.live.public_name(output.name, name)

    offers = (offer for offer in published.offers(video) if offer.output.whole)
    found = [_offered(video, offer) for offer in offers]
    if transcript := tracks.transcript(video):
        found.append(_text(published.TRANSCRIPT, transcript, STORED))
    for output in (output for output in video.live_outputs if output.whole and output.hls):
        presentation = plans.presentation(video.id, output)
        found += _segments(video, output, presentation, "")
        found += _captions(video, output, partial(named, output))
        for name, write in manifests.of_output(video, output, presentation, named).items():
            rank = MASTER if name == MASTER_NAME else PLAYLIST
            found.append(_text(named(output, name), write().encode(), rank))
    for name in video.job.playlists if video.job else ():
        found.append(_text(name, manifests.combined(video, name).encode(), MASTER))
    first_of_each_name: dict[str, Exported] = {}
    for file in found:
        first_of_each_name.setdefault(file.name, file)
    return sorted(first_of_each_name.values(), key=lambda file: file.rank)


def _offered(video: Video, offer: Offer) -> Exported:
    name, item, output = offer
    if isinstance(item, File):
        text = manifests.linking(video, item, partial(video.live.public_name, output.name))
        return _text(name, text, PLAYLIST) if text else _stored(video, output, item, name)
    if item.role == "poster":
        return Exported(name, layout.home(video.id) + item.path, item.size)
    return _text(name, tracks.webvtt(video, item, output), STORED)


def _captions(video: Video, output: Output, namer: Callable[[str], str]) -> list[Exported]:
    """The caption files that the output's HLS playlists link to.

    The list is empty for an AV1 output whose renditions are listed in another output's master
    playlist, because the captions are exported with that other output.
    """
    own = [] if output.recipe.follows else published.captions_for(video, output)
    return [_offered(video, Offer(namer(track.name), track, output)) for track in own]


def files_for(video: Video, place: Destination, name: str) -> list[Exported]:
    """The files to copy to `place`, a destination on a customer's server or in their bucket.

    `name` is the name to give the main file or playlist at the destination. It is ignored if the
    destination takes all of the video's files, or takes only thumbnails.
    """
    output = video.output(place.profile)
    match place.part:
        case "all":
            return files(video)
        case "playlist":
            return [
                _text(
                    name,
                    manifests.combined(video, place.profile, is_delivered=True).encode(),
                    MASTER,
                )
            ]
        case "source" if video.source.key:
            return [Exported(name, video.source.key, video.source.size)]
        case "still" if output and output.whole:
            return [
                _stored(video, output, s.file, s.name)
                for s in stills(video).values()
                if s.place == place
            ]
        case "media" if output and output.download:
            return [_stored(video, output, output.download, name)]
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
    """Map each destination URL to the thumbnail that is to be uploaded there.

    If several thumbnails have the same URL, only the first is kept.
    """
    found: dict[str, PlacedStill] = {}
    for place in video.destinations:
        output = video.output(place.profile) if place.part == "still" else None
        for file in output.published if output else ():
            if name := _still_name(place, file):
                found.setdefault(urls.under(place.url, name), PlacedStill(file, place, name))
    return found


def _still_name(place: Destination, file: File) -> str | None:
    """A thumbnail's name at the destination `place`. None if `file` is not one to send there."""
    if file.role != "still" or place.stills not in ("", file.prefix):
        return None
    own_name, (width, height) = file.name, file.label.split("x")
    number, extension = own_name.rpartition("_")[2].split(".")
    values = {"number": str(int(number)), "padded-number": number, "size": file.label}
    values |= {"width": width, "height": height}
    name = re.sub(r"{{([\w-]+)}}", lambda m: values.get(m[1], m[0]), place.still_name or own_name)
    return f"{name.removesuffix(f'.{extension}')}.{extension}"


def _stored(video: Video, output: Output, file: File, name: str) -> Exported:
    folder = layout.media(video)
    found = Exported(name, size=file.size, bulk_of=output.id if file.role == "media" else "")
    if file.stitches:
        return found._replace(stitched=(folder, file))
    return found._replace(
        key=folder + file.path, rank=PLAYLIST if name.endswith(".m3u8") else STORED
    )


def _text(name: str, text: bytes, rank: int) -> Exported:
    return Exported(name, size=len(text), text=text, rank=rank)


def _segments(
    video: Video, output: Output, presentation: Presentation, folder: str
) -> Iterator[Exported]:
    prefix = layout.media(video)
    for track in (*presentation.rungs, *presentation.sounds):
        sizes = {track.init_path: storage().size(prefix + track.init_path)}
        sizes |= {ref.path: ref.segment.size for ref in track.segments}
        for path, size in sizes.items():
            yield Exported(folder + path, prefix + path, size, bulk_of=output.id)


def _stream(video: Video, output: Output, name: str) -> list[Exported]:
    folder, presentation = (
        manifests.delivered_folder(video, output),
        plans.presentation(video.id, output),
    )
    writers = manifests.of_output(video, output, presentation, namer=lambda _, own: own)
    master = manifests.of_output(video, output, presentation, lambda _, own: folder + own)[
        MASTER_NAME
    ]
    del writers[MASTER_NAME]
    return [
        *_segments(video, output, presentation, folder),
        *_captions(video, output, folder.__add__),
        *(
            _text(folder + own_name, write().encode(), PLAYLIST)
            for own_name, write in writers.items()
        ),
        _text(name, master().encode(), MASTER),
    ]


def _transport_stream(video: Video, output: Output, name: str) -> list[Exported]:
    """Split a stored MPEG-TS file into numbered segment files, and add a playlist for them."""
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
    return [*found, _text(name, text.encode(), PLAYLIST)]
