"""A finished video's files under their public names, to be copied elsewhere."""

from collections.abc import Iterator
from typing import NamedTuple

from reelq.service.manifests import combined, manifests
from reelq.state.videos import Snapshot
from reelq.storage import layout, storage


class File(NamedTuple):
    name: str
    profile: str
    role: str  # an output's role, "hls" or "playlist"
    key: str = ""
    text: bytes = b""

    def size(self) -> int:
        return storage().size(self.key) if self.key else len(self.text)

    def content(self) -> Iterator[bytes]:
        return storage().stream(self.key) if self.key else iter([self.text])


def files(snapshot: Snapshot) -> list[File]:
    """Manifests come last, each after what it names, so a copy never plays half-made."""
    video = snapshot.video
    prefix = layout.media(video)
    found = [File(o.name, o.profile, o.role, prefix + o.path) for o in video.outputs.values()]
    for stream in snapshot.streams(video.streams):
        profile = stream.plan.profile.name
        found += [File(path, profile, "hls", prefix + path) for path in stream.paths]
        written = reversed(manifests(video, stream).items())
        found += [File(name, profile, "hls", text=write().encode()) for name, write in written]
    for name, folders in video.playlists.items():
        text = combined(video, snapshot.streams(folders), folders)
        found.append(File(name, name, "playlist", text=text.encode()))
    return found
