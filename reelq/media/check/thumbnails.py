"""Small copies of frames, saved while encoding.

They are used to check the output, to choose a poster, and for the previews on the seek bar.
"""

from collections.abc import Iterator, Mapping

from PIL import Image, ImageChops, ImageStat

from reelq.media.encode import colour
from reelq.media.graph import Filter, step
from reelq.packaging.captions import Cue
from reelq.planning.plan import Plan, WholePlan

COLUMNS = 10
SHEET_TILES = 100
# The largest mean pixel difference, out of 255, at which an encoded frame still matches the source
# frame that it was made from.
MOST_DIFFERENCE = 14


def scaler(plan: Plan) -> list[Filter]:
    size, matrix = plan.thumbnail, colour.output_matrix(plan)
    return [
        step("scale", w=size.width, h=size.height, flags="area", in_color_matrix=matrix),
        step("format", pix_fmts="rgb24"),
    ]


def split(plan: Plan, data: bytes) -> list[Image.Image]:
    """Split raw RGB video into one image for each frame. Frames have the size `plan.thumbnail`."""
    size, length = (plan.thumbnail.width, plan.thumbnail.height), plan.thumbnail.pixels * 3
    starts = range(0, len(data) - length + 1, length)
    return [Image.frombytes("RGB", size, data[at : at + length]) for at in starts]


def difference(a: Image.Image, b: Image.Image) -> float:
    """How much two images differ, from 0 to 255: the mean difference in the worst colour channel.

    Blocks of 8x8 pixels are averaged first, which hides compression noise.
    """
    return max(ImageStat.Stat(ImageChops.difference(a.reduce(8), b.reduce(8))).mean)


def liveliness(image: Image.Image) -> float:
    """Score an image as a poster: near 0 if it is black or flat, up to 1 if bright and varied."""
    levels = ImageStat.Stat(image.convert("L"))
    return min(levels.mean[0] / 60, 1) * min(0.1 + levels.stddev[0] / 35, 1)


def poster_frame(plan: WholePlan, frames: Mapping[int, Image.Image]) -> int:
    """Choose the video's poster: a bright, varied frame, preferably about a quarter of the way in.

    `frames` maps frame numbers to thumbnails, and the result is one of those numbers. Frames that
    begin a segment are favoured, because as keyframes they are sharper and quicker to decode.
    """
    cuts = {cut for chunk in plan.chunks for cut in chunk.cuts}
    stride = max(1, len(frames) // 60)  # about 60 candidates are enough

    def appeal(number: int) -> float:
        lit = liveliness(frames[number])
        return lit * (1 - 0.2 * abs(number / plan.frames - 0.25)) * (1.25 if number in cuts else 1)

    return max(list(frames)[::stride], key=appeal)


def storyboard(
    plan: Plan, frames: Mapping[int, Image.Image]
) -> Iterator[tuple[Image.Image, list[Cue]]]:
    """Yield each sprite sheet of seek-bar previews, with the WebVTT cues that point into it.

    A cue's text is a `#xywh=` fragment: the rectangle of the sheet to show during that cue.
    """
    stride, width, height = plan.thumbnail_stride, plan.thumbnail.width, plan.thumbnail.height
    numbers = range(0, plan.frames, stride)
    for first in range(0, len(numbers), SHEET_TILES):
        tiles = numbers[first : first + SHEET_TILES]
        rows = -(-len(tiles) // COLUMNS)
        sheet, cues = Image.new("RGB", (width * min(len(tiles), COLUMNS), height * rows)), []
        for place, number in enumerate(tiles):
            x, y = place % COLUMNS * width, place // COLUMNS * height
            sheet.paste(frames[number], (x, y))
            end = min(plan.time_of(number + stride), plan.seconds)
            cues.append(Cue(plan.time_of(number), end, f"#xywh={x},{y},{width},{height}"))
        yield sheet, cues
