"""Rejoin the tracks of an MPEG-TS recording whose PID (track id) changes, as after an advert break.

To ffmpeg each PID is a separate track, so the later packets are rewritten to the original PID.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from reelq.media.probe.headers import Json, language
from reelq.media.probe.packets import Packets

_SYNC, _PIDS = 0x47, 2**13
# The sizes that an MPEG-TS packet can have, in bytes: standard, with Blu-ray's timestamp, and with
# DVB's error correction.
_PACKET_SIZES = (188, 192, 204)
# Every MPEG-TS packet starts with the sync byte 0x47, but that value also occurs inside packets. It
# is trusted as a packet's start only if it occurs this many times in a row, one packet apart.
_IN_STEP = 5


def moves(streams: Sequence[Json], packets: Mapping[int, Packets]) -> dict[int, int]:
    """Find the tracks that continue an earlier track of the same codec, after that one has ended.

    Return a map from each such track's index to the index of the track that began the sequence.
    """
    tracks = [s for s in streams if s["index"] in packets and s.get("codec_name")]
    tracks = [s for s in tracks if s.get("codec_type") in ("video", "audio")]
    firsts: list[Json] = []
    last_of: dict[int, Packets] = {}
    found: dict[int, int] = {}
    for track in sorted(tracks, key=lambda each: packets[each["index"]].first_place):
        own = packets[track["index"]]
        ended = [
            first
            for first in firsts
            if first["codec_name"] == track["codec_name"]
            and own.takes_over(last_of[first["index"]])
        ]
        ended.sort(key=lambda first: (language(first) != language(track), pid(first)))
        if ended:
            found[track["index"]] = ended[0]["index"]
        else:
            firsts.append(track)
        last_of[(ended[0] if ended else track)["index"]] = own
    return found


def pid(stream: Json) -> int:
    return int(stream["id"], 16) % _PIDS


def renumbered(blocks: Iterable[bytes], new_pids: Mapping[int, int]) -> Iterator[bytes]:
    """Yield an MPEG-TS stream, with each packet ID (PID) in `new_pids` replaced by its new value.

    `blocks` are successive pieces of the stream, of any size. Bytes outside packets are unchanged.
    """
    table = np.arange(_PIDS, dtype=np.uint16)
    table[list(new_pids)] = list(new_pids.values())
    rest = b""
    for block in blocks:
        data, at = np.frombuffer(bytearray(rest + block), np.uint8), 0
        while run := _next_run(data, at):
            high, low = data[1:][run], data[2:][run]
            pids = table[(high.astype(np.uint16) & 0x1F) << 8 | low]
            high[:], low[:] = high & 0xE0 | pids >> 8, pids & 0xFF
            at = run.stop
        # Hold back the last few packets and put them before the next block. `_next_run` recognises
        # packets only when `_IN_STEP` come in a row, and a short final block alone may have fewer.
        at = max(0, len(data) - 2 * _IN_STEP * max(_PACKET_SIZES))
        yield data[:at].tobytes()
        rest = data[at:].tobytes()
    yield rest


def _next_run(data: np.ndarray, start: int) -> slice | None:
    """Find the next unbroken run of MPEG-TS packets in `data`, from the offset `start`.

    Return a slice that selects the first byte (the sync byte) of each packet, or None.
    """
    is_sync = data[start:-2] == _SYNC
    for first in map(int, np.flatnonzero(is_sync)):
        for size in _PACKET_SIZES:
            if is_sync[first : first + _IN_STEP * size : size].sum() == _IN_STEP:
                in_step = is_sync[first::size]
                count = len(in_step) if in_step.all() else int(in_step.argmin())
                return slice(start + first, start + first + (count - 1) * size + 1, size)
    return None
