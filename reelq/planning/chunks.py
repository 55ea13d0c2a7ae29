"""Cut an output's frames into chunks: ranges that workers encode independently, side by side."""

import bisect
import heapq
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from reelq.base.record import Record

SEGMENT_SECONDS = 4
# A viewer who seeks past what has been encoded waits while one segment is encoded. So video that is
# slow to encode, such as 1080p, uses `SHORT_SEGMENT_SECONDS`. If it is also long and slow to
# decode, it uses `SHORTEST_SEGMENT_SECONDS`. Other video keeps the longer `SEGMENT_SECONDS`,
# because each segment starts with a keyframe, which costs bytes.
SHORT_SEGMENT_SECONDS, SHORTEST_SEGMENT_SECONDS = 3, 2
# Viewers of a video longer than this are expected to seek to parts that are not encoded yet. A
# shorter video is usually fully encoded before anyone seeks in it.
LONG_VIDEO_SECONDS = 60
HEAVY_SEGMENT_WORK = 450_000_000
# Each segment starts with a keyframe, and keyframes take a large share of AV1's bytes. AV1 segments
# are therefore as long as the HLS playlists' target duration allows.
LONGEST_AV1_SEGMENT_SECONDS = 5.4
# The constants named `_WORK` measure encoding cost, as the number of pixels decoded plus the number
# encoded. One CPU core processes about 150 million pixels a second.
SHORTEST_CHUNK_WORK = 150_000_000
SLOW_CORE_WORK = 100_000_000  # the pixels that a slow core decodes and encodes in a second
LONGEST_CHUNK_WORK = 1_400_000_000
LONGEST_CHUNK_SECONDS = 40
MOST_THREADS = 4
# Roughly the most chunks that a video is cut into. The ffmpeg run for each chunk parses the
# source's whole index. The index and the number of chunks both grow with the video's length, so
# without this limit the cost would be quadratic.
MOST_CHUNKS = 1000


class Stored(Record):
    """Where to find already encoded segments that a new encode can reuse, as after a trim."""

    folder: str  # the storage key prefix under which the segments are kept
    first: int  # the first segment's number in that folder
    crcs: dict[str, tuple[int, ...]]  # for each rendition's name, the checksum of each segment

    def part(self, first: int, end: int | None) -> "Stored":
        crcs = {rung: own[first:end] for rung, own in self.crcs.items()}
        return self.but(first=self.first + first, crcs=crcs)


class Chunk(Record):
    """The output frames that one job encodes: from `start` up to, but not including, `end`."""

    start: int
    end: int
    cuts: tuple[int, ...]  # the frames that begin a segment
    keyframes: tuple[int, ...]
    # The source timestamp of the keyframe to start decoding at, or None to decode from the start of
    # the file.
    seek: float | None = None
    lead: int = 0  # frames decoded and dropped on the way to `start`
    on_keyframe: bool = False  # whether the source has a keyframe at `start`
    # The size of the source's video packets for these frames, if they are copied without encoding,
    # and otherwise 0.
    source_bytes: int = 0
    threads: int = 1
    # The next two fields let any one segment be made without the rest of the chunk. `entries` holds
    # a (`seek`, `lead`) pair, with the same meanings as those fields, for each segment after the
    # first. `segment_bytes` splits `source_bytes` into the size of each segment.
    entries: tuple[tuple[float | None, int], ...] = ()
    segment_bytes: tuple[int, ...] = ()
    # Set if these frames are not encoded, but taken from the segments of an earlier encode and
    # given new timestamps.
    stored: Stored | None = None

    @property
    def frames(self) -> int:
        return self.end - self.start

    @property
    def segments(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise((*self.cuts, self.end)))

    @property
    def is_divisible(self) -> bool:
        """Whether this chunk's segments can be made one at a time.

        Segments that are encoded always can. If the video is copied from the source instead, each
        segment's size in bytes must be known: ffmpeg copies extra packets at both ends, and the
        right packets are recognised by their total size.
        """
        return bool(self.segment_bytes) or not self.source_bytes

    def part(self, first: int, end: int | None) -> "Chunk":
        """This chunk's segments from index `first` up to `end`, as a new chunk."""
        cuts = self.cuts[first:end]
        if cuts == self.cuts:
            return self
        start, stop = cuts[0], self.segments[first + len(cuts) - 1][1]
        seek, lead = self.seek, self.lead + start - self.start
        if first and self.entries:
            seek, lead = self.entries[first - 1]
        return Chunk(
            start=start,
            end=stop,
            cuts=cuts,
            keyframes=tuple(frame for frame in self.keyframes if start <= frame < stop),
            seek=seek,
            lead=lead,
            on_keyframe=self.on_keyframe and not first,
            source_bytes=sum(self.segment_bytes[first:end]),
            threads=self.threads,
            stored=self.stored and self.stored.part(first, end),
        )


