"""The filters that turn any source picture into a chunk's frames at the top rung's size."""

from pathlib import Path

from reelq.media import colour, ffmpeg, watermark
from reelq.planning.chunks import Chunk
from reelq.planning.plan import ROUNDING_BIAS, Plan
from reelq.planning.source import Picture

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # the built-in ones drop alpha
_CORNERS = {
    "top-left": "{m}:{m}",
    "top-right": "W-w-{m}:{m}",
    "bottom-left": "{m}:H-h-{m}",
    "bottom-right": "W-w-{m}:H-h-{m}",
    "center": "(W-w)/2:(H-h)/2",
}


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
            f"[1:v]scale=out_color_matrix={colour.output_matrix(plan)},format=yuva420p[mark];"
            f"{chain}[plain];[plain][mark]overlay={place},{colour.tags(plan)}"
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
    return f"[0:v]trim=end_frame={chunk.frames},format=yuv420p,{colour.tags(plan)}"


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


def _fit_and_colour(plan: Plan, picture: Picture) -> list[str]:
    top, (across, down) = plan.rungs[0], picture.display_size
    shape = across / down
    # A frame of another shape, as when a phone is turned, is fitted inside and padded.
    fit = (
        f"scale=w='if(lt(dar,{shape * 0.98:.6f}),max(2,2*trunc({top.width}*dar/{shape:.6f}/2)),"
        f"{top.width})':h='if(gt(dar,{shape * 1.02:.6f}),"
        f"max(2,2*trunc({top.height}*{shape:.6f}/dar/2)),{top.height})':eval=frame"
    )
    pad = f"pad={top.width}:{top.height}:-1:-1:eval=frame"
    return [*colour.conversion(plan, picture, fit), pad, "setsar=1", colour.tags(plan)]
