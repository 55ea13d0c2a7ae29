"""Decode single frames of a source, resize them, and measure their complexity."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageOps, ImageStat

from reelq.media import ffmpeg, graph
from reelq.media.encode import colour, picture
from reelq.media.graph import step
from reelq.planning.chunks import Chunk
from reelq.planning.extras import Fit
from reelq.planning.plan import Plan
from reelq.planning.rung import Size
from reelq.planning.svt_av1 import Complexity


def source_frame(plan: Plan, chunk: Chunk, location: str, folder: Path) -> Image.Image:
    """Decode the source's frame at `chunk.start`, sized and coloured like the largest rendition."""
    top, raw, one = plan.rungs[0], folder / "frame.rgb", chunk.but(end=chunk.start + 1, threads=1)
    rgb = picture.prepared(picture.source(plan, one, location), plan, one, folder).through(
        step("scale", in_color_matrix=colour.output_matrix(plan)), step("format", pix_fmts="rgb24")
    )
    ffmpeg.run(graph.command(rgb.output(raw, {"frames:v": 1, "f": "rawvideo"})))
    return Image.frombytes("RGB", (top.width, top.height), raw.read_bytes())


def snapshot(location: str | Path, seconds: float, folder: Path, track: str = "v:0") -> Image.Image:
    """Decode the frame at `seconds` of an untrusted file, scaled to at most 1920 pixels wide."""
    target, inputs = folder / "snapshot.png", ffmpeg.untrusted(location)
    if seconds:
        inputs = ["-ss", f"{seconds:.3f}", *inputs]
    fitted = graph.track(inputs, track).through(step("scale", w="min(iw,1920)", h=-1))
    ffmpeg.run(graph.command(fitted.output(target, {"frames:v": 1, **ffmpeg.NO_TAGS})))
    with Image.open(target) as image:
        # A new image from the bare pixels carries none of the file's tags.
        return Image.frombytes("RGB", image.size, image.convert("RGB").tobytes())


def size_for(top: Size, box: tuple[int, int], fit: Fit) -> Size:
    """The smallest size at which to decode a frame that will then be resized to `box`.

    `top` is the video's full size, which is never exceeded. `fit` says whether the frame must fit
    inside the box or cover it.
    """
    shares = box[0] / top.width, box[1] / top.height
    share = min(1, (min if fit in ("inside", "pad") else max)(shares))
    return Size(width=max(1, round(top.width * share)), height=max(1, round(top.height * share)))


def fitted(image: Image.Image, box: tuple[int, int], fit: Fit) -> Image.Image:
    match fit:
        case "pad":
            return ImageOps.pad(image, box, color="black")
        case "crop":
            return ImageOps.fit(image, box)
        case "stretch":
            return image.resize(box)
    image.thumbnail(box)
    return image


def complexity(frame: Image.Image) -> Complexity:
    half = frame.convert("L").reduce(2)  # At full size, a camera's noise would count as detail.
    blurred = half.reduce(2).resize(half.size, Image.Resampling.BICUBIC)
    lost = ImageStat.Stat(ImageChops.difference(half, blurred))
    return Complexity(brightness=float(np.percentile(np.asarray(half), 95)), detail=lost.rms[0])
