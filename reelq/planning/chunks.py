"""Cut a range of output frames into chunks that workers encode on their own."""

import bisect
import heapq
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from reelq.base.record import Record

SEGMENT_SECONDS = 4
# Work is counted in pixels decoded and encoded. One core does about 150 million a second.
SHORTEST_CHUNK_WORK = 150_000_000
LONGEST_CHUNK_WORK = 1_400_000_000
LONGEST_CHUNK_SECONDS = 40
MOST_THREADS = 4
MOST_CHUNKS = 1000  # each one parses the source's index, which grows with the length


class Chunk(Record):
    start: int
    end: int
    cuts: tuple[int, ...]  # the frames that begin a segment
    keyframes: tuple[int, ...]
    seek: float | None = None  # on the source's clock; None reads from the top
    lead: int = 0  # frames decoded and dropped on the way to `start`
    source_bytes: int = 0  # of its packets, if they are copied
    threads: int = 1

    @property
    def frames(self) -> int:
        return self.end - self.start

    @property
    def segments(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise((*self.cuts, self.end)))


class Sizing(NamedTuple):
    """What decides how long chunks are."""

    rate: float
    frame_work: int
    workers: int  # that are free to share the video
    plays_early: bool
    on_keyframes: bool  # as a copied rung needs


def boundaries(total: int, keyframes: Sequence[int], sizing: Sizing) -> list[int]:
    """Where chunks meet, from 0 to `total`.

    Each chunk costs a process and a keyframe, so they are as long as these allow:

    - To play early they start short, and grow no faster than workers that each encode in real time
      can stay ahead of playback. In a long video, where that costs little, they grow more slowly.
    - All workers should end together. A short video is dealt out in equal shares. Over a long one
      workers drift apart, so its last chunks shrink.
    """
    second = max(1, round(sizing.rate))
    shortest = _within(SHORTEST_CHUNK_WORK // sizing.frame_work, second, SEGMENT_SECONDS * second)
    longest = _within(
        LONGEST_CHUNK_WORK // sizing.frame_work, 2 * second, LONGEST_CHUNK_SECONDS * second
    )
    longest = max(longest, total // MOST_CHUNKS)
    share, loads = total / sizing.workers, [0] * sizing.workers
    is_short, is_long = share <= 2 * longest, total > 10 * longest
    marks = [0]
    while (start := marks[-1]) < total:
        fair = round(share - loads[0]) if is_short else (total - start) // sizing.workers
        length = longest if fair > 1.25 * longest else fair
        if sizing.plays_early:
            length = min(length, max(start // 4, 0 if is_long else shortest + start - loads[0]))
        length = max(length, shortest)
        # Far from a keyframe a chunk must be long to earn its lead-in, or cost is quadratic.
        behind = keyframes[max(bisect.bisect_right(keyframes, start) - 1, 0)]
        length = max(length, (start - behind) * 2 // 3)
        end = _nearest_stop(keyframes, total, start, start + length)
        leeway = 0.1 if is_short and length == fair else 0.4
        if not sizing.on_keyframes and abs(end - start - length) > length * leeway:
            end = min(start + length, total)
        marks.append(total if total - end < shortest / 2 else end)
        heapq.heapreplace(loads, loads[0] + marks[-1] - start)
    return marks


def threads(marks: Sequence[int], workers: int) -> list[int]:
    """One for each chunk, which is cheapest, but more for those that end after workers go idle."""
    counts, loads = [], [0] * workers
    for start, end in itertools.pairwise(marks):
        alone = loads[0] + end - start - marks[-1] / workers
        counts.append(min(workers, MOST_THREADS) if alone > 0.08 * (end - start) else 1)
        heapq.heapreplace(loads, loads[0] + end - start)
    return counts


def _within(value: int, least: int, most: int) -> int:
    return min(max(value, least), most)


def _nearest_stop(keyframes: Sequence[int], total: int, start: int, wanted: int) -> int:
    """The keyframe after `start` that is nearest to `wanted`, or `total` if that is nearer."""
    at = bisect.bisect_left(keyframes, wanted)
    neighbours = [*keyframes[max(at - 1, 0) : at + 1], total]
    around = [frame for frame in neighbours if start < frame <= total]
    return min(reversed(around), key=lambda frame: abs(frame - wanted))


def even_cuts(start: int, end: int, rate: float) -> tuple[int, ...]:
    count = min(max(1, round((end - start) / rate / SEGMENT_SECONDS)), end - start)
    return tuple(start + (end - start) * part // count for part in range(count))


def cuts_among(keyframes: Sequence[int], end: int, rate: float) -> tuple[int, ...]:
    """Group a copied chunk's GOPs into segments."""
    cuts = [keyframes[0]]
    for frame in keyframes[1:]:
        if frame - cuts[-1] >= 0.75 * SEGMENT_SECONDS * rate and end - frame >= rate:
            cuts.append(frame)
    return tuple(cuts)
