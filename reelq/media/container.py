"""Make and inspect the single file that people download."""

import re
from collections.abc import Sequence
from pathlib import Path

import langcodes

from reelq.media import ffmpeg, headers
from reelq.planning.plan import LEAD_SECONDS, Plan

# The flags put each format's index at the front, so a player can seek before it has the whole file.
_MUXERS = {
    "mp4": "-f mp4 -movflags +faststart",
    "m4a": "-f ipod -movflags +faststart",
    "webm": "-f webm -cues_to_front 1",
    "flv": "-f flv -flvflags add_keyframe_index",
    "mp3": "-f mp3",
}


def join(plan: Plan, tracks: Sequence[Path], target: Path) -> None:
    """Put the top rung and the sounds into one file, without encoding them again."""
    inputs: ffmpeg.Arguments = ["-copyts"]
    options = []
    for number, track in enumerate(tracks):
        # Segments put the video's start at LEAD_SECONDS, and the file must have it at 0.
        inputs += ["-itsoffset", str(-LEAD_SECONDS), "-f", "mp4", "-i", track]
        options += ["-map", f"{number}:0"]
    for number, sound in enumerate(plan.sounds):
        language = langcodes.Language.get(sound.source.language).to_alpha3()
        options += [f"-metadata:s:a:{number}", f"language={language}"]
        options += [f"-disposition:a:{number}", "0" if number else "default"]
    tags = dict(ffmpeg.NO_TAGS)
    if plan.chapters:
        (listed := tracks[0].with_name("chapters")).write_text(_chapters(plan), "utf-8")
        inputs += ["-f", "ffmetadata", "-i", listed]
        # Our own tracks have no tags, and leaving all out would leave out the chapters' titles.
        tags |= {"map_chapters": len(tracks), "map_metadata": len(tracks)}
    # Without `unofficial`, an MP4 file would not keep its 360° projection.
    muxer = ["-strict", "unofficial", *_MUXERS[plan.profile.format].split()]
    ffmpeg.run([*inputs, *options, "-c", "copy", *ffmpeg.flags(tags), *muxer, target])


def _chapters(plan: Plan) -> str:
    lines = [";FFMETADATA1"]
    for chapter in plan.chapters:
        start, end = round(1000 * chapter.start), round(1000 * chapter.end)
        # A space follows the title, or ffmpeg would join the next line to one that ends in `\\`.
        title = re.sub(r"([=;#\\])", r"\\\1", chapter.title) + " " * chapter.title.endswith("\\")
        lines += ["[CHAPTER]", "TIMEBASE=1/1000", f"START={start}", f"END={end}", f"title={title}"]
    return "\n".join([*lines, ""])


def contents(file: Path) -> tuple[int, int]:
    """How many frames a file has, and how many sound tracks that are not empty."""
    # `-skip_frame` keeps ffprobe from decoding any frame, as counting packets is enough.
    tracks = headers.describe(file, "-count_packets", "-skip_frame", "all")["streams"]
    filled = [track for track in tracks if int(track.get("nb_read_packets", 0))]
    frames = sum(int(t["nb_read_packets"]) for t in filled if t["codec_type"] == "video")
    return frames, sum(track["codec_type"] == "audio" for track in filled)
