"""Decode single frames: for checks, the poster and stills."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from reelq.media import colour, ffmpeg, thumbnails
from reelq.planning.plan import Plan

# Our own files need no decoding to be understood.
_OWN_FILE = ["-f", "mp4", "-probesize", "32", "-analyzeduration", "1", "-threads", "1", "-i"]


def keyframes(plan: Plan, tracks: Sequence[Path]) -> list[bytes]:
    """Decode each file's frames at thumbnail size, in one process."""
    inputs: ffmpeg.Arguments = []
    outputs: ffmpeg.Arguments = []
    for number, track in enumerate(tracks):
        inputs += [*_OWN_FILE, track]
        outputs += [
            "-map",
            f"{number}:0",
            "-vf",
            thumbnails.scaler(plan),
            "-fps_mode",
            "passthrough",
        ]
        outputs += ["-f", "rawvideo", track.with_suffix(".rgb")]
    ffmpeg.run([*inputs, *outputs])
    return [track.with_suffix(".rgb").read_bytes() for track in tracks]


def frame(plan: Plan, track: Path, number: int) -> Image.Image:
    top, raw = plan.rungs[0], track.with_suffix(".rgb")
    rgb = f"scale=in_color_matrix={colour.output_matrix(plan)},format=rgb24"
    filters = f"trim=start_frame={number},{rgb}"
    ffmpeg.run([*_OWN_FILE, track, "-vf", filters, "-frames:v", "1", "-f", "rawvideo", raw])
    return Image.frombytes("RGB", (top.width, top.height), raw.read_bytes())


def snapshot(location: str | Path, seconds: float, folder: Path, track: str = "v:0") -> Image.Image:
    """One picture from a file that is not ours."""
    target, seek = folder / "snapshot.png", ["-ss", f"{seconds:.3f}"] * bool(seconds)
    picked = ["-map", f"0:{track}", "-vf", "scale='min(iw,1920)':-1", "-frames:v", "1"]
    ffmpeg.run([*seek, *ffmpeg.untrusted(location), *picked, *ffmpeg.NO_TAGS, target])
    with Image.open(target) as image:
        return Image.frombytes("RGB", image.size, image.convert("RGB").tobytes())  # without tags
