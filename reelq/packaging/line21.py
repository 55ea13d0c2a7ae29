"""Extract CEA-608 closed captions from the user data in a video stream's frames.

They are written in the SCC caption format, which ffmpeg can read.
"""

import re
from collections.abc import Iterable, Iterator

# These patterns match the header that precedes closed captions in a video's user data, in ATSC
# broadcasts and on DVDs. The captured byte says how many 3-byte blocks follow the header. Each
# block has one marker byte and two caption bytes.
_ATSC = re.compile(rb"GA94\x03(.).", re.DOTALL)
_DVD = re.compile(rb"CC\x01\xf8(.)", re.DOTALL)
_FRAME_SECONDS = 1001 / 30000
_PADDING, _ERASE = b"\x80\x80", b"\x94\x2c"


def pairs(time: float, user_data: bytes) -> Iterator[tuple[float, bytes]]:
    """Yield each two-byte CEA-608 caption code in a video packet's user data, with its time.

    CEA-608 has a data stream for each interlaced field. Only the first has the main captions.
    """
    for found in _ATSC.finditer(user_data):
        blocks = _blocks(user_data, found.end(), found[1][0] & 0x1F)
        # The marker byte's low three bits are 4 if the pair is valid and belongs to the first
        # field.
        yield from ((time, block[1:]) for block in blocks if block[0] & 7 == 4)
    # A DVD stores the captions for a whole GOP in its first packet, alternating the two fields.
    for found in _DVD.finditer(user_data):
        flags = found[1][0]
        blocks = _blocks(user_data, found.end(), 2 * (flags >> 1 & 0x1F))
        first_field = blocks[0 if flags & 0x80 else 1 :: 2]
        yield from ((time + n * _FRAME_SECONDS, block[1:]) for n, block in enumerate(first_field))


def _blocks(data: bytes, start: int, count: int) -> list[bytes]:
    end = min(start + 3 * count, len(data) - 2)
    return [data[at : at + 3] for at in range(start, end, 3)]


def scc(timed: Iterable[tuple[float, bytes]], end: float) -> str:
    """Write two-byte CEA-608 caption codes, each with its time, as an SCC caption file.

    When ffmpeg reads the file, it outputs a caption only once that caption is erased or replaced.
    So an erase command is added at the time `end`, or the last caption would be lost.
    """
    shown = sorted((each for each in timed if each[1] != _PADDING), key=lambda each: each[0])
    lines = (f"{_timecode(time)}\t{pair.hex()}" for time, pair in (*shown, (end, _ERASE)))
    return "\n\n".join(["Scenarist_SCC V1.0", *lines, ""])


def _timecode(time: float) -> str:
    seconds, frames = divmod(max(0, round(time * 30)), 30)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}:{frames:02}"
