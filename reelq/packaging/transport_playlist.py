"""HLS playlists for old players that need MPEG-TS.

The segments are byte ranges of one file, or separate files when uploaded to a user's destination.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Part(NamedTuple):
    seconds: float
    start: int
    size: int


def read(playlist: str) -> list[Part]:
    found = re.findall(r"#EXTINF:([\d.]+),\n#EXT-X-BYTERANGE:(\d+)@(\d+)", playlist)
    return [Part(float(seconds), int(start), int(size)) for seconds, size, start in found]


def peak_bitrate(parts: Sequence[Part]) -> int:
    """The highest bitrate of any HLS segment in `parts`, in bits per second.

    A short last segment is measured together with the one before. Measured alone, its keyframe
    would give it a misleadingly high bitrate.
    """
    runs = [[part] for part in parts]
    if len(runs) > 1 and parts[-1].seconds < parts[-2].seconds / 2:
        runs[-2:] = [[*parts[-2:]]]
    return 1 + max(
        int(8 * sum(p.size for p in run) / max(sum(p.seconds for p in run), 0.01)) for run in runs
    )


def of_ranges(parts: Sequence[Part], url: str) -> str:
    return _text(parts, (f"#EXT-X-BYTERANGE:{p.size}@{p.start}\n{url}" for p in parts), version=4)


def of_files(parts: Sequence[Part], urls: Iterable[str]) -> str:
    return _text(parts, urls, version=3)


def _text(parts: Sequence[Part], places: Iterable[str], version: int) -> str:
    lines = [
        "#EXTM3U",
        f"#EXT-X-VERSION:{version}",
        f"#EXT-X-TARGETDURATION:{max(1, *(int(part.seconds + 0.5) for part in parts))}",
        "#EXT-X-PLAYLIST-TYPE:VOD",
        *(f"#EXTINF:{p.seconds:.6f},\n{place}" for p, place in zip(parts, places, strict=True)),
        "#EXT-X-ENDLIST",
    ]
    return "\n".join([*lines, ""])
