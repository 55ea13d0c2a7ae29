"""Make a poster from a user's image or a moment of the video, or a preview until it has one."""

import bisect
import io
import math
from pathlib import Path

from PIL import Image, ImageOps
from PIL.ExifTags import Base

from reelq.base.errors import BadInput, Conflict, NotFound
from reelq.durability import records
from reelq.library import tracks
from reelq.media import decode
from reelq.media.check import thumbnails
from reelq.media.encode import stills
from reelq.packaging.listing import Address
from reelq.playback import viewing
from reelq.playback.addresses import PlannedTrack
from reelq.state.records import plans
from reelq.storage import layout, offload, storage
from reelq.storage.scratch import scratch
from reelq.workflow import published
from reelq.workflow.output import Output
from reelq.workflow.task import Kind, Span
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
    with scratch() as folder:
        take = _from_a_segment if output.streams else _from_the_download
        return _set(video, take(video, output, seconds, folder), min(seconds, length - 0.001))


def _set(video: Video, image: Image.Image, seconds: float | None) -> Video:
    jpeg = io.BytesIO()
    offload.call(image.save, jpeg, "JPEG", quality=88, icc_profile=image.info.get("icc_profile"))
    return tracks.set_poster(video, jpeg.getvalue(), image.size, seconds)


def _read(file: Path) -> Image.Image:
    """Upright, over black, and without its tags, which may say where it was taken."""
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
    """In RGB, at under twice a poster's size. It goes band by band, to make no full-size copy."""
    factor = max(1, max(image.size) // _LONGEST_SIDE)
    rows = factor * max(1, _BAND_PIXELS // (image.width * factor))
    reduced = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    for top in range(0, image.height, rows):
        band = image.crop((0, top, image.width, min(top + rows, image.height)))
        if band.mode.startswith("I"):  # Pillow would clip 16-bit grey, and not scale it.
            band = band.point(lambda level: level / 256)
        band = band.convert("RGBA").reduce(factor)
        reduced.paste(band, (0, top // factor), mask=band)
    return reduced


def _from_a_segment(video: Video, output: Output, seconds: float, folder: Path) -> Image.Image:
    """It is asked for as a viewer would, so that it is made if it does not exist yet."""
    assert output.outline
    plan = plans.plan(video.id, output.id)
    track = PlannedTrack(video, output, plan, plan.rungs[0].name)
    frame = min(int(seconds * plan.rate + 1e-6), plan.frames - 1)
    indexes = range(output.outline.chunks)
    index = bisect.bisect_right(indexes, frame, key=lambda index: track.chunk(index).start) - 1
    cuts = track.chunk(index).cuts
    number = bisect.bisect_right(cuts, frame) - 1
    addresses = Address(plan.id, track.name), Address(plan.id, track.name, index, number)
    stored = [viewing.locate(video, str(each), "poster", lambda: False) for each in addresses]
    return decode.frame(plan, b"".join(map(storage().read, stored)), frame - cuts[number])


def _from_the_download(video: Video, output: Output, seconds: float, folder: Path) -> Image.Image:
    file = output.download
    assert file
    last_frame = (output.seconds or 0) - 1.5 / output.renditions[0].fps
    with storage().readable(layout.media(video) + file.path) as location:
        return stills.snapshot(location, max(0, min(seconds, last_frame)), folder)


_CHUNKS = 3  # The first alone is often a fade from black.


def has_preview(video: Video) -> bool:
    main = video.main_output
    if published.first(video, "poster") or not (
        main.outline and main.outline.chunks and main.work_done
    ):
        return False
    return Span(Kind.CHUNK).name not in main.needed_to_play


def preview(video: Video) -> bytes:
    """A small JPEG, from the thumbnails that the first chunks have kept."""
    main, images = video.main_output, []
    for index in range(_CHUNKS):
        if made := plans.made_with(video.id, main.id, main.plan_id or "", Span(Kind.CHUNK, index)):
            data = storage().read_if_there(layout.media(video) + made.thumbnails_path)
            images += thumbnails.split(plans.plan(video.id, main.id), data or b"")
    if not images:
        raise NotFound("not_found", "Nothing of the video's picture has been encoded yet.")
    file = io.BytesIO()
    max(images, key=thumbnails.liveliness).save(file, "JPEG", quality=90)
    return file.getvalue()
