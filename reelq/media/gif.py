"""The command that makes a GIF."""

from pathlib import Path

from reelq.media import colour, ffmpeg, picture
from reelq.planning.plan import WholePlan


def command(plan: WholePlan, location: str, folder: Path, target: Path) -> ffmpeg.Arguments:
    inputs, graph = picture.source(plan, plan.chunks[0], location, folder)
    graph += (
        f",scale=in_color_matrix={colour.output_matrix(plan)},format=rgb32,split[a][b];"
        "[a]palettegen=stats_mode=diff[palette];"
        "[b][palette]paletteuse=dither=bayer:bayer_scale=4:diff_mode=rectangle"
    )
    return [
        *inputs,
        "-filter_complex",
        graph,
        "-an",
        "-fps_mode",
        "passthrough",
        "-f",
        "gif",
        target,
    ]
