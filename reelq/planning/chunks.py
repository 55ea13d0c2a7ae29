"""Cut a range of output frames into chunks that workers encode on their own."""

import bisect
import heapq
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from reelq.base.record import Record

SEGMENT_SECONDS = 4
# A viewer who seeks ahead waits for one segment to be encoded. Where that is much work, as with
# 1080p, segments are shorter. In a long video they are shorter still if the source is also slow to
# decode. Shorter segments cost bytes, because each starts with a keyframe.
SHORT_SEGMENT_SECONDS, SHORTEST_SEGMENT_SECONDS = 3, 2
LONG_VIDEO_SECONDS = 60  # A shorter video is soon encoded, so few viewers seek past the encode.
HEAVY_SEGMENT_WORK = 450_000_000
# Keyframes take a large share of AV1's bytes, so its segments are as long as the target duration
# of the playlists allows.
LONGEST_AV1_SEGMENT_SECONDS = 5.4
# Work is counted in pixels decoded and encoded. One core does about 150 million a second.
SHORTEST_CHUNK_WORK = 150_000_000
SLOW_CORE_WORK = 100_000_000  # the work that a slow core does in a second
LONGEST_CHUNK_WORK = 1_400_000_000
LONGEST_CHUNK_SECONDS = 40
MOST_THREADS = 4
# Every chunk parses the source's whole index. The index and the number of chunks both grow with the
# video's length, so without this limit the cost would be quadratic.
MOST_CHUNKS = 1000


class Stored(Record):
    """Where an earlier output stores the segments that a chunk reuses."""

    folder: str  # as a prefix in storage
    first: int  # the first segment's number in that folder
    crcs: dict[str, tuple[int, ...]]  # by rung, the checksum of each segment

    def part(self, first: int, end: int | None) -> "Stored":
        crcs = {rung: own[first:end] for rung, own in self.crcs.items()}
        return self.but(first=self.first + first, crcs=crcs)


class Chunk(Record):
    """The output frames from `start` up to, but not including, `end`."""

    start: int
    end: int
    cuts: tuple[int, ...]  # the frames that begin a segment
    keyframes: tuple[int, ...]
    seek: float | None = None  # a keyframe's time on the source's clock, or None for the start
    lead: int = 0  # frames decoded and dropped on the way to `start`
    on_keyframe: bool = False  # whether the source has a keyframe at `start`
    source_bytes: int = 0  # the total size of the source's packets, if they are copied
    threads: int = 1
    # These let any segment be encoded alone. `entries` has `seek` and `lead` for each segment after
    # the first, and `segment_bytes` has `source_bytes` for each segment.
    entries: tuple[tuple[float | None, int], ...] = ()
    segment_bytes: tuple[int, ...] = ()
    stored: Stored | None = None  # set if an earlier output's segments are reused and retimed

    @property
    def frames(self) -> int:
        return self.end - self.start

    @property
    def segments(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise((*self.cuts, self.end)))

    @property
    def is_divisible(self) -> bool:
        """Whether its segments can be made one at a time.

        A copied segment is found by its size in the source, so that size must be known.
        """
        return bool(self.segment_bytes) or not self.source_bytes

    def part(self, first: int, end: int | None) -> "Chunk":
        """The segments from `first` up to `end`, as a chunk of their own."""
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
    """What decides how long chunks are."""

    rate: float
    frame_work: int  # the pixels decoded and encoded for each frame
    workers: int  # how many workers are free to share this video
    plays_early: bool  # whether a viewer may start watching before the encode ends
    on_keyframes: bool  # whether chunks must start on the source's keyframes, as copying needs
    streams: bool = False  # whether it is served as HLS, so viewers may wait for segments
    on_demand: bool = False
    expects_jumps: bool = False  # whether it streams, and is long enough that viewers seek ahead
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
        """The seconds of each chunk that an on-demand video encodes before a viewer comes.

        Playback waits only for the first chunk, so a slow opening is cut in two.
        """
        if not self.on_demand:
            return ()
        is_slow = self.decodes_slowly and self.segment_seconds < SEGMENT_SECONDS
        return (1, SHORTEST_SEGMENT_SECONDS) if is_slow else (self.segment_seconds,)


