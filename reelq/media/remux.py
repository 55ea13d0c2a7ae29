"""Give a file an index and one unbroken clock, so that each chunk can seek straight to its part."""

from pathlib import Path

from reelq.media import ffmpeg
from reelq.media.headers import Headers
from reelq.media.probe import TEXT_SUBTITLES, decodable_sound

_UNINDEXED = ("mpegts", "mpeg", "flv", "wtv")
_CUES = bytes.fromhex("53ab841c53bb6b")  # a Matroska seek entry that points to the index
# Matroska can hold these as they are. Other sound is converted to FLAC, which loses nothing.
_SOUND_THAT_FITS = ("aac", "ac3", "eac3", "mp2", "mp3", "opus", "vorbis", "flac", "dts")


def is_needed(found: Headers, head: bytes) -> bool:
    """`head` is the file's first few kilobytes. Browsers record Matroska without an index."""
    if found.container == "matroska":
        return _CUES not in head or found.seconds is None
    return found.container in _UNINDEXED


def remux(location: str, found: Headers, target: Path) -> bool:
    """Copy the usable tracks into Matroska, and return whether the source is damaged.

    ffmpeg closes jumps and rollovers in the timestamps as it copies.
    """
    tracks: list[str] = []
    for stream in found.streams:
        codec = stream.get("codec_name")
        match stream.get("codec_type"):
            case "video" if stream.get("width") and not stream["disposition"]["attached_pic"]:
                codec = "copy"
            case "audio" if decodable_sound(stream):
                codec = "copy" if codec in _SOUND_THAT_FITS else "flac"
            case "subtitle" if codec in TEXT_SUBTITLES:
                codec = "srt"
            case _:
                continue
        tracks += ["-map", f"0:{stream['index']}", f"-c:{len(tracks) // 4}", codec]
    # Matroska needs a timestamp on every packet, and `genpts` works out those that are missing.
    source = ["-fflags", "+genpts", *ffmpeg.untrusted(location)]
    return ffmpeg.shows_damage(ffmpeg.run([*source, *tracks, "-f", "matroska", target]))
