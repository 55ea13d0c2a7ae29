"""A finished video's files under their public names, to be copied elsewhere."""

from collections.abc import Iterator
from typing import NamedTuple

from reelq.service import manifests
from reelq.state import plans
from reelq.storage import layout, storage
from reelq.workflow.video import Video


class Exported(NamedTuple):
    name: str
    profile: str
    role: str  # A file's role, "hls" or "playlist".
    key: str = ""
    text: bytes = b""

    def size(self) -> int:
        return storage().size(self.key) if self.key else len(self.text)

    def content(self) -> Iterator[bytes]:
        return storage().stream(self.key) if self.key else iter([self.text])


def files(video: Video) -> list[Exported]:
    """Manifests come last, each after what it names, so a copy never plays half-made."""
    prefix = layout.media(video)
    checked = [output for output in video.outputs.values() if output.whole]
    stored = video.files_with(*checked)
    found = [Exported(file.name, file.profile, file.role, prefix + file.path) for file in stored]
    for output in (output for output in checked if output.hls):
        presentation = plans.presentation(video.id, output)
        found += [Exported(path, output.name, "hls", prefix + path) for path in presentation.paths]
        for name, write in reversed(manifests.of_output(video, output, presentation).items()):
            public = video.public_name(output.name, name)
            found.append(Exported(public, output.name, "hls", text=write().encode()))
    for name, folders in video.playlists.items():
        text = manifests.combined(video, folders)
        found.append(Exported(name, name, "playlist", text=text.encode()))
    return found