def boundaries(total: int, keyframes: Sequence[int], sizing: Sizing) -> list[int]:
    """Return the frame numbers at which chunks meet, starting with 0 and ending with `total`.

    Each chunk costs a process and a keyframe, so chunks are as long as these rules allow:

    - For early playback, the first chunks are short. They grow only so fast that the workers stay
      ahead of the viewer, if each encodes in real time, or as fast as a slow core would. In a long
      video they grow more slowly still, as a few more chunks cost little there. A short video
      that decodes slowly has at most one short chunk.
    - All workers should finish together. A short video is dealt out in equal shares. Over a long
      video the workers drift apart, so its last chunks get shorter.
    """
    second = max(1, round(sizing.rate))
    shortest = _within(SHORTEST_CHUNK_WORK // sizing.frame_work, second, SEGMENT_SECONDS * second)
    longest = _within(
        LONGEST_CHUNK_WORK // sizing.frame_work, 2 * second, LONGEST_CHUNK_SECONDS * second
    )
    # Round to whole segments: a viewer who seeks waits longer for an oversized segment.
    if sizing.expects_jumps:
        longest -= longest % min(longest, sizing.segment_seconds * second)
    longest = max(longest, total // MOST_CHUNKS)
    # For so few frames, extra threads cost less than a second ffmpeg process.
    if total <= 2 * shortest and not sizing.on_demand:
        return [0, total]
    # `loads` is a heap of each worker's frames so far. The least busy worker gets the next chunk.
    share, loads = total / sizing.workers, [0] * sizing.workers
    is_short, is_long = share <= 2 * longest, total > 10 * longest
    speed, marks = max(1, SLOW_CORE_WORK / (sizing.frame_work * sizing.rate)), [0]
    hurried_until = total
    # Here the cost of starting a chunk is too large a share of the work for many short chunks.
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
        # A chunk first decodes everything since the previous keyframe. The chunk must be long in
        # proportion to that, or a source with few keyframes would take quadratic time.
        behind = keyframes[max(bisect.bisect_right(keyframes, start) - 1, 0)]
        length = max(length, (start - behind) * 2 // 3)
        # Ending on a keyframe spares the next chunk that decoding, which is worth some leeway.
        end = _nearest_stop(keyframes, total, start, start + length)
        leeway = 0.1 if is_short and length == fair else 0.4
        if not sizing.on_keyframes and abs(end - start - length) > length * leeway:
            end = min(start + length, total)
        marks.append(total if total - end < shortest / 2 else end)
        heapq.heapreplace(loads, loads[0] + marks[-1] - start)
    return marks


def between(start: int, end: int, keyframes: Sequence[int], sizing: Sizing) -> list[int]:
    """Like `boundaries`, for a range within the video, and with no short chunks for early play."""
    first, last = bisect.bisect_right(keyframes, start), bisect.bisect_right(keyframes, end)
    own = [frame - start for frame in keyframes[max(first - 1, 0) : max(last, 1)]]
    return [
        start + mark for mark in boundaries(end - start, own, sizing._replace(plays_early=False))
    ]


def threads(marks: Sequence[int], workers: int) -> list[int]:
    """Return each chunk's number of threads.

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
    """The number of threads with which one chunk uses every worker's core.

    Threads wait for each other, so one extra thread fills the gaps.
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

    A segment that starts on one of the source's `keyframes` is ready sooner after a viewer seeks.
    """
    count = _within(round((end - start) / sizing.rate / sizing.segment_seconds), 1, end - start)
    leeway = (end - start) / count / 5 if sizing.expects_jumps else 0

    def near(cut: int) -> int:
        keyframe = _nearest_stop(keyframes, end, start, cut)
        return keyframe if abs(keyframe - cut) <= leeway else cut

    return start, *(near(start + (end - start) * part // count) for part in range(1, count))


def av1_stride(frames: int, rate: float) -> int:
    """The keyframe interval of an AV1 chunk, in frames.

    It is fixed, because SVT-AV1 cannot always be told where to put each keyframe.
    """
    segments = math.ceil(frames / max(1, int(LONGEST_AV1_SEGMENT_SECONDS * rate)))
    return math.ceil(frames / segments)


def cuts_among(keyframes: Sequence[int], end: int, rate: float) -> tuple[int, ...]:
    """Group a copied chunk's GOPs into segments, and return the first frame of each."""
    cuts = [keyframes[0]]
    for frame in keyframes[1:]:
        if frame - cuts[-1] >= 0.75 * SEGMENT_SECONDS * rate and end - frame >= rate:
            cuts.append(frame)
    return tuple(cuts)
