"""Choose the codec and encoder settings of each rung (a rendition in the bitrate ladder)."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

from reelq.planning import svt_av1, x264
from reelq.planning.levels import LEVELS
from reelq.planning.profile import Profile
from reelq.planning.rung import Encoding, Rung, Size, UntunedRung

# The middle of the 1 to 5 scale of a profile's `quality` option. The encoder settings are tuned for
# this value.
USUAL_QUALITY = 3
_NO_CAP = 100_000  # a bitrate cap, in kb/s, so high that it has no effect in practice


def tuned(
    profile: Profile,
    rate: Fraction,
    rungs: Iterable[UntunedRung | Mapping[str, Any]],
    *,
    is_still: bool = False,
) -> tuple[Rung, ...]:
    """Add encoder settings to each rendition in `rungs`, which must be ordered largest first."""
    ladder = [UntunedRung.model_validate(rung, from_attributes=True) for rung in rungs]
    return tuple(
        Rung(
            width=rung.width,
            height=rung.height,
            copied=rung.copied,
            reorder=rung.reorder,
            encoding=_encoding(profile, rate, rung, top=ladder[0], is_still=is_still),
        )
        for rung in ladder
    )


def for_short_segments(rungs: tuple[Rung, ...]) -> tuple[Rung, ...]:
    """Adjust a ladder's settings for segments that are shorter than usual.

    Shorter segments mean more keyframes, which add bytes. A slightly higher CRF for the largest
    rendition offsets that. The smaller renditions keep their CRF, as a higher one would save few
    bytes there and smear dark footage.
    """
    top, *lower = rungs
    return top.but(encoding=top.encoding.but(crf=round(top.encoding.crf + 0.2, 1))), *lower


def _encoding(
    profile: Profile, rate: Fraction, rung: UntunedRung, top: UntunedRung, *, is_still: bool
) -> Encoding:
    codec = profile.picture_codec
    if rung.copied or codec == "gif":
        return Encoding(codec=codec)
    if profile.recodes_picture:
        return _h264(Profile(), rate, rung, x264.TO_ENCODE_AGAIN, _NO_CAP)
    cap = peak_kbps(profile, rate, rung, top)
    extra_quality, is_thorough = profile.quality - USUAL_QUALITY, profile.effort == "thorough"
    match codec:
        case "h264":
            tuning = x264.thorough(rung, top)
            if not is_thorough:
                tuning = x264.fast(rung, top, float(rate), is_still=is_still)
            crf = profile.crf or tuning.crf - 3 * extra_quality
            return _h264(profile, rate, rung, tuning._replace(crf=crf), cap)
        case "vp9":
            return Encoding(
                codec="vp9",
                preset="good" if is_thorough else "realtime",
                crf=32 - 5 * extra_quality,
                max_kbps=cap,
                # `row-mt` lets a chunk that has several threads use them within one frame.
                parameters=(f"cpu-used={3 if is_thorough else 7}", "row-mt=1"),
            )
        case "av1":
            crf = svt_av1.crf(is_top=rung == top, is_slow=rate < x264.SLOW_RATE)
            return Encoding(
                codec="av1",
                preset="7" if is_thorough else "9",
                crf=crf - 5 * extra_quality,
                max_kbps=cap if profile.max_kbps else None,
                parameters=svt_av1.ALWAYS,
            )


def _h264(
    profile: Profile, rate: Fraction, rung: UntunedRung, tuning: x264.Tuning, cap: int
) -> Encoding:
    # By default the VBV buffer holds two seconds of video at the bitrate cap. If the user set the
    # cap, the buffer holds only one second, which enforces the cap more strictly.
    buffer = profile.buffer_kbits or (cap if profile.max_kbps else 2 * cap)
    b_frames = min(tuning.b_frames, profile.b_frames or tuning.b_frames) if rung.reorder else 0
    parameters = x264.parameters(tuning._replace(b_frames=b_frames), profile.h264_profile or "high")
    if profile.h264_level and keeps_level(profile, rate, rung):
        level = LEVELS[profile.h264_level]
        cap, buffer = min(cap, level.kbps), min(buffer, level.buffer_kbits)
        parameters += (f"level={profile.h264_level:.1f}",)
    return Encoding(
        codec="h264",
        preset=tuning.preset,
        crf=round(tuning.crf, 1),
        max_kbps=cap,
        buffer_kbits=buffer,
        parameters=parameters,
    )


def keeps_level(profile: Profile, rate: Fraction, size: Size) -> bool:
    """Whether this size and frame rate fit the profile's H.264 level, if it sets one.

    A stream must not claim a level that it exceeds, or a decoder would fail on it.
    """
    level = LEVELS.get(profile.h264_level or 0)
    return not level or level.holds(size.width, size.height, float(rate))


def peak_kbps(profile: Profile, rate: Fraction, rung: Size, top: Size) -> int:
    """The bitrate cap of the rendition of size `rung`, where `top` is the largest rendition.

    The cap shrinks more slowly than the pixel count, as small pictures need more bits a pixel.
    """
    if profile.max_kbps:
        return max(20, int(profile.max_kbps * (rung.pixels / top.pixels) ** 0.8))
    # The default cap is 6.2 Mb/s for 1080p at 30 fps. Above 30 fps it grows more slowly than the
    # frame rate, because successive frames then differ less and need fewer bits.
    pace = max(float(rate), 24) / 30
    usual = 6200 * (rung.pixels / (1920 * 1080)) ** 0.83 * min(pace, pace**0.6)
    return max(200, int(usual * 1.4 ** (profile.quality - USUAL_QUALITY)))
