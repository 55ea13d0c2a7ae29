"""Read codec strings and frame types from H.264 and AV1 streams.

In this module, `setup` is the decoder configuration: the content of an MP4 `avcC` or `av1C` box.
"""

from collections.abc import Iterator, Sequence

from reelq.packaging.fmp4 import Sample


def av1_string(setup: bytes) -> str:
    """The AV1 codec string for manifests, which gives the profile, level, tier and bit depth."""
    profile, level = divmod(setup[1], 32)
    tier, depth = "H" if setup[2] & 0x80 else "M", 10 if setup[2] & 0x40 else 8
    return f"av01.{profile}.{level:02}{tier}.{depth:02}"


# The NAL unit types for a non-IDR slice, an IDR slice, and the two parameter sets.
_SLICE, _IDR, _SPS, _PPS = 1, 5, 7, 8


def h264_string(setup: bytes) -> str:
    """The H.264 codec string for manifests, which gives the profile, constraints and level."""
    return f"avc1.{setup[1:4].hex()}"


def _units(frame: bytes, setup: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each NAL unit's type, and its bytes including the length that precedes it."""
    at, length_size = 0, (setup[4] & 3) + 1
    while at + length_size < len(frame):
        end = at + length_size + int.from_bytes(frame[at : at + length_size])
        yield frame[at + length_size] & 31, frame[at:end]
        at = end


def stands_alone(frames: Sequence[Sample], setup: bytes) -> bool:
    """Whether these H.264 frames can be decoded without any earlier ones.

    Every keyframe must be an IDR frame. The container's keyframe flag does not prove that, as it is
    also set on recovery points, which need earlier frames. Any parameter sets (SPS and PPS) in a
    keyframe must also be in `setup`, the track's `avcC` box. They may not be, as when the frame
    size changes midway.
    """
    length_size = (setup[4] & 3) + 1
    keyframes = [list(_units(frame.data, setup)) for frame in frames if frame.key]
    return frames[0].key and all(
        any(kind == _IDR for kind, _ in units)
        and all(u[length_size:].rstrip(b"\0") in setup for kind, u in units if kind in (_SPS, _PPS))
        for units in keyframes
    )


def only_pictures(frame: Sample, setup: bytes) -> Sample:
    """Remove all NAL units from an H.264 frame except picture data (slices) and parameter sets.

    Other units, such as SEI messages, may reveal a camera's make and location.
    """
    kept = (unit for kind, unit in _units(frame.data, setup) if kind in (_SLICE, _IDR, _SPS, _PPS))
    return frame._replace(data=b"".join(kept))
