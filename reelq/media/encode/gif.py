"""The command that makes a GIF."""

from pathlib import Path

from reelq.media import ffmpeg, graph
from reelq.media.encode import colour, picture
from reelq.media.graph import Stream, step
from reelq.planning.plan import WholePlan


def command(plan: WholePlan, location: str, folder: Path, target: Path) -> ffmpeg.Arguments:
    [chunk] = plan.chunks
    frames = picture.prepared(picture.source(plan, chunk, location), plan, chunk, folder)
    rgb = (
        step("scale", in_color_matrix=colour.output_matrix(plan)),
        step("format", pix_fmts="rgb32"),
    )
    return graph.command(painted(frames.through(*rgb), target))


def painted(rgb: Stream, target: Path) -> graph.Output:
    to_study, to_paint = rgb.split(2)
    # The palette favours the colours of whatever moves, as that is where a viewer looks.
    palette = to_study.through(step("palettegen", stats_mode="diff"))
    # A fixed dither pattern, redrawn only where the picture changed, keeps the file small.
    paint = step("paletteuse", dither="bayer", bayer_scale=4, diff_mode="rectangle")
    return to_paint.joined(palette, by=paint).output(target, {**ffmpeg.EVERY_FRAME, "f": "gif"})
