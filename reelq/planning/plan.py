"""A plan records every decision about one output, such as its sizes and chunks, before encoding."""

import math
from fractions import Fraction

from reelq.base.record import Record
from reelq.planning.chunks import Chunk
from reelq.planning.inventory import Inventory
from reelq.planning.ladder import scaled
from reelq.planning.profile import Profile
from reelq.planning.rung import Rung, Size
from reelq.planning.source import Chapter, Picture, Sound, Subtitle

# The timestamp, in seconds, at which playback starts within the segments of every track. Starting
# above 0 leaves room for the earlier timestamps of reordered frames and of the audio encoder's
# priming samples, so no track needs an MP4 edit list.
LEAD_SECONDS = 4
# If the audio outlasts the video by more seconds than this, the last frame is repeated until the
# audio ends.
IGNORED_TAIL = 0.5
# The fraction of a frame that is added to each source frame's time before it is rounded to an
# output frame. Without it, a source frame halfway between two output frames could be rounded either
# way, and two separately encoded chunks might disagree.
ROUNDING_BIAS = 0.1
THUMBNAIL_SIDE = 160


class SoundPlan(Record):
    """How to encode a run of consecutive segments of one audio track, called a part of the track.

    `sound_grid.py` works out the times of those segments.
    """

    name: str
    source: Sound
    copied: bool
    channels: int
    sample_rate: int
    first_segment: int = 0
    end_segment: int | None = None  # the segment after this part's last, or None at the track's end

    def part(self, first: int, end: int | None) -> "SoundPlan":
        """A copy that covers only segments `first` up to `end`, counted from `first_segment`."""
        stop = self.end_segment if end is None else self.first_segment + end
        return self.but(first_segment=self.first_segment + first, end_segment=stop)


class Plan(Record):
    """Every decision about one output that is made before encoding, except its list of chunks.

    That list grows with the video's length, so only the subclass `WholePlan` has it.
    """

    id: str
    profile: Profile
    input: str  # the storage key of the file to encode from
    container: str
    origin: float  # the timestamp in the source file at which this output starts
    start: float = 0  # where this output starts, in seconds from the start of the untrimmed video
    seconds: float
    picture: Picture | None = None
    rate: Fraction = Fraction(25)
    rungs: tuple[Rung, ...] = ()
    frames: int = 0
    # For an on-demand output: how many chunks are encoded in advance, before anyone watches.
    chunks_ahead: int = 1
    # If segments of an earlier encode are reused: the storage key prefix of that encode's init
    # segments.
    stored_inits: str | None = None
    sound_parts: tuple[SoundPlan, ...] = ()
    subtitles: tuple[Subtitle, ...] = ()
    chapters: tuple[Chapter, ...] = ()  # with times in seconds from the output's start
    pulldown: bool = False  # whether the source is film with 3:2 pulldown
    still: bool = False  # whether most frames repeat the one before
    converts_large_bt601: bool = False  # whether HD in BT.601 is converted to BT.709
    # Whether the audio was checked for a channel with inverted polarity.
    knows_polarity: bool = False
    inventory: Inventory | None = None
    # Maps the index of each source track that is left out on purpose to the reason.
    unwanted: dict[int, str] = {}
    # Set only for an AV1 output that accompanies an H.264 output: the indexes of the source's audio
    # tracks that the H.264 output uses. The AV1 output has no audio of its own and is played with
    # those tracks, so they also affect its length.
    hosts_sounds: tuple[int, ...] = ()
    cover: int | None = None  # the index of the track that holds cover art
    # Messages that tell the user how the output differs from the source.
    warnings: tuple[str, ...] = ()

    @property
    def sounds(self) -> list[SoundPlan]:
        """A list of the first part of each audio track, which stands for the whole track.

        A long track is encoded in several parts, each a time range. `sound_parts` begins with the
        same entries in the same order, and then lists the later parts.
        """
        return [part for part in self.sound_parts if not part.first_segment]

    @property
    def used(self) -> list[int]:
        """The indexes of the source's video and audio tracks that go into the output."""
        heard = [index for sound in self.sounds for index in sound.source.indexes]
        return [self.picture.index, *heard] if self.picture else heard

    @property
    def timescale(self) -> int:
        """The MP4 timescale, in ticks a second, at which a frame lasts a whole number of ticks."""
        return self.rate.numerator * math.ceil(12000 / self.rate.numerator)

    @property
    def frame_ticks(self) -> int:
        return int(self.timescale / self.rate)

    @property
    def keyframe_stride(self) -> int | None:
        """The keyframe interval in frames, or None if the profile does not set one."""
        times = filter(None, (self.profile.keyframe_seconds, self.profile.segment_seconds))
        strides = (max(1, round(seconds * self.rate)) for seconds in times)
        return min(filter(None, (*strides, self.profile.keyframe_frames)), default=None)

    @property
    def thumbnail(self) -> Size:
        top = self.rungs[0]
        return scaled((top.width, top.height), THUMBNAIL_SIDE / max(top.width, top.height))

    @property
    def thumbnail_stride(self) -> int:
        """The interval between seek-bar thumbnails, in frames.

        The interval is usually 2 seconds of video, but is adjusted so that a video has between
        about 8 and 1000 thumbnails.
        """
        return max(1, min(self.frames // 8, round(2 * self.rate)), self.frames // 1000)

    def thumbnail_frames(self, chunk: Chunk) -> list[int]:
        """The numbers of the frames that are also saved as small images while a chunk is encoded.

        They are the chunk's first frame, which is used to check the output, and the frames for the
        storyboard (the previews on a player's seek bar).
        """
        stride = self.thumbnail_stride
        return [chunk.start, *range(chunk.start // stride * stride + stride, chunk.end, stride)]

    def time_of(self, frame: float) -> float:
        return float(frame / self.rate)

    @property
    def file_name(self) -> str:
        return self.profile.file_name(has_picture=bool(self.rungs))


class WholePlan(Plan):
    chunks: tuple[Chunk, ...] = ()

    @property
    def longest_segment(self) -> float:
        """The duration of the longest video segment, in seconds."""
        frames = (end - start for chunk in self.chunks for start, end in chunk.segments)
        return self.time_of(max(frames, default=0))
