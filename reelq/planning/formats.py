"""The kinds of file that can be made, and the codecs that each holds."""

from typing import Literal, NamedTuple

Format = Literal[
    "mp4", "webm", "mov", "mkv", "ts", "flv", "3gp", "ogg", "wmv", "m4a", "mp3", "aac", "gif"
]
# The codecs in which video is encoded into fragmented MP4 segments. If the downloadable file needs
# another codec, it is transcoded from those segments.
SegmentCodec = Literal["h264", "vp9", "av1"]
OldCodec = Literal["vp8", "theora", "mpeg4", "wmv"]
VideoCodec = Literal[SegmentCodec, OldCodec]
RungCodec = Literal[SegmentCodec, "gif"]
SoundCodec = Literal["aac", "opus", "mp3"]
AudioCodec = Literal[SoundCodec, "vorbis", "wma"]


class Holds(NamedTuple):
    """The codecs that a container format can hold. The first in each tuple is the default."""

    video: tuple[VideoCodec, ...]
    audio: tuple[AudioCodec, ...]
    most_sounds: int | None = None
    plays_in_browsers: bool = False


FORMATS: dict[Format, Holds] = {
    "mp4": Holds(("h264", "av1", "mpeg4"), ("aac", "mp3"), plays_in_browsers=True),
    "webm": Holds(("vp9", "av1", "vp8"), ("opus", "vorbis"), plays_in_browsers=True),
    "mov": Holds(("h264", "mpeg4"), ("aac",), plays_in_browsers=True),
    "mkv": Holds(("h264", "vp9", "av1"), ("aac", "opus", "mp3")),
    "ts": Holds(("h264",), ("aac", "mp3")),
    "flv": Holds(("h264",), ("aac", "mp3"), most_sounds=1),
    "3gp": Holds(("h264", "mpeg4"), ("aac",), most_sounds=1),
    "ogg": Holds(("theora",), ("vorbis",), most_sounds=1),
    "wmv": Holds(("wmv",), ("wma",), most_sounds=1),
    "m4a": Holds((), ("aac",), plays_in_browsers=True),
    "mp3": Holds((), ("mp3",), most_sounds=1, plays_in_browsers=True),
    "aac": Holds((), ("aac",), most_sounds=1, plays_in_browsers=True),
    "gif": Holds((), (), most_sounds=0, plays_in_browsers=True),
}
