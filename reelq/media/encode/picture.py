"""The filters that turn any source picture into a chunk's frames at the top rung's size."""

from collections.abc import Mapping
from pathlib import Path

from reelq.media import ffmpeg, graph
from reelq.media.encode import colour, hdr, watermark
from reelq.media.graph import Filter, Stream, step
from reelq.planning.chunks import Chunk
from reelq.planning.extras import Watermark
from reelq.planning.ladder import picture_in, scaled
from reelq.planning.plan import ROUNDING_BIAS, Plan
from reelq.planning.rung import Size
from reelq.planning.source import ANAMORPHIC_SIZES, Picture

_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # ffmpeg's own decoders drop the alpha


def source(plan: Plan, chunk: Chunk, location: str) -> Stream:
    """The source's video track, read from the keyframe at which the chunk starts decoding."""
    picture = plan.picture
    assert picture
    options = ["-threads", str(chunk.threads)]
    # Keep the source's own timestamps, which are what the plan refers to.
    options += ["-copyts"]
    # A filter graph that was rebuilt for a new frame size would forget its place in the chunk.
    options += ["-reinit_filter", "0"]
    if plan.rungs[0].copied or picture.width * picture.height >= 4 * plan.rungs[0].pixels:
        # These frames are only used scaled well down, so non-reference frames can skip deblocking.
        options += ["-skip_loop_filter", "noref"]
    if chunk.seek is not None:
        # Our filters drop the frames before the chunk, so ffmpeg must not. The time is on the
        # source's clock, and is a little late so that rounding cannot pick the keyframe before.
        options += ["-noaccurate_seek", "-seek_timestamp", "1", "-ss", f"{chunk.seek + 1e-4:.6f}"]
    options += decoder(plan, picture)
    return graph.track([*options, *ffmpeg.untrusted(location)], picture.index)


def decoder(plan: Plan, picture: Picture) -> list[str]:
    if plan.container == "mov" and picture.codec in ("h264", "hevc"):
        # ffmpeg would otherwise decode some frames just to learn what the index already says.
        return ["-nofind_stream_info"]
    if picture.alpha and picture.codec in _ALPHA_DECODERS:
        return [f"-c:{picture.index}", _ALPHA_DECODERS[picture.codec]]
    return []


def prepared(decoded: Stream, plan: Plan, chunk: Chunk, folder: Path) -> Stream:
    """The chunk's frames, ready to encode. Files that the filters need are saved in `folder`."""
    return styled(timed(decoded, plan, chunk), plan, folder)


def timed(decoded: Stream, plan: Plan, chunk: Chunk) -> Stream:
    """The chunk's frames, still at the source's size and in its colours."""
    assert plan.picture
    return cropped(decoded, plan).through(*_deinterlace(plan.picture), *_frames(plan, chunk))


def cropped(decoded: Stream, plan: Plan) -> Stream:
    """Apply the container's crop, unless ffmpeg (7.1 or newer) has done so already."""
    picture = plan.picture
    if not (picture and (crop := picture.crop)):
        return decoded
    is_whole = "eq(iw,{})*eq(ih,{})".format(*crop.out_of)
    size = {"w": f"if({is_whole},{picture.width},iw)", "h": f"if({is_whole},{picture.height},ih)"}
    return decoded.through(step("crop", **size, x=crop.x, y=crop.y, exact=1))


def styled(
    frames: Stream,
    plan: Plan,
    folder: Path,
    size: Size | None = None,
    kernel: Mapping[str, str] | None = None,
) -> Stream:
    """Scale frames to `size`, convert them to the output's colours, and add any watermark.

    `size` defaults to the top rung's. `kernel` holds options for the `scale` filter.
    """
    assert plan.picture
    size = size or plan.rungs[0]
    frames = frames.through(*_fit_and_colour(plan, plan.picture, size, kernel or {}))
    if colour.needs_new_colours(plan.picture):
        matrix = colour.input_matrix(plan.picture)
        frames = hdr.to_bt709(frames, plan, matrix, size).through(colour.tags(plan))
    if plan.profile.watermark:
        return _watermarked(frames, plan, plan.profile.watermark, folder / "watermark.png")
    return frames


def blank(plan: Plan, chunk: Chunk) -> Stream:
    """Black frames, for a chunk in which nothing of the source can be decoded."""
    top = plan.rungs[0]
    black = f"color=black:s={top.width}x{top.height}:r={plan.rate}"
    return graph.track(["-f", "lavfi", "-i", black], "v").through(
        step("trim", end_frame=chunk.frames), step("format", pix_fmts="yuv420p"), colour.tags(plan)
    )


