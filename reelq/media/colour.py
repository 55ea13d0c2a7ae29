"""Turn any colours into those that every player shows alike, and say which they are."""

from reelq.planning.plan import Plan
from reelq.planning.source import Picture

# swscale's names for the matrices that ffprobe reports
_MATRICES = {
    "bt709": "bt709",
    "smpte170m": "bt601",
    "bt470bg": "bt601",
    "bt2020nc": "bt2020",
    "bt2020c": "bt2020",
    "smpte240m": "smpte240m",
    "fcc": "fcc",
}
_TAGS = {"bt601": "smpte170m", "bt709": "bt709", "bt2020": "bt2020nc"}
_WIDE_PRIMARIES = ("bt2020", "smpte431", "smpte432")
# Diffuse white is 203 nits (BT.2408) and becomes 1; highlights up to 1000 nits roll off above
# the knee. A fixed peak keeps every chunk on the same curve.
_TONE_MAP = "tonemap=mobius:param=0.4:peak=4.93:desat=0"


def _input_matrix(picture: Picture) -> str:
    """Untagged pictures follow the convention of their size."""
    usual = "bt709" if min(picture.width, picture.height) > 576 else "bt601"
    return _MATRICES.get(picture.matrix, "bt2020" if picture.hdr else usual)


def _needs_new_colours(picture: Picture) -> bool:
    return picture.hdr or picture.primaries in _WIDE_PRIMARIES


def output_matrix(plan: Plan) -> str:
    """Small BT.601 pictures stay so, tagged: converting would only cost time and precision."""
    assert plan.picture
    top = plan.rungs[0]
    keeps = (
        _input_matrix(plan.picture) == "bt601"
        and _is_yuv(plan.picture)
        and not _needs_new_colours(plan.picture)
        and (top.copied or min(top.width, top.height) <= 576)
    )
    return "bt601" if keeps else "bt709"


def _matrix_tag(plan: Plan) -> str:
    """An HD source that states no matrix gives outputs that state none.

    Browsers and ffmpeg guess differently for it, and each should show the outputs as it shows the
    source. The BT.709 primaries lead browsers to the same guess on the small rungs.
    """
    picture, matrix = plan.picture, output_matrix(plan)
    assert picture
    unstated = not picture.matrix and _is_yuv(picture) and not _needs_new_colours(picture)
    return "unknown" if unstated and _input_matrix(picture) == "bt709" else _TAGS[matrix]


def _is_yuv(picture: Picture) -> bool:
    return picture.pixel_format.startswith(("yuv", "nv", "p0", "uyvy", "yuyv"))


def options(plan: Plan) -> list[str]:
    matrix = _matrix_tag(plan)
    return f"-color_range tv -colorspace {matrix} -color_primaries bt709 -color_trc bt709".split()


def tags(plan: Plan) -> str:
    matrix = _matrix_tag(plan)
    return f"setparams=prog:range=tv:colorspace={matrix}:color_primaries=bt709:color_trc=bt709"


def conversion(plan: Plan, picture: Picture, fit: str) -> list[str]:
    """`fit` is a scale filter. It converts where it can, and precedes the costly filters."""
    source, target = _input_matrix(picture), output_matrix(plan)
    is_yuv = _is_yuv(picture)
    levels = "pc" if picture.full_range else "tv"
    if picture.alpha:
        filters = [f"{fit}:in_color_matrix={source}", "format=gbrap", "premultiply=inplace=1"]
        filters += [f"scale=out_color_matrix={target}:out_range=tv"]
    elif is_yuv and _needs_new_colours(picture):
        matrix = _TAGS.get(source, "bt709")
        transfer = picture.transfer if picture.hdr else "bt709"
        filters = [
            fit,
            f"zscale=min={matrix}:rin={levels}:tin={transfer}:pin={picture.primaries or 'bt2020'}"
            ":t=linear:npl=203:p=bt709:m=gbr:r=pc",
            "format=gbrpf32le",
            *[_TONE_MAP] * picture.hdr,
            "zscale=t=bt709:m=bt709:r=tv:d=ordered",
            "sidedata=delete",  # encoders would pass the HDR metadata on
        ]
    elif is_yuv and (source, levels) == (target, "tv"):
        filters = [fit]
    else:
        given = f":in_color_matrix={source}:in_range={levels}" * is_yuv
        filters = [f"{fit}{given}:out_color_matrix={target}:out_range=tv"]
    return [*filters, "format=yuv420p"]
