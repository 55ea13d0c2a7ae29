"""What is known about an uploaded file. Times are the file's timestamps, in seconds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from reelq.base.record import Record
from reelq.planning.inventory import Inventory

# Broadcast frame sizes whose pixels are not square. A container states the pixel aspect ratio only
# for the first frame, so the ratio must be guessed if a video changes size midway. If the new size
# is in this list, the frame is assumed to keep the first frame's display aspect ratio. Otherwise it
# is assumed to have square pixels.
ANAMORPHIC_SIZES = ((720, 576), (704, 576), (544, 576), (720, 480), (704, 480), (1440, 1080))


# If the audio starts up to this many seconds before the video, the difference is assumed to be
# encoder delay, and the early audio is dropped. If the audio starts earlier than that, it is kept,
# and the first video frame is shown while it plays.
IGNORED_LEAD = 0.1


class Margins(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def left_of(self, width: int, height: int) -> tuple[int, int]:
        return width - self.left - self.right, height - self.top - self.bottom

    def transposed(self) -> "Margins":
        return Margins(self.top, self.left, self.bottom, self.right)

    def flipped(self, *, across: bool, down: bool) -> "Margins":
        left, right = (self.right, self.left) if across else (self.left, self.right)
        top, bottom = (self.bottom, self.top) if down else (self.top, self.bottom)
        return Margins(left, top, right, bottom)


class Crop(Record):
    """The offset of the visible picture within the decoded frame, after any rotation is applied."""

    x: int
    y: int
    out_of: tuple[int, int]  # the width and height of the frame before cropping


class Projection(Record):
    """How a 360° picture lies on its sphere."""

    is_cubemap: bool  # Otherwise it is equirectangular.
    pose: tuple[float, float, float]  # Yaw, pitch and roll, in degrees.
    # The fraction of the full sphere that is cropped on each side: left, top, right and bottom.
    bounds: tuple[float, float, float, float]
    stereo: str  # For 3D video, how the two eyes' views share the frame, as ffprobe names it.


class Picture(Record):
    index: int
    codec: str
    width: int  # after cropping and turning upright, but before the pixels are made square
    height: int
    pixel_aspect: float = 1
    crop: Crop | None = None
    turned: bool = False  # whether the file has a rotation or mirror flag
    pixel_format: str = "yuv420p"
    full_range: bool = False
    matrix: str = ""
    primaries: str = ""
    transfer: str = ""
    needs_dolby_vision: bool = False  # whether only a Dolby Vision decoder gets its colours right
    interlaced: bool = False
    reorders: bool = False
    projection: Projection | None = None
    alpha: bool = False
    # The duration of each frame in seconds. It is set only for a raw stream without timestamps.
    untimed_step: float | None = None

    @property
    def display_size(self) -> tuple[float, float]:
        return self.width * self.pixel_aspect, self.height

    @property
    def hdr(self) -> bool:
        return self.transfer in ("smpte2084", "arib-std-b67")


class Sound(Record):
    index: int
    codec: str
    channels: int
    sample_rate: int
    language: str = "und"
    start: float
    end: float
    kbps: float = 0
    gapless_from: float | None = None  # the first packet's time, if this is AAC-LC with no gaps
    # If the packets are evenly spaced: the time of one packet, and the samples in each.
    packet_grid: tuple[float, int] | None = None
    # Set if this mono track is one channel of a stereo pair.
    side: Literal["left", "right"] | None = None
    # Whether the track is spatial audio whose first channels are W, Y, Z and X, as in AmbiX.
    ambisonic: bool = False
    inverted: bool = False  # whether one of its two channels has inverted polarity
    # Other source tracks that are mixed with this one in the output.
    mixed: tuple["Sound", ...] = ()

    @property
    def members(self) -> tuple["Sound", ...]:
        return self, *self.mixed

    @property
    def indexes(self) -> list[int]:
        return [member.index for member in self.members]


class Subtitle(Record):
    # The track's index in the source. Closed captions are embedded in the video track, so they have
    # that track's index and codec.
    index: int
    codec: str = ""
    language: str = "und"
    title: str = ""
    forced: bool = False


class Chapter(Record):
    start: float
    end: float
    title: str


@dataclass(frozen=True, kw_only=True)
class Frames:
    """The video track's timestamps in seconds, from a scan of every packet, not from headers."""

    times: Sequence[float]  # when each visible frame is shown, in ascending order
    keyframes: Sequence[float]  # the times at which decoding can start, in ascending order
    end: float  # when the last frame stops being shown
    gop_bytes: Sequence[int] = ()  # the size of each GOP
    # One byte for each packet, holding `size.bit_length()`: a compact, rough record of the packets'
    # sizes.
    size_digits: bytes = b""
    self_contained: bool = False  # whether all GOPs are closed and no frame is hidden
    reorder: int = 0  # how many frames decoding runs ahead of display
    hidden: int = 0  # how many frames are in the file but never shown, and so not in `times`

    @property
    def count(self) -> int:
        return len(self.times) + self.hidden


@dataclass(frozen=True, kw_only=True)
class SourceFacts:
    container: str
    picture: Picture | None = None
    frames: Frames | None = None
    sounds: tuple[Sound, ...] = ()
    sound_packets: int = 0  # the number of packets in all the audio tracks together
    subtitles: tuple[Subtitle, ...] = ()
    chapters: tuple[Chapter, ...] = ()
    cover: int | None = None  # the index of the track that holds cover art
    # Maps the index of each unused track to the reason that it is left out.
    left_out: Mapping[int, str] = field(default_factory=dict)
    inventory: Inventory | None = None
    damaged: bool = False
    warnings: tuple[str, ...] = ()
    # Whether the audio was checked for a channel with inverted polarity.
    knows_polarity: bool = False
    # Set if this file is an excerpt of a longer source: the time at which that whole source starts,
    # expressed in this file's timestamps.
    whole_zero: float | None = None

    @property
    def zero(self) -> float:
        """The file's timestamp at which the untrimmed video starts.

        The times of trims, clips, captions and chapters are counted from this point.
        """
        if self.whole_zero is not None:
            return self.whole_zero
        first = self.frames.times[0] if self.frames else math.inf
        heard = min((sound.start for sound in self.sounds), default=first)
        return heard if first - heard > IGNORED_LEAD else first

    @property
    def seconds(self) -> float:
        spans = [(sound.start, sound.end) for sound in self.sounds]
        spans += [(self.frames.times[0], self.frames.end)] if self.frames else []
        return max(end for _, end in spans) - min(start for start, _ in spans)

    @property
    def facts(self) -> dict[str, Any]:
        """The summary of the source that users see."""
        picture, sound = self.picture, next(iter(self.sounds), None)
        frame_rate = picture_kbps = None
        if self.frames and (seconds := self.frames.end - self.frames.times[0]) > 0:
            frame_rate = round(len(self.frames.times) / seconds, 2)
            picture_kbps = round(sum(self.frames.gop_bytes) / 125 / seconds) or None
        return {
            "format": self.container,
            "duration_in_ms": round(self.seconds * 1000),
            "video_codec": picture and picture.codec,
            "width": picture and picture.width,
            "height": picture and picture.height,
            "frame_rate": frame_rate,
            "video_bitrate_in_kbps": picture_kbps,
            "audio_codec": sound and sound.codec,
            "audio_bitrate_in_kbps": (sound and round(sound.kbps)) or None,
            "channels": sound and str(sound.channels),
            "audio_sample_rate": sound and sound.sample_rate,
        }
