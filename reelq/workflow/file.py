"""What a video's record says of each of its files."""

from typing import Literal

from reelq.base import languages
from reelq.base.record import Record

Role = Literal["media", "poster", "storyboard", "sheet", "still", "captions", "chapters", "extra"]
STITCHES_SUFFIX = ".stitches"


class Makeup(Record):
    """What Zencoder's API shows of a download. Of several sounds, it describes the first."""

    video_kbps: int | None = None
    audio_codec: str | None = None
    channels: int | None = None
    sample_rate: int | None = None
    audio_kbps: int | None = None
    md5: str | None = None
    # What a master playlist must say of a transport stream.
    codecs: str = ""
    peak_bitrate: int = 0


class Stitches(Record):
    """What is stored of a download that `packaging/stitching.py` has taken apart."""

    size: int
    head: int  # So many of its first bytes are also the download's.
    pattern_at: int


class File(Record):
    """A stored file that viewers fetch by name, as opposed to a segment."""

    name: str  # In the video's playback URL.
    path: str  # In storage, under the folder of the attempt that made it.
    size: int
    role: Role
    profile: str = ""
    language: str = ""
    label: str = ""
    forced: bool = False  # Of captions that translate only what the sound's language does not say.
    automatic: bool = False  # Of captions that a program has written, and no person has corrected.
    makeup: Makeup | None = None
    # With these, nothing is stored at `path`, and `service/stitches.py` reads the file.
    stitches: Stitches | None = None

    @property
    def stored_path(self) -> str:
        return self.path + STITCHES_SUFFIX if self.stitches else self.path

    @property
    def stored_size(self) -> int:
        return (self.stitches or self).size

    @property
    def folder(self) -> str:
        return self.path.partition("/")[0]

    @property
    def prefix(self) -> str:
        """Of a still's own name. It tells which of its profile's groups it is in."""
        return self.path.rpartition("/")[2].rpartition("_")[0]

    @property
    def is_for_streaming(self) -> bool:
        """Whether a player needs it. A link that is for streaming only gives no other file."""
        return self.role in ("poster", "storyboard", "sheet", "captions", "chapters")

    @property
    def title(self) -> str:
        """Its label. Captions that were given none are stored with their language's tag."""
        if self.automatic:
            return f"{languages.name(self.language)} (automatic)"
        if self.language and self.label in (self.language, f"{self.language} (forced)"):
            return self.label.replace(self.language, languages.name(self.language), 1)
        return self.label
