"""Make the files that recorders, broadcasters and editors write, and that ffmpeg itself will not."""

import itertools
import re
import struct

from tests.harness import media

_CODING = "-c:v libx264 -preset superfast -pix_fmt yuv420p -g 30 -c:a aac"
_FRAGMENTS = "-bf 0 -f mp4 -movflags empty_moov+frag_keyframe+default_base_moof+skip_trailer"
# For each container: its options, and where a file's media starts.
_STREAMS = {
    "flv": ("-f flv -flvflags no_duration_filesize+no_metadata+no_sequence_end", rb"(?<=^.{13})"),
    "mkv": ("-f matroska -live 1", rb"\x1f\x43\xb6\x75"),
    "mp4": (_FRAGMENTS, rb"....moof"),
    "ts": ("-f mpegts", rb"^"),
}


def joined(good, target, *options, seconds=3):
    """Record `good` in parts, each with its options and a clock from 0, one after another."""
    container, media_start = _STREAMS[target.suffix[1:]]
    with target.open("wb") as file:
        for n, own in enumerate(options):
            part = f"-ss {n * seconds} -t {seconds} -i {good} {_CODING} {container} {own} -"
            data = media.ffmpeg(part).stdout
            file.write(data[re.search(media_start, data, re.DOTALL).start() :] if n else data)
    return target


def retimed(good, target, picture="0", sound="0", *, decoded_too=True):
    """Add an expression's seconds to the times of each track's packets."""

    def shift(seconds):
        decoded = f"DTS+({seconds})/TB" if decoded_too else "DTS"
        return f"\"setts=pts='PTS+({seconds})/TB':dts='{decoded}'\""

    media.ffmpeg(f"-i {good} -c copy -bsf:v {shift(picture)} -bsf:a {shift(sound)}", target)
    return target


def box(kind, *parts):
    return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)


def describe_track(path, added, codec=b"avc1"):
    """Add boxes to the first track's description, in an MP4 file whose index is at its end."""
    data = bytearray(path.read_bytes())
    at = data.rindex(b"moov")
    for kind in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", codec):
        at = data.index(kind, at)
        [size] = struct.unpack_from(">I", data, at - 4)
        struct.pack_into(">I", data, at - 4, size + len(added))
    data[at - 4 + size : at - 4 + size] = added
    path.write_bytes(data)
    return path


def with_matrix(path, a, b, c, d):
    data = bytearray(path.read_bytes())
    at = data.index(b"tkhd") + 44
    data[at : at + 20] = struct.pack(">5i", a << 16, b << 16, 0, c << 16, d << 16)
    path.write_bytes(data)
    return path


def crop_matroska(path, left, top, right, bottom):
    """The crop takes the place of the colour tags and what follows them in the picture's header."""
    data = path.read_bytes()
    sides = zip(b"\xcc\xbb\xdd\xaa", (left, top, right, bottom), strict=True)
    crop = b"".join(bytes([0x54, side, 0x81, pixels]) for side, pixels in sides)
    found = re.search(rb"\x55\xb0([\x80-\xff])", data)
    room = 3 + found[1][0] - 0x80
    filler = bytes([0xEC, 0x80 + room - len(crop) - 2]).ljust(room - len(crop), b"\0")
    path.write_bytes(data[: found.start()] + crop + filler + data[found.start() + room :])
    return path


def _caption_pairs(text):
    """One pair for each frame: load the text off screen, show it, and much later erase it."""

    def commands(*codes):
        return [bytes([0x14, code]) for code in codes for _ in range(2)]

    words = re.findall(b"..", text.encode() + b" ")
    pairs = [*commands(0x20, 0x2E, 0x70), *words, *commands(0x2F)]
    pairs += [bytes(2)] * (45 - len(pairs)) + commands(0x2C)
    for pair in itertools.chain(pairs, itertools.repeat(bytes(2))):
        yield bytes(byte | (0x80 if byte.bit_count() % 2 == 0 else 0) for byte in pair)


def with_closed_captions(target, codec, text):
    """`codec` is h264 or mpeg2video. The caption is shown for a second, from about 0.5 s."""
    scene = f"{media.pattern(rate='30000/1001', seconds=2)} -bf 0 -g 15"
    pairs = _caption_pairs(text)
    if codec == "h264":
        raw, place = f"{scene} {media.X264} -threads 1 -f h264 -", rb"\0\0\x01[\x65\x41]"
        head, tail = b"\0\0\x01\x06\x04\x0e\xb5\x00\x31", b"\x80"
    else:
        raw, place = f"{scene} -f mpeg2video -", rb"\0\0\x01\x01"
        head, tail = b"\0\0\x01\xb2", b""

    def captioned(found):
        return head + b"GA94\x03\x41\xff\xfc" + next(pairs) + b"\xff" + tail + found[0]

    (stream := target.with_suffix(".raw")).write_bytes(
        re.sub(place, captioned, media.ffmpeg(raw).stdout)
    )
    media.ffmpeg(f"-fflags +genpts -r 30000/1001 -i {stream} -c copy", target)
    return target
