"""Commands that read finished segments: the downloadable file, the poster, sampled frames."""

from collections.abc import Sequence
from pathlib import Path

import langcodes
from PIL import Image

from reelq.core.plan import LEAD_SECONDS, Plan
from reelq.media import ffmpeg, picture, probe
from reelq.media.chunk import thumbnail_filter

_MUXERS = {
    "mp4": "-f mp4 -movflags +faststart",
    "m4a": "-f ipod -movflags +faststart",
    "webm": "-f webm -cues_to_front 1",
    "flv": "-f flv -flvflags add_keyframe_index",
    "mp3": "-f mp3",
}
# Our own files need no decoding to be understood.
_OWN_FILE = ["-f", "mp4", "-probesize", "32", "-analyzeduration", "1", "-threads", "1", "-i"]


def join(plan: Plan, tracks: Sequence[Path], target: Path) -> None:
    """Put the top rung and the sounds into one file, bit for bit."""
    inputs: ffmpeg.Arguments = ["-copyts"]
    options = []
    for number, track in enumerate(tracks):
        inputs += ["-itsoffset", str(-LEAD_SECONDS), "-f", "mp4", "-i", track]
        options += ["-map", f"{number}:0"]
    for number, sound in enumerate(plan.sounds):
        language = langcodes.Language.get(sound.source.language).to_alpha3()
        options += [f"-metadata:s:a:{number}", f"language={language}"]
        options += [f"-disposition:a:{number}", "0" if number else "default"]
    muxer = _MUXERS[plan.profile.format].split()
    ffmpeg.run([*inputs, *options, "-c", "copy", *ffmpeg.NO_TAGS, *muxer, target])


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
            thumbnail_filter(plan),
            "-fps_mode",
            "passthrough",
        ]
        outputs += ["-f", "rawvideo", track.with_suffix(".rgb")]
    ffmpeg.run([*inputs, *outputs])
    return [track.with_suffix(".rgb").read_bytes() for track in tracks]


def frame(plan: Plan, track: Path, number: int) -> Image.Image:
    top, raw = plan.rungs[0], track.with_suffix(".rgb")
    rgb = f"scale=in_color_matrix={picture.output_matrix(plan)},format=rgb24"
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


def subtitles(inputs: ffmpeg.Arguments, index: int, folder: Path) -> str:
    target = folder / "subtitles.vtt"
    ffmpeg.run(["-copyts", *inputs, "-map", f"0:{index}", target])
    return target.read_text("utf-8", errors="replace")


def contents(file: Path) -> tuple[int, int]:
    """How many frames a file has, and how many sound tracks that are not empty."""
    tracks = probe.describe(file, "-count_packets", "-skip_frame", "all")["streams"]
    counts = [(track["codec_type"], int(track.get("nb_read_packets", 0))) for track in tracks]
    return sum(n for kind, n in counts if kind == "video"), sum(
        k == "audio" and n > 0 for k, n in counts
    )
