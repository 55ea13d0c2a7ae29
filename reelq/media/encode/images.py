"""Write thumbnails and animated previews, from frames in RGB."""

import mmap
from pathlib import Path
from typing import Any

from PIL import Image

from reelq.media import ffmpeg, graph
from reelq.media.encode import gif
from reelq.media.graph import step
from reelq.planning.rung import Size

# ffmpeg's and Pillow's names for the pixel format of raw frames: RGB with one byte of padding. With
# four bytes for each pixel, Pillow can use the frames without copying them.
RAW_FORMAT, RAW_MODE = "rgb0", "RGBX"
_STILLS: dict[str, Any] = {
    ".jpg": {"quality": 85},
    ".webp": {"quality": 80, "method": 2},
    ".png": {"compress_level": 2},
}
_MP4: ffmpeg.Options = {
    **ffmpeg.NO_TAGS,
    "c:v": "libx264",
    "preset": "veryfast",
    "crf": 26,
    "colorspace": "bt709",
    "color_primaries": "bt709",
    "color_trc": "bt709",
    "movflags": "+faststart",
}


def thumbnail(image: Image.Image, target: Path) -> None:
    image.save(target, icc_profile=image.info.get("icc_profile"), **_STILLS[target.suffix])


def animation(raw: Path, size: Size, rate: float, target: Path) -> None:
    """Write a WebP, GIF or MP4 preview from `raw`, which holds frames in `RAW_FORMAT`."""
    if target.suffix == ".webp":  # Many builds of ffmpeg lack a WebP encoder.
        _webp(raw, size, rate, target)
        return
    described = {"f": "rawvideo", "pix_fmt": RAW_FORMAT, "s": f"{size.width}x{size.height}"}
    frames = graph.track([*ffmpeg.flags(described), "-framerate", f"{rate:.6f}", "-i", raw], 0)
    if target.suffix == ".gif":
        output = gif.painted(frames.through(step("format", pix_fmts="rgb32")), target)
    else:
        to_yuv = step("scale", out_color_matrix="bt709"), step("format", pix_fmts="yuv420p")
        output = frames.through(*to_yuv).output(target, _MP4)
    ffmpeg.run(graph.command(output))


def _webp(raw: Path, size: Size, rate: float, target: Path) -> None:
    with raw.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    shape, length = (size.width, size.height), size.pixels * len(RAW_MODE)
    first, *rest = (
        Image.frombuffer(RAW_MODE, shape, data[at : at + length], "raw", RAW_MODE, 0, 1)  # type: ignore[arg-type]
        for at in range(0, len(data), length)
    )
    first.save(
        target, save_all=True, append_images=rest, duration=1000 / rate, quality=50, method=3
    )
