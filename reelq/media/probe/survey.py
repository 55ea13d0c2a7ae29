"""A file's headers together with a scan of all its packets."""

from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from pathlib import Path

from reelq.media.probe import headers, sampling
from reelq.media.probe.headers import Headers, Json
from reelq.media.probe.packets import Packets
from reelq.media.probe.sampling import Sampled
from reelq.media.probe.scan import scan
from reelq.planning import clock
from reelq.planning.source import Frames

# The containers used for live broadcasts, in which a track may begin, end or change at any point of
# the file.
BROADCAST_CONTAINERS = ("mpegts", "flv")


@dataclass(frozen=True)
class Survey:
    location: str
    found: Headers
    packets: dict[int, Packets]
    damaged: bool
    # Maps a video track's index to its usual frame size and whether it has closed captions. A track
    # is listed only if some of its frames were already decoded during the packet scan.
    samples: dict[int, Sampled]

    def sample(self, stream: Json, frames: Frames) -> Sampled:
        if stream["index"] in self.samples:
            return self.samples[stream["index"]]
        # Frames are decoded to find the usual frame size and any closed captions. A video with one
        # keyframe needs no decoding for its size, since only a keyframe can change that. It needs
        # none for captions either, if ffprobe reported `closed_captions`; newer versions omit it.
        if len(frames.keyframes) == 1 and "closed_captions" in stream:
            return Sampled({}, bool(stream["closed_captions"]))
        return sampling.at(self.location, stream, frames.times[0], frames.end - frames.times[0])

    @property
    def pictures(self) -> list[Json]:
        """The video tracks that have frames and are not cover art, with the default track first."""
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
    """Read a file's headers, and the timestamp and size of every packet.

    For an MP4 file, `index_only` may be a local copy that has the index but no media. Packets are
    then listed from that copy, so the file itself need not be read in full.
    """
    with ThreadPool(1) as pool:  # ffprobe is slow to start, so scan while reading the headers.
        scanning = pool.apply_async(
            scan, [str(index_only or location)], {"index_only": bool(index_only)}
        )
        found = headers.read(location)
        samples = _early_samples(location, found)
        survey = Survey(location, found, *scanning.get(), samples)
    for stream in survey.pictures + survey.sounds:
        # An MP4 track without `nb_frames` is in a fragmented MP4. In such a file, ffmpeg flags the
        # packets that follow a timestamp reset as not to be shown. Clear that flag, so that they
        # are kept.
        if found.container == "mov" and "nb_frames" not in stream:
            survey.packets[stream["index"]].hide_only_the_start()
    is_incomplete = max(survey.packets, default=0) >= len(found.streams) or not all(
        map(headers.is_decodable, survey.pictures + survey.sounds)
    )
    if is_incomplete and found.container in (*BROADCAST_CONTAINERS, "mpeg"):
        return replace(survey, found=headers.read(location, deeply=True))
    return survey


def _early_samples(location: str, found: Headers) -> dict[int, Sampled]:
    """Decode a few frames of a long MP4, to find its usual frame size and any closed captions.

    Spreading those frames over the video requires its duration. An MP4 header's duration can be
    trusted, so this function need not wait for the packet scan. Other files get an empty result.
    """
    if found.container != "mov" or (seconds := found.seconds or 0) < 10:
        return {}
    firsts = filter(headers.is_decodable, found.of_type("video")[:1])
    return {
        s["index"]: sampling.at(location, s, float(s.get("start_time", 0)), seconds) for s in firsts
    }
