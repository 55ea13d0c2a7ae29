"""Mark a track as 360° or stereoscopic, with the boxes of Google's Spherical Video V2."""

import struct

from reelq.packaging import fmp4
from reelq.planning.source import Projection

_STEREO_MODES = {"top and bottom": 1, "side by side": 2}
# The start of an MP4 "full box": one byte of version and three of flags, all zero here.
_FULL_BOX = bytes(4)


def marked(init: bytes, projection: Projection) -> bytes:
    angles = (round(angle * 2**16) for angle in projection.pose)
    pose = fmp4.box(b"prhd", _FULL_BOX + struct.pack(">3i", *angles))
    if projection.is_cubemap:
        layout = fmp4.box(b"cbmp", _FULL_BOX + bytes(8))
    else:
        left, top, right, bottom = (int(share * (2**32 - 1)) for share in projection.bounds)
        layout = fmp4.box(b"equi", _FULL_BOX + struct.pack(">4I", top, bottom, left, right))
    boxes = fmp4.box(b"svhd", _FULL_BOX + b"\0") + fmp4.box(b"proj", pose + layout)
    stereo = _FULL_BOX + bytes([_STEREO_MODES.get(projection.stereo, 0)])
    return fmp4.described_with(init, fmp4.box(b"st3d", stereo) + fmp4.box(b"sv3d", boxes))
