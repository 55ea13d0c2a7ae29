"""The ffmpeg filters that prepare a source's video for the encoder.

They select a chunk (a range of frames), and crop, deinterlace, scale, recolour and watermark it.
"""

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

# The decoder to use for each codec when the video has transparency. ffmpeg's default VP8 and VP9
# decoders drop the alpha channel.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


def source(plan: Plan, chunk: Chunk, location: str) -> Stream:
    """The source's video track as an ffmpeg input, positioned to decode one range of frames.

    Reading starts at `chunk.seek`, a keyframe at or before the range, or else at the file's start.
    """
    picture = plan.picture
    assert picture
    options = ["-threads", str(chunk.threads)]
    # Keep the source's own timestamps, as the frames to encode are selected by them.
    options += ["-copyts"]
    # Stop ffmpeg from rebuilding its filters when the frame size changes midway. Rebuilt filters
    # would lose count of the frames that have already gone through.
    options += ["-reinit_filter", "0"]
    if plan.rungs[0].copied or picture.width * picture.height >= 4 * plan.rungs[0].pixels:
        # The decoded frames are used only after being scaled down: the largest rendition is either
        # copied without decoding, or much smaller than the source. Compression artefacts hardly
        # show after that, so the decoder saves time by not deblocking non-reference frames.
        options += ["-skip_loop_filter", "noref"]
    if chunk.seek is not None:
        # The time is made slightly later, so that rounding cannot pick the previous keyframe.
        options += ffmpeg.seek(chunk.seek + 1e-4)
    options += decoder(plan, picture)
    return graph.track([*options, *ffmpeg.untrusted(location)], picture.index)


def decoder(plan: Plan, picture: Picture) -> list[str]:
    if plan.container == "mov" and picture.codec in ("h264", "hevc"):
        # ffmpeg would otherwise decode some frames just to learn what MP4's header already says.
        return ["-nofind_stream_info"]
    if picture.alpha and picture.codec in _ALPHA_DECODERS:
        return [f"-c:{picture.index}", _ALPHA_DECODERS[picture.codec]]
    return []


def prepared(decoded: Stream, plan: Plan, chunk: Chunk, folder: Path) -> Stream:
    """Turn the decoded source into exactly the frames of `chunk`, ready for the encoder.

    Files that the filters need, such as a watermark's image, are saved in `folder`.
    """
    return styled(timed(decoded, plan, chunk), plan, folder)


def timed(decoded: Stream, plan: Plan, chunk: Chunk) -> Stream:
    """Crop and deinterlace the decoded source, and keep exactly the range of frames in `chunk`.

    The frames are at the output's frame rate, but not yet scaled or converted to its colours.
    """
    assert plan.picture
    return cropped(decoded, plan).through(*_deinterlace(plan.picture), *_frames(plan, chunk))


def cropped(decoded: Stream, plan: Plan) -> Stream:
    """Crop the frames as the source's container metadata asks.

    ffmpeg 7.1 and newer apply that crop themselves, so only frames that still have their uncropped
    size are cropped.
    """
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

    `size` defaults to that of the largest rendition. `kernel` holds the options that choose the
    `scale` filter's algorithm.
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
    """Black frames, to stand in for a range of frames in which the source cannot be decoded."""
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
    # The default demuxer for images would treat a `%` in the path as a pattern for numbered files.
    # `png_pipe` takes the path literally.
    logo = graph.track(["-f", "png_pipe", "-i", image], "v").through(
        step("scale", out_color_matrix=colour.output_matrix(plan)),
        step("format", pix_fmts="yuva420p"),
    )
    x, y = watermark.corner(mark, rendered, shown)
    x, y = x + (top.width - shown.width) // 2, y + (top.height - shown.height) // 2
    return frames.joined(logo, by=step("overlay", x=x, y=y)).through(colour.tags(plan))


def _deinterlace(picture: Picture) -> list[Filter]:
    """Filters that deinterlace a source that is flagged as interlaced. Other sources get none.

    Many flagged files really hold progressive frames, so `idet` examines each frame, and `yadif`
    deinterlaces only the frames that it marks as interlaced.
    """
    if not picture.interlaced:
        return []
    return [
        step("scale", w=picture.width, h=picture.height),  # `idet` and `yadif` need a constant size
        step("idet"),
        step("yadif", deint="interlaced"),
    ]


def _frames(plan: Plan, chunk: Chunk) -> list[Filter]:
    """Filters that keep exactly the range of frames in `chunk`, with timestamps that restart at 0.

    Where the source has a gap, the frame before the gap is repeated.
    """
    start = plan.origin + plan.time_of(chunk.start) - ROUNDING_BIAS / plan.rate
    untimed_step = plan.picture and plan.picture.untimed_step
    clock = f"N*{untimed_step * 1e6:.3f}" if untimed_step else "PTS"
    if plan.pulldown:
        # With 3:2 pulldown, film frames last alternately three and two fields. Averaging each
        # timestamp with the one before spaces them evenly, but half a frame early. So half a film
        # frame (20,854 microseconds) is added back.
        clock = "if(lt(PTS-PREV_INPTS,60000),(PTS+PREV_INPTS)/2+20854,PTS)"
    return [
        # Convert timestamps to microseconds from the chunk's start, as the source's own time base
        # may be too coarse.
        step("settb", expr="AVTB"),
        step("setpts", expr=f"{clock}-({round(start * 1e6)})"),
        *filled(plan, chunk, since=-plan.time_of(chunk.lead)),
    ]


def filled(plan: Plan, chunk: Chunk, since: float = 0) -> list[Filter]:
    """Filters that give exactly `chunk.frames` frames, at the output's constant frame rate.

    The input's timestamps must be 0 at the chunk's first frame. `since` is the time in seconds, 0
    or earlier, from which input frames are considered.
    """
    return [
        # Repeat or drop frames to fit the output's rate. `eof_action` keeps the last input frame.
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
        # The filters that reduce 10 bits to 8 need a constant frame size, so every frame is first
        # fitted to the source's own size. The downscale comes last, because reducing to 8 bits and
        # then scaling is cheaper than scaling 10-bit frames.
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
    """Options for ffmpeg's `scale` filter that resize each frame to the size `usual`.

    If the aspect ratio changes midway, as when a phone is turned while recording, those frames are
    shrunk to fit inside that size rather than stretched.
    """
    across, down = picture.display_size
    shape = across / down
    # In ffmpeg's expressions, `st(0,…)` stores the current frame's aspect ratio and `ld(0)` reads
    # it back. A frame whose aspect ratio is within 2% of `shape` is scaled to exactly `usual`.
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
