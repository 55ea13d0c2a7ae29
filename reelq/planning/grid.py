"""Choose the output's constant frame rate, and the source timestamps at which its frames fall."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from reelq.base.errors import BadInput
from reelq.planning import timing
from reelq.planning.allowance import allowance, too_sparse
from reelq.planning.plan import IGNORED_TAIL
from reelq.planning.profile import Profile
from reelq.planning.source import IGNORED_LEAD, Frames, Sound, SourceFacts

# If a source would need more output frames than `allowance` permits, and its last frame's stated
# duration is over `LONGEST_LAST_FRAME` seconds, that duration is assumed to be wrong. It is
# replaced with `SHORTENED_LAST_FRAME` seconds.
LONGEST_LAST_FRAME = 600
SHORTENED_LAST_FRAME = 1
SLOWEST_MOTION = 5  # Below this many frames a second, video looks like a series of stills.


@dataclass(frozen=True)
class Grid:
    rate: Fraction
    origin: float  # the source timestamp, in seconds, at which output frame 0 lies
    frames: int
    warnings: tuple[str, ...] = ()

    @property
    def end(self) -> float:
        return self.origin + float(self.frames / self.rate)


def choose(source: SourceFacts, sounds: Sequence[Sound], profile: Profile) -> Grid:
    """Choose the output's frame rate, its number of frames, and the source time of its first frame.

    The rate is the profile's, or else the source's. Pauses in the source are filled with repeated
    frames, so the rate is lowered if that would take more frames than `allowance` permits.
    """
    frames, allowed = source.frames, allowance(source)
    assert frames
    wanted = timing.stated_rate(profile.fps) if profile.fps else timing.natural_rate(frames)
    rate = timing.capped_rate(wanted, profile.max_fps)
    grid = _lay_out(frames, source.zero, sounds, profile, rate)
    if _seconds_to_fill(frames, grid) * rate <= allowed:
        return grid

    warnings = []
    last_frame_seconds = frames.end - frames.times[-1]
    if len(frames.times) > 1 and last_frame_seconds > LONGEST_LAST_FRAME:
        frames = replace(frames, end=frames.times[-1] + SHORTENED_LAST_FRAME)
        claimed, grid = grid, _lay_out(frames, source.zero, sounds, profile, rate)
        if grid.frames < claimed.frames:
            minutes = last_frame_seconds / 60
            warnings.append(f"The last frame claims to last {minutes:.0f} minutes, and was cut.")

    seconds = _seconds_to_fill(frames, grid)
    if seconds > allowed:  # even one frame a second would be too many
        raise too_sparse(source, seconds)
    lower = timing.capped_rate(rate, allowed // seconds)
    kept = _frames_shown(frames, lower) / _frames_shown(frames, rate)
    if lower < SLOWEST_MOTION and kept < 0.5:
        raise too_sparse(source, seconds)
    if kept < 1:
        warnings.append(
            f"The video is nearly all pauses, so it was converted at {float(lower):.3g} frames "
            f"a second in place of {float(rate):.3g}."
        )
    return replace(_lay_out(frames, source.zero, sounds, profile, lower), warnings=tuple(warnings))


def clip_past_end() -> BadInput:
    return BadInput("clip_past_end", "The trim or clip starts after the end of the source.")


def _lay_out(
    frames: Frames, zero: float, sounds: Sequence[Sound], profile: Profile, rate: Fraction
) -> Grid:
    """Work out where output frames at this rate start in the source, and how many there are.

    The frames cover the profile's clip range, or else the whole source. The first output frame is a
    whole number of frames away from the first source frame, so that the two sets of frames line up.
    """
    first = frames.times[0]

    def next_tick(seconds: float) -> int:
        # `seconds` may be a frame's start time that was rounded up to the millisecond. Subtract a
        # millisecond, so that it still selects that frame and not the next.
        return math.ceil((zero + seconds - first - 0.001) * rate)

    sound_lead = first - min((sound.start for sound in sounds), default=first)
    held = round(sound_lead * rate) if sound_lead > IGNORED_LEAD else 0
    skipped = next_tick(profile.clip_start) if profile.is_clip else -held
    origin = first + float(skipped / rate)
    end = max([frames.end, *(s.end for s in sounds if s.end > frames.end + IGNORED_TAIL)])
    # The last source frame gets an output frame, however short its own duration is.
    total = max(round((end - origin) * rate), round((frames.times[-1] - origin) * rate - 0.1) + 1)
    if total <= 0:
        raise clip_past_end()
    if profile.clip_seconds is not None:
        total = min(total, max(1, next_tick(profile.clip_start + profile.clip_seconds) - skipped))
    return Grid(rate, origin, total)


def _seconds_to_fill(frames: Frames, grid: Grid) -> float:
    """The seconds of video for which ffmpeg must produce frames, including repeated ones.

    They are counted from the source's first keyframe, even if the output starts later: ffmpeg also
    repeats frames through the pauses that it decodes on its way to the output's start.
    """
    return grid.end - min(grid.origin, frames.keyframes[0])


def _frames_shown(frames: Frames, rate: Fraction) -> int:
    """How many of the source's frames appear in an output with this frame rate.

    When several source frames fall on the same output frame, only one of them is shown.
    """
    per_second, first = float(rate), frames.times[0]
    ticks = (round((time - first) * per_second) for time in frames.times)
    return sum(1 for _ in itertools.groupby(ticks))
