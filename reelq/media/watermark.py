"""A watermark's image. Pillow decodes the upload, so ffmpeg only reads a PNG that we wrote."""

import base64
import io

from PIL import Image, ImageOps

from reelq.base.errors import BadInput
from reelq.planning.profile import Watermark
from reelq.planning.rung import Size

MOST_PIXELS = 4096 * 4096


def load(mark: Watermark) -> Image.Image:
    try:
        data = base64.b64decode(mark.image.rpartition(",")[2])  # a data: URL is fine too
        image = Image.open(io.BytesIO(data), formats=["PNG", "JPEG"])
        if image.width * image.height <= MOST_PIXELS:
            return ImageOps.exif_transpose(image).convert("RGBA")
    except (ValueError, OSError, SyntaxError, Image.DecompressionBombError):
        pass
    message = "profile.watermark.image: must be a PNG or JPEG of up to 16 megapixels, in base64"
    raise BadInput("invalid_profile", message)


def render(mark: Watermark, top: Size) -> Image.Image:
    """The image at its final opacity and size. Its sides are even, as 4:2:0 needs."""
    image = load(mark)
    factor = min(top.width * mark.width / image.width, top.height / image.height)
    width, height = (max(2, 2 * round(side * factor / 2)) for side in image.size)
    image = image.resize((width, height), Image.Resampling.LANCZOS)
    image.putalpha(image.getchannel("A").point(lambda level: round(level * mark.opacity)))
    return image
