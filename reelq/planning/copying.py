"""Decide whether the source's video or audio can be copied into the output without encoding."""

import itertools
from collections.abc import Sequence

from reelq.planning.plan import LEAD_SECONDS, Plan
from reelq.planning.profile import Profile
from reelq.planning.rung import Size
from reelq.planning.source import IGNORED_LEAD, Frames, Picture, Sound

# A source's video is copied without encoding only if it averages at most this many bits for each
# pixel of each frame, which is 10.6 Mb/s at 1080p30.
LEAN_BITS_PER_PIXEL = 0.17
LONGEST_GOP = 10.5  # the most seconds between keyframes in a source whose video is copied
_NEED_AN_ENCODE = {
    *("effort", "quality", "max_kbps", "buffer_kbits", "watermark", "clip_start", "clip_seconds"),
    *("crf", "segment_seconds"),
    *("fit", "keyframe_frames", "keyframe_seconds", "h264_profile", "h264_level", "b_frames"),
}


def suits_picture(
    plan: Plan, top: Size, frames: Frames, keyframes: Sequence[int], total: int
) -> bool:
    assert plan.picture
    return (
        _takes_copy(plan.profile)
        and _is_web_ready(plan.picture, top)
        and _has_regular_frames(frames, keyframes, float(plan.rate), total)
        and sum(frames.gop_bytes) * 8 <= LEAN_BITS_PER_PIXEL * top.pixels * total
    )


def _takes_copy(profile: Profile) -> bool:
    """Whether the profile allows copying the source's video without encoding it.

    The profile must ask for H.264, and leave every option in `_NEED_AN_ENCODE` at its default.
    """
    asked = profile.model_dump(include=_NEED_AN_ENCODE, exclude_defaults=True)
    return profile.picture_codec == "h264" and not (asked or profile.recodes_picture)


def _is_web_ready(picture: Picture, top: Size) -> bool:
    """Whether every browser shows the source's video correctly as it is, and its size equals `top`.

    `top` is the size of the output's largest rendition.
    """
    return (
        (picture.codec, picture.pixel_format) == ("h264", "yuv420p")
        and (picture.width, picture.height, picture.pixel_aspect) == (top.width, top.height, 1)
        and not (picture.turned or picture.interlaced or picture.hdr or picture.full_range)
        and not picture.crop
        and picture.matrix in ("", "bt709", "smpte170m", "bt470bg")
        and picture.primaries in ("", "bt709", "smpte170m", "bt470bg")
    )


def _has_regular_frames(frames: Frames, keyframes: Sequence[int], rate: float, total: int) -> bool:
    """Whether the source's frame timing is regular enough for its video to be copied.

    Each output frame must match exactly one source frame, and the keyframes must be neither too far
    apart nor too close together to cut segments at.
    """
    gops = (b - a for a, b in itertools.pairwise(itertools.chain(keyframes, [total])))
    return (
        frames.self_contained
        and frames.reorder <= min(LEAD_SECONDS, rate / 5)
        and len(frames.times) == total
        and keyframes[0] == 0
        and max(gops) <= LONGEST_GOP * rate
        and len(keyframes) <= 1 + 2 * total / rate
        and all(abs((t - frames.times[0]) * rate - n) < 0.3 for n, t in enumerate(frames.times))
    )


def suits_sound(plan: Plan, sound: Sound) -> bool:
    """Whether the audio can be copied: plain AAC that starts and ends with the video."""
    profile = plan.profile
    return (
        profile.sound_codec == "aac"
        and sound.gapless_from is not None
        and not (sound.mixed or sound.inverted)
        and sound.channels <= 2
        and sound.sample_rate in (44100, 48000)
        and profile.channels in (None, sound.channels)
        and profile.sample_rate in (None, sound.sample_rate)
        and sound.kbps <= 2.1 * profile.audio_kbps
        and (profile.audio_kbps, profile.loudness)
        == (Profile.model_fields["audio_kbps"].default, None)
        and not profile.is_clip
        and -2 * IGNORED_LEAD < sound.gapless_from - plan.origin < IGNORED_LEAD
        and abs(sound.end - plan.origin - plan.seconds) < IGNORED_LEAD
    )
