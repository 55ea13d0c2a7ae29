"""The little that must be read from H.264 itself."""

from collections.abc import Iterator, Sequence

from reelq.packaging.fmp4 import Sample

_SLICE, _IDR, _SPS, _PPS = 1, 5, 7, 8


def codec_string(setup: bytes) -> str:
    return f"avc1.{setup[1:4].hex()}"


def _units(frame: bytes, setup: bytes) -> Iterator[tuple[int, bytes]]:
    """Each NAL unit's type, and its bytes with the length before them."""
    at, length_size = 0, (setup[4] & 3) + 1
    while at + length_size < len(frame):
        end = at + length_size + int.from_bytes(frame[at : at + length_size])
        yield frame[at + length_size] & 31, frame[at:end]
        at = end


def stands_alone(frames: Sequence[Sample], setup: bytes) -> bool:
    """Whether a decoder that has only `setup` can start here.

    Containers also flag recovery points as keyframes, and a stream may change its size midway.
    """
    length_size = (setup[4] & 3) + 1
    keyframes = [list(_units(frame.data, setup)) for frame in frames if frame.key]
    return frames[0].key and all(
        any(kind == _IDR for kind, _ in units)
        and all(u[length_size:].rstrip(b"\0") in setup for kind, u in units if kind in (_SPS, _PPS))
        for units in keyframes
    )


def only_pictures(frame: Sample, setup: bytes) -> Sample:
    """Cameras write their make, and even their place, in units between the pictures."""
    kept = (unit for kind, unit in _units(frame.data, setup) if kind in (_SLICE, _IDR, _SPS, _PPS))
    return frame._replace(data=b"".join(kept))
