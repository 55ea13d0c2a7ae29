"""Convert an animated WebP for ffmpeg, most versions of which decode only still WebP."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageSequence

from reelq.base.errors import BadInput
from reelq.media.probe import headers

# The most pixels that an animated WebP may have, summed over all its frames. For scale, a minute of
# 1080p at 30 fps has about 4 billion.
MOST_PIXELS = 5 * 10**9
_ANIMATED = 0x02  # The bit in the flags of a WebP's VP8X header that marks the file as animated.
# Frame durations in milliseconds. A frame whose stated duration is `_TOO_BRIEF` or less is shown
# for `_USUAL` instead, as browsers do.
_TOO_BRIEF, _USUAL = 10, 100
_MILLISECOND = Fraction(1, 1000)


def is_animated(head: bytes) -> bool:
    return head[:4] + head[8:16] == b"RIFFWEBPVP8X" and bool(
        int.from_bytes(head[20:21]) & _ANIMATED
    )


def convert(source: Path, target: Path) -> None:
    """Convert to lossless FFV1 in Matroska, keeping each frame's duration."""
    with source.open("rb") as file:
        head = file.read(30)
    # Opening the file allocates its canvas, so the size that its header states is checked first.
    headers.check_size(*(1 + int.from_bytes(head[at : at + 3], "little") for at in (24, 27)))
    try:
        with Image.open(source, formats=["WEBP"]) as image:
            if image.width * image.height * getattr(image, "n_frames", 1) > MOST_PIXELS:
                limit = f"{MOST_PIXELS // 10**9} billion pixels in all its frames"
                raise BadInput("too_many_pixels", f"The WebP exceeds the limit of {limit}.")
            _write(image, target)
    except (OSError, EOFError) as error:
        if getattr(error, "errno", None):  # An errno means that the disk failed, not the image.
            raise
        raise BadInput("undecodable", "The WebP is damaged or cut off. Export it again.") from None


def _write(image: Image.Image, target: Path) -> None:
    with av.open(target, "w", "matroska") as container:
        stream = container.add_stream("ffv1", time_base=_MILLISECOND)
        stream.width, stream.height, stream.pix_fmt = image.width, image.height, "bgra"
        stream.codec_context.time_base, stream.codec_context.gop_size = _MILLISECOND, 1
        time = 0
        for each in ImageSequence.Iterator(image):
            frame = av.VideoFrame.from_ndarray(np.asarray(each.convert("RGBA")), "rgba")
            frame.pts, frame.time_base = time, _MILLISECOND
            duration = each.info["duration"] if each.info["duration"] > _TOO_BRIEF else _USUAL
            for packet in stream.encode(frame):
                packet.duration = duration
                container.mux(packet)
            time += duration
