"""Make and inspect the single file that people download."""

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
    muxer = _MUXERS[plan.profile.format].split()
    ffmpeg.run([*inputs, *options, "-c", "copy", *ffmpeg.flags(ffmpeg.NO_TAGS), *muxer, target])


def contents(file: Path) -> tuple[int, int]:
    """How many frames a file has, and how many sound tracks that are not empty."""
    # `-skip_frame` keeps ffprobe from decoding any frame, as counting packets is enough.
    tracks = headers.describe(file, "-count_packets", "-skip_frame", "all")["streams"]
    filled = [track for track in tracks if int(track.get("nb_read_packets", 0))]
    frames = sum(int(t["nb_read_packets"]) for t in filled if t["codec_type"] == "video")
    return frames, sum(track["codec_type"] == "audio" for track in filled)
