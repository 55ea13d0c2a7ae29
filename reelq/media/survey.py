"""A file's headers together with a scan of all its packets."""

from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path

from reelq.media import headers
from reelq.media.headers import Headers, Json
from reelq.media.packets import Packets
from reelq.media.scan import scan
from reelq.planning import clock

BROADCAST_CONTAINERS = ("mpegts", "flv")  # Their tracks may begin, end and change at any point.


@dataclass(frozen=True)
class Survey:
    location: str
    found: Headers
    packets: dict[int, Packets]
    damaged: bool

    @property
    def pictures(self) -> list[Json]:
        """Those that have frames and are no cover art. The default one is first."""
        streams = self.found.of_type("video")
        return [s for s in streams if self._shows(s) and not s["disposition"]["attached_pic"]]

    @property
    def sounds(self) -> list[Json]:
        return list(filter(self._shows, self.found.of_type("audio")))

    @property
    def clocks(self) -> dict[int, clock.Track]:
        tracks = ((s, self.packets[s["index"]]) for s in self.pictures + self.sounds)
        return {
            stream["index"]: clock.Track(own.times, own.visible, bool(stream.get("has_b_frames")))
            for stream, own in tracks
        }

    def _shows(self, stream: Json) -> bool:
        return stream["index"] in self.packets and any(self.packets[stream["index"]].visible)


def take(location: str, index_only: Path | None = None) -> Survey:
    """`index_only` is a copy of an MP4 file without its packets, which is scanned in its place."""
    with ThreadPool(1) as pool:  # ffprobe is slow to start, so the two run side by side.
        scanning = pool.apply_async(
            scan, [str(index_only or location)], {"index_only": bool(index_only)}
        )
        found = headers.read(location)
        survey = Survey(location, found, *scanning.get())
    for stream in survey.pictures + survey.sounds:
        # Only a fragmented MP4 file has no count. Where its clock resets, ffmpeg hides the packets.
        if found.container == "mov" and "nb_frames" not in stream:
            survey.packets[stream["index"]].hide_only_the_start()
    is_incomplete = max(survey.packets, default=0) >= len(found.streams) or not all(
        map(headers.is_decodable, survey.pictures + survey.sounds)
    )
    if is_incomplete and found.container in (*BROADCAST_CONTAINERS, "mpeg"):
        return Survey(location, headers.read(location, deeply=True), survey.packets, survey.damaged)
    return survey
