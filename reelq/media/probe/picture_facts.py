"""Describe a source's video as it should be displayed: its size, rotation, crop and colours."""

import re

from reelq.media.probe.headers import Json
from reelq.planning.source import Crop, Margins, Picture, Projection

_ALPHA = re.compile(r"^(yuva|gbrap|ya\d|rgba|bgra|argb|abgr|pal8)")


def describe(stream: Json, margins: Margins | None, container: str) -> Picture:
    sides = {key: value for side in stream.get("side_data_list", []) for key, value in side.items()}
    size = stream["width"], stream["height"]
    across, _, down = stream.get("sample_aspect_ratio", "1:1").partition(":")
    aspect = int(across) / int(down) if int(across) and int(down) else 1
    if margins and "crop_top" not in sides:
        aspect = _aspect_after_crop(aspect, size, margins, container)
    # The display matrix maps (x, y) to (ax + cy, bx + dy).
    a, b, _, c, d, *_ = map(int, re.findall(r" (-?\d+)", sides.get("displaymatrix", " 1 0 0 0 1")))
    if round(float(sides.get("rotation", 0))) % 180 == 90:
        size, aspect = size[::-1], 1 / aspect
        margins = margins and margins.transposed().flipped(across=c < 0, down=b < 0)
    elif margins:
        margins = margins.flipped(across=a < 0, down=d < 0)
    width, height = margins.left_of(*size) if margins else size

    def tag(name: str) -> str:
        return "" if stream.get(name) in (None, "unknown", "reserved") else str(stream[name])

    # WebM stores an alpha channel separately, so the pixel format does not show it; a tag does.
    flagged_alpha = {k.lower(): v for k, v in stream.get("tags", {}).items()}.get("alpha_mode")
    return Picture(
        index=stream["index"],
        codec=stream["codec_name"],
        width=width,
        height=height,
        pixel_aspect=aspect,
        crop=margins and Crop(x=margins.left, y=margins.top, out_of=size),
        turned=bool(a <= 0 or d <= 0 or b or c),
        pixel_format=stream["pix_fmt"],
        full_range=tag("color_range") == "pc",
        matrix=tag("color_space"),
        primaries=tag("color_primaries"),
        transfer=tag("color_transfer"),
        needs_dolby_vision=sides.get("dv_profile") == 5
        or (sides.get("dv_profile", 0) > 9 and sides.get("dv_bl_signal_compatibility_id") == 0),
        interlaced=tag("field_order") in ("tt", "bb", "tb", "bt")
        or stream["codec_name"] == "dvvideo",
        reorders=bool(stream.get("has_b_frames")),
        alpha=bool(_ALPHA.match(stream["pix_fmt"])) or flagged_alpha == "1",
        projection=_projection(stream),
    )


def _aspect_after_crop(
    aspect: float, size: tuple[int, int], margins: Margins, container: str
) -> float:
    """Correct the pixel aspect ratio that an older ffprobe reports for a cropped video.

    An older ffprobe ignores the crop that the container states, so it derives the ratio from the
    display size and the uncropped frame. For Matroska it always does so. For MP4 it does so only if
    the file states the ratio in no other way, so the reported ratio may already be right. An MP4's
    ratio is therefore corrected only if the correction gives square pixels.
    """
    width, height = margins.left_of(*size)
    corrected = aspect * size[0] / size[1] * height / width
    if aspect == 1 or abs(corrected - 1) < 0.005:
        return 1
    return corrected if container == "matroska" else aspect


def _projection(stream: Json) -> Projection | None:
    sides = {side.get("side_data_type"): side for side in stream.get("side_data_list", [])}
    mapping = sides.get("Spherical Mapping", {})
    if mapping.get("projection") not in ("equirectangular", "tiled equirectangular", "cubemap"):
        return None
    # If a 360° picture covers less than the whole sphere, `bound_*` is how many pixels it lacks on
    # each side.
    left, top, right, bottom = (mapping.get(f"bound_{side}", 0) for side in Margins._fields)
    across, down = stream["width"] + left + right, stream["height"] + top + bottom
    return Projection(
        is_cubemap=mapping["projection"] == "cubemap",
        pose=(mapping.get("yaw", 0), mapping.get("pitch", 0), mapping.get("roll", 0)),
        bounds=(left / across, top / down, right / across, bottom / down),
        stereo=sides.get("Stereo 3D", {}).get("type", ""),
    )
