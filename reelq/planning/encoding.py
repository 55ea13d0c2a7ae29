"""Choose each rung's codec and encoder settings."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

from reelq.planning import x264
from reelq.planning.profile import Profile
from reelq.planning.rung import Encoding, Rung, Size, UntunedRung

_USUAL_QUALITY = 3  # the middle of a profile's scale, which the settings are tuned for


def tuned(
    profile: Profile, rate: Fraction, rungs: Iterable[UntunedRung | Mapping[str, Any]]
) -> tuple[Rung, ...]:
    """Give each rung of a ladder, largest first, its encoder settings."""
    ladder = [UntunedRung.model_validate(rung, from_attributes=True) for rung in rungs]
    return tuple(
        Rung(
            width=rung.width,
            height=rung.height,
            copied=rung.copied,
            reorder=rung.reorder,
            encoding=_encoding(profile, rate, rung, top=ladder[0]),
        )
        for rung in ladder
    )


def for_short_segments(rung: Rung) -> Rung:
    """More keyframes add both bytes and quality. This gives some of each back."""
    if rung.encoding.crf is None:
        return rung
    return rung.but(encoding=rung.encoding.but(crf=round(rung.encoding.crf + 0.2, 1)))


def _encoding(profile: Profile, rate: Fraction, rung: UntunedRung, top: UntunedRung) -> Encoding:
    codec = profile.picture_codec
    if rung.copied or codec == "gif":
        return Encoding(codec=codec)
    cap = _peak_kbps(profile, rate, rung, top)
    extra_quality, is_thorough = profile.quality - _USUAL_QUALITY, profile.effort == "thorough"
    match codec:
        case "h264":
            tuning = x264.tuning(rung, top, is_thorough=is_thorough)
            return Encoding(
                codec="h264",
                preset=tuning.preset,
                crf=round(tuning.crf - 3 * extra_quality, 1),
                max_kbps=cap,
                # A cap that the user asked for is held more tightly than our own.
                buffer_kbits=cap if profile.max_kbps else 2 * cap,
                parameters=x264.parameters(tuning, may_reorder=rung.reorder > 0),
            )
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
            return Encoding(
                codec="av1",
                preset="7" if is_thorough else "10",
                crf=32 - 5 * extra_quality,
                max_kbps=cap if profile.max_kbps else None,
            )


def _peak_kbps(profile: Profile, rate: Fraction, rung: Size, top: Size) -> int:
    """The bitrate cap. The exponents are below 1 as small pictures need more bits a pixel."""
    if profile.max_kbps:
        return max(20, int(profile.max_kbps * (rung.pixels / top.pixels) ** 0.8))
    # The base is 6.2 Mb/s for 1080p at 30 fps. Frames beyond 30 a second differ less from each
    # other, so they add less.
    pace = max(float(rate), 24) / 30
    usual = 6200 * (rung.pixels / (1920 * 1080)) ** 0.83 * min(pace, pace**0.6)
    return max(200, int(usual * 1.4 ** (profile.quality - _USUAL_QUALITY)))