def joined(parts: Sequence[Chunk]) -> Chunk:
    """Merge consecutive chunks into one chunk to encode."""
    return parts[0].but(
        end=parts[-1].end,
        cuts=tuple(cut for part in parts for cut in part.cuts),
        keyframes=tuple(frame for part in parts for frame in part.keyframes),
    )


class Sizing(NamedTuple):
    """The facts that decide how long a video's chunks (the ranges encoded as separate jobs) are."""

    rate: float
    frame_work: int  # the pixels decoded and encoded for each frame
    workers: int  # how many workers are free to share this video
    plays_early: bool  # whether a viewer may start watching before the encode ends
    # Whether chunks must start on the source's keyframes, because its video is copied without
    # encoding.
    on_keyframes: bool
    streams: bool = False  # whether the output is served as HLS, so viewers may wait for segments
    on_demand: bool = False
    # Whether the output is HLS, and so long that viewers are likely to seek to parts that are not
    # encoded yet.
    expects_jumps: bool = False
    decodes_slowly: bool = False

    @property
    def segment_seconds(self) -> int:
        is_heavy = SEGMENT_SECONDS * self.rate * self.frame_work > HEAVY_SEGMENT_WORK
        if not (self.streams and is_heavy):
            return SEGMENT_SECONDS
        is_shortest = self.expects_jumps and self.decodes_slowly
        return SHORTEST_SEGMENT_SECONDS if is_shortest else SHORT_SEGMENT_SECONDS

    @property
    def opening(self) -> tuple[int, ...]:
        """The length in seconds of each chunk that an on-demand video encodes in advance.

        The rest of an on-demand video is encoded only when someone watches it. Playback can start
        as soon as the first chunk is done. So if the video is slow to encode, its beginning is cut
        into two chunks, of which the first is very short.
        """
        if not self.on_demand:
            return ()
        is_slow = self.decodes_slowly and self.segment_seconds < SEGMENT_SECONDS
        return (1, SHORTEST_SEGMENT_SECONDS) if is_slow else (self.segment_seconds,)


