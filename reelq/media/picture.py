"""The filters that turn any source picture into a chunk's frames at the top rung's size."""

from pathlib import Path

from reelq.core.chunks import Chunk
from reelq.core.plan import ROUNDING_BIAS, Plan
from reelq.core.source import Picture
from reelq.media import ffmpeg, watermark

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
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # the built-in ones drop alpha
_CORNERS = {
    "top-left": "{m}:{m}",
    "top-right": "W-w-{m}:{m}",
    "bottom-left": "{m}:H-h-{m}",
    "bottom-right": "W-w-{m}:H-h-{m}",
    "center": "(W-w)/2:(H-h)/2",
}
# Diffuse white is 203 nits (BT.2408) and becomes 1; highlights up to 1000 nits roll off above
# the knee. A fixed peak keeps every chunk on the same curve.
_TONE_MAP = "tonemap=mobius:param=0.4:peak=4.93:desat=0"


def source(plan: Plan, chunk: Chunk, location: str, folder: Path) -> tuple[ffmpeg.Arguments, str]:
    """The inputs, and a filter chain with an open end."""
    picture = plan.picture
    assert picture
    inputs = _seek(plan, chunk, location)
    filters = [*_deinterlace(picture), *_frames(plan, chunk), *_fit_and_colour(plan, picture)]
    chain = f"[0:{picture.index}]{','.join(filters)}"
    if mark := plan.profile.watermark:
        top, image = plan.rungs[0], folder / "watermark.png"
        watermark.render(mark, top).save(image)
        place = _CORNERS[mark.position].format(m=round(min(top.width, top.height) * 0.03))
        inputs += ["-f", "png_pipe", "-i", image]
        chain = (
            f"[1:v]scale=out_color_matrix={output_matrix(plan)},format=yuva420p[mark];"
            f"{chain}[plain];[plain][mark]overlay={place},{_tags(plan)}"
        )
    return inputs, chain


def _seek(plan: Plan, chunk: Chunk, location: str) -> ffmpeg.Arguments:
    assert plan.picture
    # A filter graph rebuilt for a new frame size would forget its place in the chunk.
    options = ["-threads", str(chunk.threads), "-copyts", "-reinit_filter", "0"]
    if plan.container == "mov" and plan.picture.codec in ("h264", "hevc"):
        options += ["-nofind_stream_info"]  # it would decode frames to learn what the index says
    if plan.rungs[0].copied:  # frames are only scaled down, and no other frame builds on these
        options += ["-skip_loop_filter", "noref"]
    if chunk.seek is not None:
        options += ["-noaccurate_seek", "-seek_timestamp", "1", "-ss", f"{chunk.seek + 1e-4:.6f}"]
    if plan.picture.alpha and plan.picture.codec in _ALPHA_DECODERS:
        options += [f"-c:{plan.picture.index}", _ALPHA_DECODERS[plan.picture.codec]]
    return [*options, *ffmpeg.untrusted(location)]


def blank_input(plan: Plan) -> ffmpeg.Arguments:
    top = plan.rungs[0]
    return ["-f", "lavfi", "-i", f"color=black:s={top.width}x{top.height}:r={plan.rate}"]


def blank_graph(plan: Plan, chunk: Chunk) -> str:
    return f"[0:v]trim=end_frame={chunk.frames},format=yuv420p,{_tags(plan)}"


def _deinterlace(picture: Picture) -> list[str]:
    """Many files flagged as interlaced hold progressive pictures, so each frame is judged."""
    if not picture.interlaced:
        return []
    return [f"scale={picture.width}:{picture.height}", "idet", "yadif=deint=interlaced"]


def _frames(plan: Plan, chunk: Chunk) -> list[str]:
    """Exactly the chunk's frames, numbered from 0, holding a picture wherever there is none."""
    start = plan.origin + plan.time_of(chunk.start) - ROUNDING_BIAS / plan.rate
    step = plan.picture and plan.picture.untimed_step
    clock = f"N*{step * 1e6:.3f}" if step else "PTS"
    return [
        "settb=AVTB",
        f"setpts={clock}-({round(start * 1e6)})",
        f"fps={plan.rate}:start_time={-plan.time_of(chunk.lead):.6f}:eof_action=pass",
        "tpad=stop=-1:stop_mode=clone",
        f"trim=start_pts=0:end_pts={chunk.frames}",
    ]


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


def colour_options(plan: Plan) -> list[str]:
    matrix = _matrix_tag(plan)
    return f"-color_range tv -colorspace {matrix} -color_primaries bt709 -color_trc bt709".split()


def _tags(plan: Plan) -> str:
    matrix = _matrix_tag(plan)
    return f"setparams=prog:range=tv:colorspace={matrix}:color_primaries=bt709:color_trc=bt709"


def _fit_and_colour(plan: Plan, picture: Picture) -> list[str]:
    top, (across, down) = plan.rungs[0], picture.display_size
    shape = across / down
    # A frame of another shape, as when a phone is turned, is fitted inside and padded.
    fit = (
        f"scale=w='if(lt(dar,{shape * 0.98:.6f}),max(2,2*trunc({top.width}*dar/{shape:.6f}/2)),"
        f"{top.width})':h='if(gt(dar,{shape * 1.02:.6f}),"
        f"max(2,2*trunc({top.height}*{shape:.6f}/dar/2)),{top.height})':eval=frame"
    )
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
    pad = f"pad={top.width}:{top.height}:-1:-1:eval=frame"
    return [*filters, "format=yuv420p", pad, "setsar=1", _tags(plan)]
