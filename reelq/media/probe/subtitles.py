"""Read a source's text subtitles or closed captions, in whatever format, as cues."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from reelq.base import text
from reelq.media import ffmpeg
from reelq.packaging import ass, captions, line21
from reelq.packaging.captions import Cue
from reelq.planning.source import Subtitle

TEXT_CODECS = ("subrip", "srt", "ass", "ssa", "mov_text", "webvtt", "text", "eia_608")
# The subtitle codecs that are extracted without conversion, each with ffmpeg's format for it.
# ffmpeg's conversions would lose words and speakers' names.
COPIED_FORMATS = {"ass": "ass", "subrip": "srt", "webvtt": "webvtt"}
# For each video codec, the type number of the bitstream unit that carries closed captions: an SEI
# NAL unit in H.264 and HEVC, and user data in MPEG-2.
CAPTION_UNITS = {"h264": 6, "hevc": 39, "mpeg2video": 0xB2}


def extract(track: Subtitle, inputs: ffmpeg.Arguments, end: float, folder: Path) -> list[Cue]:
    """Read a track's cues, with the file's own timestamps. `end` is the file's last timestamp."""
    index, target = track.index, folder / "subtitles"
    if track.codec in CAPTION_UNITS:
        timed = _closed_captions(track, inputs, folder)
        (folder / "scc").write_text(line21.scc(timed, end))
        inputs, index = ["-f", "scc", "-i", folder / "scc"], 0
    form = COPIED_FORMATS.get(track.codec, "ass")
    codec = "copy" if track.codec in COPIED_FORMATS else "ass"
    ffmpeg.run(["-copyts", *inputs, "-map", f"0:{index}", "-c:s", codec, "-f", form, target])
    content = text.decode(target.read_bytes(), track.language)
    return ass.parse(content) if form == "ass" else captions.parse(content)


def _closed_captions(
    track: Subtitle, inputs: ffmpeg.Arguments, folder: Path
) -> Iterator[tuple[float, bytes]]:
    """Yield the CEA-608 closed captions of a video track, as byte pairs with their times.

    Decoding the video to get them would cost a third as much as encoding it. So a bitstream filter
    keeps just the units that carry captions. One ffmpeg output gets those bytes, and the other
    lists each packet's timestamp and size.
    """
    only_user_data = f"filter_units=pass_types={CAPTION_UNITS[track.codec]}"
    copy = ["-map", f"0:{track.index}", "-c", "copy", "-bsf:v", only_user_data]
    data, listing = folder / "user-data", folder / "packets"
    ffmpeg.run(
        ["-copyts", *inputs, *copy, "-f", "rawvideo", data, *copy, "-f", "framecrc", listing]
    )
    tick = Fraction(1)
    with data.open("rb") as packets, listing.open() as lines:
        for line in lines:
            if line.startswith("#tb"):
                tick = Fraction(line.split()[-1])
            elif not line.startswith("#"):
                _, _, time, _, size, *_ = line.split(",")
                yield from line21.pairs(float(int(time) * tick), packets.read(int(size)))
