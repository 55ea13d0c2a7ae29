"""Read a source's text subtitles, in whatever format, as WebVTT."""

from pathlib import Path

from reelq.media import ffmpeg


def extract(inputs: ffmpeg.Arguments, index: int, folder: Path) -> str:
    target = folder / "subtitles.vtt"
    # `-copyts` keeps the cues on the source's clock, from which the caller shifts them.
    ffmpeg.run(["-copyts", *inputs, "-map", f"0:{index}", target])
    return target.read_text("utf-8", errors="replace")
