"""Compute the times of an output's audio packets and segments before any audio is encoded.

A long track is encoded in separate parts. Each part is encoded with spare packets on each side,
which are then dropped. Its packets fall where they would if the whole track were encoded at once,
so the parts join without a click.
"""

import math
from typing import NamedTuple

from reelq.planning.chunks import SEGMENT_SECONDS
from reelq.planning.plan import LEAD_SECONDS, Plan, SoundPlan

# When an audio track is encoded in separate parts, this many extra packets are encoded on each side
# of a part and then dropped, so that the encoder's warm-up and final flush are not heard.
SPARE_PACKETS = 12
_PACKET_SAMPLES = {"aac": 1024, "opus": 960, "mp3": 1152}
_PRIMING = {"aac": 1024, "opus": 312, "mp3": 1105}  # Each encoder's delay, in samples.
_SEEKABLE_CONTAINERS = ("mov", "matroska", "wav", "flac")


def can_seek(plan: Plan, sound: SoundPlan) -> bool:
    """Whether ffmpeg can seek in this source's audio exactly to the sample.

    If not, each separately encoded part of the track must decode the source from its start.
    """
    is_even = all(member.packet_grid for member in sound.source.members)
    return plan.container in _SEEKABLE_CONTAINERS and is_even


class SoundGrid(NamedTuple):
    """The positions of the packets and segments in one separately encoded part of an audio track.

    Times are the segments' own timestamps, counted in audio samples. On that timeline, playback
    starts at `LEAD_SECONDS` seconds, not at 0.
    """

    plan: Plan
    sound: SoundPlan

    @property
    def rate(self) -> int:
        return self.sound.sample_rate

    @property
    def packet_samples(self) -> int:
        return _PACKET_SAMPLES[self.plan.profile.sound_codec]

    @property
    def segment_packets(self) -> int:
        return SEGMENT_SECONDS * self.rate // self.packet_samples

    @property
    def track_start(self) -> int:
        """The time of the track's first packet, usually a little before the video starts."""
        if self.sound.copied:
            assert self.sound.source.gapless_from is not None
            early = self.plan.origin - self.sound.source.gapless_from
            return round((LEAD_SECONDS - early) * self.rate)
        return LEAD_SECONDS * self.rate - _PRIMING[self.plan.profile.sound_codec]

    @property
    def track_packets(self) -> int:
        """How many packets the whole track should have.

        The encoder may write a few more or fewer, which changes only the last segment's length.
        """
        end = (LEAD_SECONDS + self.plan.seconds) * self.rate
        return math.ceil((end - self.track_start) / self.packet_samples)

    @property
    def segments(self) -> range:
        """The numbers, within the whole audio track, of the segments that this part covers.

        A short remainder at the track's end is added to the last segment. As a segment by itself it
        would have a high bitrate, which would inflate the peak bitrate that playlists state.
        """
        whole, rest = divmod(self.track_packets, self.segment_packets)
        total = max(1, whole + (rest > self.segment_packets // 4))
        return range(self.sound.first_segment, self.sound.end_segment or total)

    @property
    def segment_samples(self) -> list[int]:
        packets = [self.segment_packets] * len(self.segments)
        if self.sound.end_segment is None:
            packets[-1] = self.track_packets - self.segments[-1] * self.segment_packets
        return [count * self.packet_samples for count in packets]

    @property
    def own_packets(self) -> slice:
        """The numbers, within the whole audio track, of the packets that this part keeps.

        The slice has no end if this part runs to the end of the track.
        """
        first, end = self.sound.first_segment, self.sound.end_segment
        return slice(first * self.segment_packets, end and end * self.segment_packets)

    @property
    def first_made(self) -> int:
        """The number, within the whole track, of the first packet that ffmpeg writes for this part.

        It may come before the part's start. Such extra packets are dropped afterwards.
        """
        if self.sound.copied:
            return self.own_packets.start if can_seek(self.plan, self.sound) else 0
        return max(0, int(self.own_packets.start) - SPARE_PACKETS)

    @property
    def from_seconds(self) -> float:
        """Where the audio that is fed to the encoder starts, in seconds from the output's start."""
        return self.first_made * self.packet_samples / self.rate

    @property
    def to_seconds(self) -> float:
        if self.own_packets.stop is None:
            return self.plan.seconds
        end = (self.own_packets.stop + SPARE_PACKETS) * self.packet_samples / self.rate
        return min(float(end), self.plan.seconds)

    def time_of(self, packet: int) -> int:
        return self.track_start + packet * self.packet_samples

    def is_as_long_as_planned(self, end: float) -> bool:
        """Whether the audio that ffmpeg wrote ends where it should, and so was not cut short.

        `end` is the timestamp at which that audio ends, in seconds. It includes `LEAD_SECONDS`, the
        offset that is added to the timestamps of all segments.
        """
        return abs(end - LEAD_SECONDS - self.to_seconds) < 0.15
