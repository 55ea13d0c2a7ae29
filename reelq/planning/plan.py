"""A plan fixes everything about one profile of one video before any of it is encoded."""

import math
from fractions import Fraction

from reelq.base.record import Record
from reelq.planning.chunks import Chunk
from reelq.planning.inventory import Inventory
from reelq.planning.ladder import scaled
from reelq.planning.profile import Profile
from reelq.planning.rung import Rung, Size
from reelq.planning.source import Chapter, Picture, Sound, Subtitle

# In every track's segments, the video starts at this timestamp. The time before it holds reordered
# frames and the audio encoder's priming, so no track needs an edit list.
LEAD_SECONDS = 4
# The last frame is held only for audio that outlasts the video by more seconds than this.
IGNORED_TAIL = 0.5
# A source frame halfway between two output frames could be rounded either way, and two chunks might
# disagree. So every frame is first moved later by this share of a frame.
ROUNDING_BIAS = 0.1
THUMBNAIL_SIDE = 160


class SoundPlan(Record):
    """One part of one sound track. `sound_grid.py` says where its segments lie."""

    name: str
    source: Sound
    copied: bool
    channels: int
    sample_rate: int
    first_segment: int = 0
    end_segment: int | None = None  # None in the last part

    def part(self, first: int, end: int | None) -> "SoundPlan":
        """A range of this part's segments, counted from the part's first segment."""
        stop = self.end_segment if end is None else self.first_segment + end
        return self.but(first_segment=self.first_segment + first, end_segment=stop)


class Plan(Record):
    """All of a plan but its chunks, whose number grows with the video's length."""

    id: str
    profile: Profile
    input: str  # the storage key of the file that steps read
    container: str
    origin: float  # the timestamp in the source file that becomes 0
    start: float = 0  # `origin`, counted from the uncut video's start
    seconds: float
    picture: Picture | None = None
    rate: Fraction = Fraction(25)
    rungs: tuple[Rung, ...] = ()
    frames: int = 0
    chunks_ahead: int = 1  # the chunks that are encoded before any viewer comes, if on demand
    stored_inits: str | None = None  # the prefix in storage of the init segments of `Chunk.stored`
    sound_parts: tuple[SoundPlan, ...] = ()
    subtitles: tuple[Subtitle, ...] = ()
    chapters: tuple[Chapter, ...] = ()  # on the output's clock
    pulldown: bool = False  # whether the source's frames last for two and three fields in turn
    still: bool = False  # whether most frames repeat the one before
    converts_large_bt601: bool = False  # whether HD in BT.601 is converted to BT.709
    knows_polarity: bool = False  # whether the audio was checked for an inverted channel
    inventory: Inventory | None = None
    unwanted: dict[int, str] = {}  # why the profile leaves out each of these tracks
    # For an AV1 ladder: the indexes of its host's audio tracks, which also decide its length.
    hosts_sounds: tuple[int, ...] = ()
    cover: int | None = None  # the index of the track that holds cover art
    warnings: tuple[str, ...] = ()  # for the user, about where the plan departs from the source

    @property
    def sounds(self) -> list[SoundPlan]:
        """The first part of each audio track. These come first in `sound_parts`."""
        return [part for part in self.sound_parts if not part.first_segment]

    @property
    def used(self) -> list[int]:
        """The indexes of the source's tracks that are seen or heard."""
        heard = [index for sound in self.sounds for index in sound.source.indexes]
        return [self.picture.index, *heard] if self.picture else heard

    @property
    def timescale(self) -> int:
        """Ticks a second, chosen so that a frame lasts a whole number of ticks."""
        return self.rate.numerator * math.ceil(12000 / self.rate.numerator)

    @property
    def frame_ticks(self) -> int:
        return int(self.timescale / self.rate)

    @property
    def keyframe_stride(self) -> int | None:
        """The frames from each keyframe to the next, if the profile fixes that."""
        times = filter(None, (self.profile.keyframe_seconds, self.profile.segment_seconds))
        strides = (max(1, round(seconds * self.rate)) for seconds in times)
        return min(filter(None, (*strides, self.profile.keyframe_frames)), default=None)

    @property
    def thumbnail(self) -> Size:
        top = self.rungs[0]
        return scaled((top.width, top.height), THUMBNAIL_SIDE / max(top.width, top.height))

    @property
    def thumbnail_stride(self) -> int:
        """Frames between thumbnails: 2 s, adjusted to give between about 8 and 1000 of them."""
        return max(1, min(self.frames // 8, round(2 * self.rate)), self.frames // 1000)

    def thumbnail_frames(self, chunk: Chunk) -> list[int]:
        """The frames that a chunk saves as images: its first, for checks, and the storyboard's."""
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
