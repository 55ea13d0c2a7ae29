"""Make a poster from a user's image or a moment of the video."""

import io
import math
from pathlib import Path

from PIL import Image, ImageOps
from PIL.ExifTags import Base

from reelq.base.errors import BadInput, Conflict
from reelq.durability import records
from reelq.library import tracks
from reelq.planning.images import Thumbnail
from reelq.playback import images
from reelq.storage import offload, storage
from reelq.workflow.video import Video

MOST_BYTES = 30 * 10**6
MOST_PIXELS = 64 * 10**6
_LONGEST_SIDE = 1920
_BAND_PIXELS = 10**6


def set_from_image(video_id: str, file: Path) -> Video:
    return _set(records.find(video_id), offload.decode_image(_read, file), None)


def set_from_time(video_id: str, seconds: float) -> Video:
    video = records.find(video_id)
    if seconds > (length := tracks.planned_seconds(video)):
        raise BadInput("invalid_request", f"time: the video ends at {length:g} s")
    output = video.main_output
    if not (output.renditions and video.playable):
        raise Conflict("no_picture", "The video has no picture to take, or not yet. Send an image.")
    key = images.locate(video, Thumbnail(format="png", time=seconds), "poster", lambda: False)
    image = Image.open(io.BytesIO(storage().read(key)))
    return _set(video, image, min(seconds, length - 0.001))


def _set(video: Video, image: Image.Image, seconds: float | None) -> Video:
    jpeg = io.BytesIO()
    offload.call(image.save, jpeg, "JPEG", quality=88, icc_profile=image.info.get("icc_profile"))
    return tracks.set_poster(video, jpeg.getvalue(), image.size, seconds)


def _read(file: Path) -> Image.Image:
    """Decode an uploaded image as a poster.

    The image is scaled down and rotated as its EXIF orientation says, and transparent parts become
    black. Its EXIF tags are dropped, because they may say where the photo was taken.
    """
    try:
        with Image.open(file, formats=["JPEG", "PNG", "WEBP", "AVIF", "GIF"]) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            colours = image.info.get("icc_profile") if image.mode in ("RGB", "RGBA") else None
            image.draft(None, (_LONGEST_SIDE, _LONGEST_SIDE))
            poster = _reduced(image)
            poster.getexif()[Base.Orientation] = image.getexif().get(Base.Orientation)
    except Image.DecompressionBombError:
        raise BadInput("invalid_image", "file: the image has over 64 million pixels") from None
    except (OSError, ValueError, SyntaxError):
        raise BadInput(
            "invalid_image", "file: send a whole JPEG, PNG, WebP or AVIF image"
        ) from None
    poster.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    ImageOps.exif_transpose(poster, in_place=True)
    poster.info = {"icc_profile": colours}
    return poster


def _reduced(image: Image.Image) -> Image.Image:
    """Convert to RGB, and shrink by a whole factor until no side is over twice `_LONGEST_SIDE`.

    This works on one horizontal strip at a time, to avoid a full-size copy in memory.
    """
    factor = max(1, max(image.size) // _LONGEST_SIDE)
    rows = factor * max(1, _BAND_PIXELS // (image.width * factor))
    reduced = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    for top in range(0, image.height, rows):
        band = image.crop((0, top, image.width, min(top + rows, image.height)))
        # Scale 16-bit grey down to 8 bits. Pillow's own conversion would clip the levels instead.
        if band.mode.startswith("I"):
            band = band.point(lambda level: level / 256)
        band = band.convert("RGBA").reduce(factor)
        reduced.paste(band, (0, top // factor), mask=band)
    return reduced
