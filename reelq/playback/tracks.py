"""Serve caption and chapter tracks, cut to the trimmed video and shifted to its playback time.

The transcript and its search index come from the same cues. A long track is slow to parse, so
parsing runs on another thread, off the event loop, and the results are cached.
"""

import math
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

from reelq.base import words
from reelq.base.errors import NoSuchKey, StorageError
from reelq.packaging import captions, phrasing
from reelq.packaging.captions import Cue
from reelq.state.records import commits, fields, videos
from reelq.state.search import transcripts
from reelq.state.search.names import Search
from reelq.storage import layout, offload, storage
from reelq.workflow import published
from reelq.workflow.output import Output
from reelq.workflow.tracks import Track
from reelq.workflow.video import Video

T = TypeVar("T")
# The most distinct words of one video's captions that are indexed for search. Even 24 hours of
# speech has fewer.
MOST_WORDS = 50_000
_results: LRUCache[Hashable, Any] = LRUCache(32 * 2**20, lambda result: 500 + len(result))


class Moment(NamedTuple):
    score: int
    time: float
    text: str


def bounds(track: Track, output: Output) -> tuple[float, float]:
    """The start and end of the part of a caption or chapter track that this output shows.

    Both are times in seconds in the untrimmed source file. Two kinds of track can be longer than
    the output, and are cut off at its end: chapters, and any track that was kept when the video's
    source was replaced.
    """
    window, may_overrun = output.window, track.role == "chapters" or track.carried_over
    end = window.start + output.seconds if may_overrun and output.seconds else math.inf
    return max(window.start, track.span.start), min(window.stop, track.span.stop, end)


def on_source_clock(track: Track, data: bytes) -> list[Cue]:
    return captions.moved(captions.read(data.decode()), track.offset)


def stored(video: Video, track: Track) -> bytes:
    return storage().read(layout.home(video.id) + track.path)


def computed(video: Video, track: Track, output: Output, work: Callable[[list[Cue]], T]) -> T:
    """Return `work(cues)` for the cues that this output shows, computed on another thread."""
    data = stored(video, track)

    def compute() -> T:
        shown = captions.cut(on_source_clock(track, data), *bounds(track, output))
        return work(captions.moved(shown, -output.window.start))

    return offload.compute(compute)


def _cached(
    purpose: Hashable, video: Video, track: Track, output: Output, work: Callable[[list[Cue]], T]
) -> T:
    key = purpose, video.id, track.path, track.offset, output.window.start, bounds(track, output)
    if (result := _results.get(key)) is None:
        result = computed(video, track, output, work)
        with suppress(ValueError):  # The result is larger than the whole cache.
            _results[key] = result
    return result


def webvtt(video: Video, track: Track, output: Output) -> bytes:
    def write(cues: list[Cue]) -> bytes:
        return captions.webvtt(cues, for_hls=track.role == "captions").encode()

    return _cached("webvtt", video, track, output, write)


def transcript(video: Video) -> bytes | None:
    if not (track := published.spoken_track(video)):
        return None
    return _cached(
        "text", video, track, video.main_output, lambda c: phrasing.transcript(c).encode()
    )


def index(video: Video, commit: str) -> bool:
    """Update the search index of the words in the video's captions.

    `commit` is the id of the last change to the video's record, as of when `video` was read. The
    index is stored in that record, so updating it makes `commit` out of date. Return True if the
    caller must therefore reload the record, or False if the index needed no update.
    """
    digest = transcripts.digest(video)
    [held] = videos.reader(video.id)([fields.SPOKEN])
    if (held or "") == digest:
        return False
    found: dict[str, None] = {}
    for track in published.captions(video):
        with suppress(NoSuchKey, ValueError):  # `reelq verify` reports a lost or damaged file.
            text = computed(video, track, video.main_output, phrasing.transcript)
            found |= dict.fromkeys(words.of(text))
    written = {fields.SPOKEN: digest, **transcripts.as_fields(list(found)[:MOST_WORDS])}
    # This write is a compare-and-set, which fails if the video has changed since it was read.
    # Nothing is lost then, because that change causes the video to be indexed again.
    commits.commit(video.id, {"commit": commit}, commits.writes(video.id, written), unsaved=written)
    return True


def moment(video: Video, search: str | None) -> Moment | None:
    """The time and text of the cue in this video's captions that best matches the search text.

    Return None if the captions do not match, or if the video already matches the search in another
    way, such as by its name.
    """
    if not (search and published.captions(video)):
        return None
    wanted = Search(search)
    if wanted.fits(video) or not wanted.is_said_in(video):
        return None
    best, parts = Moment(0, 0, ""), tuple(map(transcripts.part, wanted.words))
    for track in published.captions(video):
        with suppress(StorageError, ValueError):  # A bad track must not fail the search.
            found = _cached(parts, video, track, video.main_output, lambda c: _best_of(c, parts))
            best = max(best, found, key=lambda each: each.score)
        if best.score >= len(parts):
            break
    return best if best.score else None


def _best_of(cues: list[Cue], parts: tuple[str, ...]) -> Moment:
    """The caption cue that best matches the search words (`parts`). The earliest wins a tie.

    Each cue is joined with the next one, because a phrase may span both. Each word found scores a
    point. Finding all the words in order, as a phrase, scores one more.
    """
    texts = (" ".join(["", *words.of(phrasing.plain(cue))]) for cue in cues)
    best, text, most = Moment(0, 0, ""), next(texts, ""), len(parts) + (len(parts) > 1)
    for cue in cues:
        following = next(texts, "")
        if any(part in text for part in parts):
            pair = text + following
            is_phrase = len(parts) > 1 and 0 <= pair.find("".join(parts)) < len(text)
            if (score := sum(part in pair for part in parts) + is_phrase) > best.score:
                best = Moment(score, cue.start, phrasing.plain(cue))
        if best.score == most:
            break
        text = following
    return best
