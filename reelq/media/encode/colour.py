"""Convert a source's colours so that every player shows them alike, and tag the output to match."""

from collections.abc import Mapping

from reelq.media.encode import hdr
from reelq.media.ffmpeg import Options
from reelq.media.graph import Filter, step
from reelq.planning.plan import Plan
from reelq.planning.source import Picture

# Maps ffprobe's name for a YUV colour matrix to the name that ffmpeg's `scale` filter uses.
_MATRICES = {
    "bt709": "bt709",
    "smpte170m": "bt601",
    "bt470bg": "bt601",
    "bt2020nc": "bt2020",
    "bt2020c": "bt2020",
    "smpte240m": "smpte240m",
    "fcc": "fcc",
}
# Maps each colour matrix that an output can have, as ffmpeg's `scale` filter names it, to the value
# for the `-colorspace` option that tags the output with it.
_TAGS = {"bt601": "smpte170m", "bt709": "bt709"}
_WIDE_PRIMARIES = ("bt2020", "smpte431", "smpte432")


def input_matrix(picture: Picture) -> str:
    """The source's YUV colour matrix, as ffmpeg's `scale` filter names it.

    If the file states none, assume BT.2020 for HDR, BT.709 for HD, and BT.601 for anything smaller.
    """
    usual = "bt709" if min(picture.width, picture.height) > 576 else "bt601"
    return _MATRICES.get(picture.matrix, "bt2020" if picture.hdr else usual)


def needs_new_colours(picture: Picture) -> bool:
    return (picture.hdr or picture.primaries in _WIDE_PRIMARIES) and not picture.alpha


def output_matrix(plan: Plan) -> str:
    """The YUV colour matrix of the encoded video: "bt709", or "bt601" if the source has that.

    A BT.601 source normally keeps its matrix, as converting would cost time and precision.
    """
    assert plan.picture
    top = plan.rungs[0]
    keeps = (
        input_matrix(plan.picture) == "bt601"
        and _is_yuv(plan.picture)
        and not needs_new_colours(plan.picture)
        and (top.copied or min(top.width, top.height) <= 576 or not plan.converts_large_bt601)
    )
    return "bt601" if keeps else "bt709"


def _matrix_tag(plan: Plan) -> str:
    """The value of the output's `colorspace` tag. It is "unknown" for an untagged HD source.

    Browsers and ffmpeg guess different matrices for untagged video. If the output is untagged too,
    each player shows it in the same colours as the source. The output's primaries are still tagged
    as BT.709, which makes browsers guess the BT.709 matrix even for renditions smaller than HD.
    """
    picture, matrix = plan.picture, output_matrix(plan)
    assert picture
    unstated = not picture.matrix and _is_yuv(picture) and not needs_new_colours(picture)
    return "unknown" if unstated and input_matrix(picture) == "bt709" else _TAGS[matrix]


def _is_yuv(picture: Picture) -> bool:
    return picture.pixel_format.startswith(("yuv", "nv", "p0", "uyvy", "yuyv"))


def options(plan: Plan) -> Options:
    """The output options that write the colour tags into the stream."""
    return {
        "color_range": "tv",
        "colorspace": _matrix_tag(plan),
        "color_primaries": "bt709",
        "color_trc": "bt709",
    }


def tags(plan: Plan) -> Filter:
    """A filter that tags the frames with the same colour properties as the encoded stream.

    If the frames' tags differed from the stream's, newer ffmpeg would convert the colours.
    """
    return step(
        "setparams",
        field_mode="prog",
        range="tv",
        colorspace=_matrix_tag(plan),
        color_primaries="bt709",
        color_trc="bt709",
    )


def conversion(plan: Plan, picture: Picture, fit: Mapping[str, str]) -> list[Filter]:
    """Filters that scale frames and convert them to 8-bit 4:2:0 in the output's colours.

    HDR and wide-gamut frames instead become 10-bit 4:2:0 in their own colours, to be tone mapped
    later. `fit` holds the size options for the `scale` filter, which also converts the colours
    where it can. Scaling comes first, so that costly filters get fewer pixels.
    """
    source, target = input_matrix(picture), output_matrix(plan)
    levels = "pc" if picture.full_range else "tv"
    to_output = {"out_color_matrix": target, "out_range": "tv"}
    if needs_new_colours(picture):
        # The colours stay as they are here. The `hdr` module converts them afterwards.
        kept = {"out_color_matrix": source, "out_range": "tv"}
        # Limited-range YUV gets no colour options, so that `scale` can pass a frame of the right
        # size and format through without copying it.
        if _is_yuv(picture):
            given = {"in_color_matrix": source, "in_range": levels}
            kept = given | kept if picture.full_range else {}
        return [step("scale", **fit, **kept), step("format", pix_fmts=hdr.FORMAT)]
    if picture.alpha:
        filters = [
            step("scale", **fit, in_color_matrix=source),
            # Multiplying red, green and blue by the alpha lays the picture over black.
            step("format", pix_fmts="gbrap"),
            step("premultiply", inplace=1),
            step("scale", **to_output),
        ]
    elif not _is_yuv(picture):
        filters = [step("scale", **fit, **to_output)]
    elif (source, levels) == (target, "tv"):
        filters = [step("scale", **fit)]
    else:
        filters = [step("scale", **fit, in_color_matrix=source, in_range=levels, **to_output)]
    return [*filters, step("format", pix_fmts="yuv420p")]