def boundaries(total: int, keyframes: Sequence[int], sizing: Sizing) -> list[int]:
    """Return the frame numbers at which chunks meet, starting with 0 and ending with `total`.

    Each chunk costs an ffmpeg process and a keyframe, so chunks are as long as these rules allow:

    - If viewers may watch during the encode, the first chunks are short. Later chunks get longer,
      but each should be done before playback reaches it. A worker is assumed to encode in real time
      or at `SLOW_CORE_WORK` pixels a second, whichever is faster. In a long video the chunks grow
      more slowly, as a few extra chunks add little to its total cost. A short video that decodes
      slowly has at most one short chunk.
    - All workers should finish together. A short video is split into one equal share for each
      worker. Over a long video the workers drift apart, so its last chunks get shorter.
    """
    second = max(1, round(sizing.rate))
    shortest = _within(SHORTEST_CHUNK_WORK // sizing.frame_work, second, SEGMENT_SECONDS * second)
    longest = _within(
        LONGEST_CHUNK_WORK // sizing.frame_work, 2 * second, LONGEST_CHUNK_SECONDS * second
    )
    # Round the chunk length down to a whole number of segments. Otherwise its segments could be
    # longer than usual, and a viewer who seeks would wait longer for one to be encoded.
    if sizing.expects_jumps:
        longest -= longest % min(longest, sizing.segment_seconds * second)
    longest = max(longest, total // MOST_CHUNKS)
    # A very short video stays one chunk: encoding it on several threads costs less than starting a
    # second ffmpeg process.
    if total <= 2 * shortest and not sizing.on_demand:
        return [0, total]
    # `loads` is a heap of how many frames each worker has been given so far. The worker with the
    # fewest gets the next chunk.
    share, loads = total / sizing.workers, [0] * sizing.workers
    is_short, is_long = share <= 2 * longest, total > 10 * longest
    speed, marks = max(1, SLOW_CORE_WORK / (sizing.frame_work * sizing.rate)), [0]
    hurried_until = total
    # In a short video that decodes slowly, starting a chunk is a large share of the work. So at
    # most the first chunk is shortened to let playback start early.
    if is_short and sizing.decodes_slowly:
        hurried_until = 1 if total > 2 * sizing.segment_seconds * second else 0
    while (start := marks[-1]) < total:
        fair = round(share - loads[0]) if is_short else (total - start) // sizing.workers
        length = longest if fair > 1.25 * longest else fair
        if sizing.plays_early and start < hurried_until:
            in_time = shortest + round(start * speed) - loads[0]
            length = min(length, max(start // 4, 0 if is_long else in_time))
        length = max(length, shortest)
        if len(marks) <= len(sizing.opening):
            length = sizing.opening[len(marks) - 1] * second
        # To reach a chunk's first frame, ffmpeg decodes and drops every frame since the source's
        # previous keyframe. Give the chunk at least two thirds as many frames as are dropped, or
        # the time to encode a source with few keyframes would grow quadratically with its length.
        behind = keyframes[max(bisect.bisect_right(keyframes, start) - 1, 0)]
        length = max(length, (start - behind) * 2 // 3)
        # If this chunk ends on a keyframe of the source, the next chunk can start decoding exactly
        # at its own first frame, and wastes no work. That is worth making this chunk somewhat
        # longer or shorter.
        end = _nearest_stop(keyframes, total, start, start + length)
        leeway = 0.1 if is_short and length == fair else 0.4
        if not sizing.on_keyframes and abs(end - start - length) > length * leeway:
            end = min(start + length, total)
        marks.append(total if total - end < shortest / 2 else end)
        heapq.heapreplace(loads, loads[0] + marks[-1] - start)
    return marks


def between(start: int, end: int, keyframes: Sequence[int], sizing: Sizing) -> list[int]:
    """Return the frame numbers at which chunks meet, for the frames from `start` to `end` only.

    The first chunks of this range are not shortened to let playback start early.
    """
    first, last = bisect.bisect_right(keyframes, start), bisect.bisect_right(keyframes, end)
    own = [frame - start for frame in keyframes[max(first - 1, 0) : max(last, 1)]]
    return [
        start + mark for mark in boundaries(end - start, own, sizing._replace(plays_early=False))
    ]


def threads(marks: Sequence[int], workers: int) -> list[int]:
    """Return how many encoder threads each chunk gets. `marks` are the frames where chunks meet.

    One thread uses the least CPU. A chunk gets more only if it would still be running after the
    other workers have run out of work.
    """
    counts, loads = [], [0] * workers
    for start, end in itertools.pairwise(marks):
        alone = loads[0] + end - start - marks[-1] / workers
        counts.append(all_threads(workers) if alone > 0.08 * (end - start) else 1)
        heapq.heapreplace(loads, loads[0] + end - start)
    return counts


def all_threads(workers: int) -> int:
    """How many encoder threads a single ffmpeg process needs to use all the workers' CPU cores.

    Each worker is assumed to have one core. An encoder's threads often wait for each other, so one
    extra thread is added to use the idle time.
    """
    return min(workers + 1, MOST_THREADS) if workers > 1 else 1


def _within(value: int, least: int, most: int) -> int:
    return min(max(value, least), most)


def _nearest_stop(keyframes: Sequence[int], total: int, start: int, wanted: int) -> int:
    """The keyframe after `start` that is nearest to `wanted`, or `total` if that is nearer."""
    at = bisect.bisect_left(keyframes, wanted)
    neighbours = [*keyframes[max(at - 1, 0) : at + 1], total]
    around = [frame for frame in neighbours if start < frame <= total]
    return min(reversed(around), key=lambda frame: abs(frame - wanted))


def even_cuts(start: int, end: int, keyframes: Sequence[int], sizing: Sizing) -> tuple[int, ...]:
    """Divide an encoded chunk into about equal segments, and return the first frame of each.

    If viewers are likely to seek ahead of the encode, a cut is moved to a nearby one of the
    source's `keyframes`. That segment can then be encoded on request without first decoding earlier
    frames, so the viewer waits less.
    """
    count = _within(round((end - start) / sizing.rate / sizing.segment_seconds), 1, end - start)
    leeway = (end - start) / count / 5 if sizing.expects_jumps else 0

    def near(cut: int) -> int:
        keyframe = _nearest_stop(keyframes, end, start, cut)
        return keyframe if abs(keyframe - cut) <= leeway else cut

    return start, *(near(start + (end - start) * part // count) for part in range(1, count))


def av1_stride(frames: int, rate: float) -> int:
    """The keyframe interval of an AV1 chunk, in frames.

    The keyframes are evenly spaced because some ffmpeg versions cannot force a keyframe at a chosen
    frame in SVT-AV1, and can only set an interval.
    """
    segments = math.ceil(frames / max(1, int(LONGEST_AV1_SEGMENT_SECONDS * rate)))
    return math.ceil(frames / segments)


def cuts_among(keyframes: Sequence[int], end: int, rate: float) -> tuple[int, ...]:
    """Choose which of a chunk's keyframes begin a segment, and return their frame numbers.

    This is for chunks whose keyframes cannot be moved, because the video is copied from the source
    or the profile sets a keyframe interval.
    """
    cuts = [keyframes[0]]
    for frame in keyframes[1:]:
        if frame - cuts[-1] >= 0.75 * SEGMENT_SECONDS * rate and end - frame >= rate:
            cuts.append(frame)
    return tuple(cuts)
