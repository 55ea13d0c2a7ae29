"""Remux an output's tracks into the single file that people download."""

import re
from collections.abc import Sequence
from pathlib import Path

import langcodes

from reelq.media import ffmpeg
from reelq.media.encode import encoders
from reelq.planning.chunks import SEGMENT_SECONDS
from reelq.planning.formats import Format
from reelq.planning.plan import LEAD_SECONDS, Plan

# ffmpeg's muxer options for MP4 and related formats. `faststart` puts the index at the front, so a
# player can seek before it has the whole file. `chunk_duration` interleaves the tracks every half
# second instead of every frame. The file holds the same media as the streaming segments, so
# `packaging.stitching` stores it as a list of byte ranges in those segments, and every switch
# between tracks makes that list longer.
_LIKE_MP4 = "-movflags +faststart -chunk_duration 500000"
_MUXERS: dict[Format, str] = {
    "mp4": f"-f mp4 {_LIKE_MP4}",
    "mov": f"-f mov {_LIKE_MP4}",
    "3gp": f"-f 3gp {_LIKE_MP4}",
    "m4a": f"-f ipod {_LIKE_MP4}",
    "webm": "-f webm -cues_to_front 1",
    "mkv": "-f matroska -cues_to_front 1",
    "flv": "-f flv -flvflags add_keyframe_index",
    "ogg": "-f ogg",
    "wmv": "-f asf",
    "mp3": "-f mp3",
    "aac": "-f adts",
}


def join(plan: Plan, tracks: Sequence[Path], target: Path) -> None:
    """Remux the largest video rendition and the audio tracks into one downloadable file.

    A track is re-encoded only if the file needs a codec that segments cannot hold, such as Theora.
    """
    inputs: ffmpeg.Arguments = ["-copyts"]
    options = []
    # The timestamps in our segments start at LEAD_SECONDS, but a downloaded file must start at 0.
    # An MPEG-TS file is the exception, as it is also streamed as one rendition of an HLS stream. It
    # keeps the segments' timestamps, so that a player can switch renditions without a jump.
    offset = 0 if plan.profile.format == "ts" else -LEAD_SECONDS
    for number, track in enumerate(tracks):
        inputs += ["-itsoffset", str(offset), "-f", "mp4", "-i", track]
        options += ["-map", f"{number}:0"]
    for number, sound in enumerate(plan.sounds):
        language = langcodes.Language.get(sound.source.language).to_alpha3()
        options += [f"-metadata:s:a:{number}", f"language={language}"]
        options += [f"-disposition:a:{number}", "0" if number else "default"]
    tags = dict(ffmpeg.NO_TAGS)
    if plan.chapters:
        (listed := tracks[0].with_name("chapters")).write_text(_chapters(plan), "utf-8")
        inputs += ["-f", "ffmetadata", "-i", listed]
        # `-map_metadata -1` would drop the chapter titles too, so take the chapter file's metadata.
        tags |= {"map_chapters": len(tracks), "map_metadata": len(tracks)}
    # Without `-strict unofficial`, ffmpeg would not write 360° projection metadata to an MP4 file.
    options += ffmpeg.flags({**_codecs(plan), **tags, "strict": "unofficial"})
    ffmpeg.run([*inputs, *options, *_muxer(plan, target)])


def without_chapters(plan: Plan, download: Path, target: Path) -> None:
    """Remux a downloadable file that `join` made, keeping its video and audio but no chapters."""
    tracks = ["-map", "0:v?", "-map", "0:a?"]
    options = ffmpeg.flags(
        {"c": "copy", "map_chapters": -1, "fflags": "+bitexact", "strict": "unofficial"}
    )
    ffmpeg.run(["-copyts", "-i", download, *tracks, *options, *_muxer(plan, target)])


def _codecs(plan: Plan) -> ffmpeg.Options:
    options: dict[str, str | int] = {"c:v": "copy", "c:a": "copy"}
    if plan.rungs and plan.profile.recodes_picture:
        options |= encoders.old_video(plan)
    if plan.sounds and plan.profile.recodes_sound:
        options |= encoders.old_audio(plan.profile, plan.sounds[0].channels)
        # The audio being re-encoded comes from our streaming segments, and begins with their
        # encoder's priming samples. Those lie before time 0, and are dropped.
        options["af"] = "atrim=start=0"
    return options


def _muxer(plan: Plan, target: Path) -> ffmpeg.Arguments:
    """ffmpeg's output arguments for the downloadable file's container format.

    For MPEG-TS, ffmpeg also writes an HLS playlist, whose segments are byte ranges of `target`.
    """
    if plan.profile.format != "ts":
        return [*_MUXERS[plan.profile.format].split(), target]
    # ffmpeg ends a segment at the first keyframe after `hls_time` seconds. So for video, `hls_time`
    # is set to less than the wanted segment length, or ffmpeg could pass the keyframe at which the
    # segment should end. In an audio-only file, every packet is a keyframe.
    seconds = plan.profile.segment_seconds or SEGMENT_SECONDS
    if plan.rungs and (stride := plan.keyframe_stride):
        seconds = plan.time_of(max(1, round(seconds * plan.rate) // stride) * stride) - 1e-6
    elif plan.rungs:
        seconds /= 2
    hls = {"hls_time": f"{seconds:.6f}", "hls_playlist_type": "vod", "hls_flags": "single_file"}
    playlist = target.with_suffix(".m3u8")
    return ["-f", "hls", *ffmpeg.flags(hls), "-hls_segment_filename", target, playlist]


def _chapters(plan: Plan) -> str:
    lines = [";FFMETADATA1"]
    for chapter in plan.chapters:
        start, end = round(1000 * chapter.start), round(1000 * chapter.end)
        # A title that ends in a backslash gets a space, or ffmpeg would join the next line to it.
        title = re.sub(r"([=;#\\])", r"\\\1", chapter.title) + " " * chapter.title.endswith("\\")
        lines += ["[CHAPTER]", "TIMEBASE=1/1000", f"START={start}", f"END={end}", f"title={title}"]
    return "\n".join([*lines, ""])


def sound_bytes(file: Path, folder: Path) -> int:
    """The size in bytes of the file's first audio track, measured by copying out its packets.

    The bitrate in the header is no substitute, as it may be only what the encoder aimed for.
    """
    packets = folder / "packets"
    ffmpeg.run([*ffmpeg.untrusted(file), "-map", "0:a:0", "-c", "copy", "-f", "data", packets])
    return packets.stat().st_size
