"""A watermark's image. Pillow decodes the upload, so ffmpeg only reads a PNG that we wrote."""

import base64
import io

from PIL import Image, ImageOps

from reelq.base.errors import BadInput
from reelq.planning.extras import Area, Watermark
from reelq.planning.rung import Size

MOST_PIXELS = 4096 * 4096
MOST_BYTES = 2**20
# The space between a watermark and the video's edge, as a fraction of the video's shorter side.
_MARGIN = 0.03


def load(mark: Watermark) -> Image.Image:
    try:
        data = base64.b64decode(mark.image.rpartition(",")[2])  # a data: URL is fine too
        image = Image.open(io.BytesIO(data), formats=["PNG", "JPEG"])
        if image.width * image.height <= MOST_PIXELS:
            return ImageOps.exif_transpose(image).convert("RGBA")
    except (ValueError, OSError, SyntaxError, Image.DecompressionBombError):
        pass
    field, form = ("url", "") if mark.url else ("image", ", in base64")
    message = f"profile.watermark.{field}: must be a PNG or JPEG of up to 16 megapixels{form}"
    raise BadInput("invalid_profile", message)


def render(mark: Watermark, picture: Size) -> Image.Image:
    """The watermark at its final opacity and size. Its width and height are even, for YUV 4:2:0."""
    image = load(mark)
    if mark.area:
        size = _size_in(mark.area, image, picture)
    else:
        factor = min(picture.width * mark.width / image.width, picture.height / image.height)
        size = image.width * factor, image.height * factor
    excess = max(1, size[0] / picture.width, size[1] / picture.height)
    width, height = (max(2, 2 * round(side / excess / 2)) for side in size)
    image = image.resize((width, height), Image.Resampling.LANCZOS)
    image.putalpha(image.getchannel("A").point(lambda level: round(level * mark.opacity)))
    return image


def corner(mark: Watermark, image: Image.Image, picture: Size) -> tuple[int, int]:
    """Where in the picture the rendered image's top left corner goes."""
    across, down = picture.width - image.width, picture.height - image.height
    if area := mark.area:
        return _offset(area.x, picture.width, across), _offset(area.y, picture.height, down)
    if mark.position == "center":
        return across // 2, down // 2
    margin = round(min(picture.width, picture.height) * _MARGIN)
    return (
        margin if "left" in mark.position else across - margin,
        margin if "top" in mark.position else down - margin,
    )


def _offset(place: str, whole: int, room: int) -> int:
    if place == "centered":
        return room // 2
    return round(_pixels(place, whole) + (room if place.startswith("-") else 0))


def _pixels(length: str, whole: int) -> float:
    return float(length[:-1]) * whole / 100 if length.endswith("%") else float(length)


def _size_in(area: Area, image: Image.Image, picture: Size) -> tuple[float, float]:
    """The watermark's width and height in pixels.

    If `area` gives only a width or only a height, the image keeps its aspect ratio. If `area` gives
    neither, the image keeps its original size.
    """
    across = _pixels(area.width, picture.width) / image.width if area.width else None
    down = _pixels(area.height, picture.height) / image.height if area.height else None
    return image.width * (across or down or 1), image.height * (down or across or 1)