def _watermarked(frames: Stream, plan: Plan, mark: Watermark, image: Path) -> Stream:
    """Overlay the watermark, positioned within the picture itself rather than its padding."""
    assert plan.picture
    top = plan.rungs[0]
    whole = picture_in(top, plan.picture.display_size, plan.profile.fit)
    shown = Size(width=min(whole.width, top.width), height=min(whole.height, top.height))
    (rendered := watermark.render(mark, shown)).save(image)
    # Unlike the default demuxer for images, `png_pipe` reads no `%` in the path as a pattern.
    logo = graph.track(["-f", "png_pipe", "-i", image], "v").through(
        step("scale", out_color_matrix=colour.output_matrix(plan)),
        step("format", pix_fmts="yuva420p"),
    )
    x, y = watermark.corner(mark, rendered, shown)
    x, y = x + (top.width - shown.width) // 2, y + (top.height - shown.height) // 2
    return frames.joined(logo, by=step("overlay", x=x, y=y)).through(colour.tags(plan))


def _deinterlace(picture: Picture) -> list[Filter]:
    """Filters for a source that is flagged as interlaced.

    Many such files hold progressive frames, so `idet` judges each frame.
    """
    if not picture.interlaced:
        return []
    return [
        step("scale", w=picture.width, h=picture.height),  # `idet` and `yadif` need a constant size
        step("idet"),
        step("yadif", deint="interlaced"),
    ]


def _frames(plan: Plan, chunk: Chunk) -> list[Filter]:
    """Filters that give exactly the chunk's frames, numbered from 0. Gaps repeat a frame."""
    start = plan.origin + plan.time_of(chunk.start) - ROUNDING_BIAS / plan.rate
    untimed_step = plan.picture and plan.picture.untimed_step
    clock = f"N*{untimed_step * 1e6:.3f}" if untimed_step else "PTS"
    if plan.pulldown:
        # Even out 3:2 pulldown: average each timestamp with the one before, and add half a film
        # frame (20,854 microseconds).
        clock = "if(lt(PTS-PREV_INPTS,60000),(PTS+PREV_INPTS)/2+20854,PTS)"
    return [
        # Count in microseconds from the chunk's start, as the source's own ticks may be too coarse.
        step("settb", expr="AVTB"),
        step("setpts", expr=f"{clock}-({round(start * 1e6)})"),
        *filled(plan, chunk, since=-plan.time_of(chunk.lead)),
    ]


def filled(plan: Plan, chunk: Chunk, since: float = 0) -> list[Filter]:
    """Filters that give the chunk's frame count at the plan's rate. Time 0 is the chunk's start."""
    return [
        # Repeat or drop frames to fit the plan's rate. `eof_action` keeps the source's last frame.
        step("fps", fps=plan.rate, start_time=f"{since:.6f}", eof_action="pass"),
        # If the source ends early, its last frame repeats until `trim` has enough.
        step("tpad", stop=-1, stop_mode="clone"),
        step("trim", start_pts=0, end_pts=chunk.frames),
    ]


def _fit_and_colour(
    plan: Plan, picture: Picture, top: Size, kernel: Mapping[str, str]
) -> list[Filter]:
    usual = picture_in(top, picture.display_size, plan.profile.fit)
    if colour.needs_new_colours(picture):
        # The filters that reduce 10 bits to 8 need a constant size. They come before the downscale,
        # as they cost less than scaling 10-bit frames.
        stored = scaled((picture.width, picture.height), 1)
        filters = [
            *colour.conversion(plan, picture, _fitted(picture, stored)),
            _padded(stored.width, stored.height),
            colour.tags(plan),
            *hdr.to_indexes(picture),
            step("scale", w=usual.width, h=usual.height, **kernel),
        ]
    else:
        filters = colour.conversion(plan, picture, {**_fitted(picture, usual), **kernel})
    filters.append(_padded(max(top.width, usual.width), max(top.height, usual.height)))
    if plan.profile.fit == "crop":
        filters.append(step("crop", w=top.width, h=top.height))
    return [*filters, step("setsar", sar=1), colour.tags(plan)]


def _fitted(picture: Picture, usual: Size) -> dict[str, str]:
    """Options for `scale` that resize each frame to `usual`.

    A frame with another aspect ratio, as when a phone is turned midway, is fitted inside that size.
    """
    across, down = picture.display_size
    shape = across / down
    # Variable 0 is the current frame's aspect ratio. Within 2% of `shape`, the frame fills `usual`.
    sizes = ((picture.width, picture.height), *ANAMORPHIC_SIZES)
    fills = "+".join(f"eq(iw,{width})*eq(ih,{height})" for width, height in sizes)
    own = f"st(0,if({fills},{shape:.6f},iw/ih))"
    narrowed = f"max(2,2*trunc({usual.width}*ld(0)/{shape:.6f}/2))"
    flattened = f"max(2,2*trunc({usual.height}*{shape:.6f}/ld(0)/2))"
    return {
        "w": f"if(lt({own},{shape * 0.98:.6f}),{narrowed},{usual.width})",
        "h": f"if(gt({own},{shape * 1.02:.6f}),{flattened},{usual.height})",
        "eval": "frame",  # work the size out for every frame, not only the first
    }


def _padded(width: int, height: int) -> Filter:
    return step("pad", w=width, h=height, x=-1, y=-1, eval="frame")  # -1 means centred
