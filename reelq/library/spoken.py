"""What is said in a video, as its captions have it: for its transcript, and for search."""

import hashlib
from contextlib import suppress
from functools import lru_cache

from reelq.base import words
from reelq.base.errors import NoSuchKey, StorageError
from reelq.library.schema import TRANSCRIPT, SaidView
from reelq.packaging import captions, phrasing
from reelq.packaging.captions import Cue
from reelq.state.records import commits, fields, videos
from reelq.state.search import transcripts
from reelq.state.search.names import Search
from reelq.storage import layout, storage
from reelq.workflow import published
from reelq.workflow.file import File
from reelq.workflow.video import Video

MOST_WORDS = 50_000  # Different ones, over all of a video's tracks. A day of speech has fewer.


def cues(video: Video, track: File) -> list[Cue]:
    return _cues_at(layout.media(video) + track.path)


def _cues_at(key: str) -> list[Cue]:
    return captions.read(storage().read(key).decode())


def transcript(video: Video) -> str | None:
    """None without captions, or if an own step has written a file of its name."""
    track = published.spoken_track(video)
    if not track or any(file.name == TRANSCRIPT for file in published.files(video)):
        return None
    return _transcript_at(layout.media(video) + track.path)


@lru_cache(32)
def _transcript_at(key: str) -> str:
    return phrasing.transcript(_cues_at(key))


def index(video: Video, commit: str) -> bool:
    """Bring the words that search finds it by up to date. False if they were so already.

    They follow a digest of their tracks' paths, so that unchanged ones need not be read.
    """
    tracks = published.tracks(video)
    paths = " ".join(track.path for track in tracks)
    digest = hashlib.sha256(paths.encode()).hexdigest()[:16] if paths else ""
    [held] = videos.reader(video.id)([fields.SPOKEN])
    if (held or "") == digest:
        return False
    found: dict[str, None] = {}
    for track in tracks:
        with suppress(NoSuchKey):  # `reelq verify` tells of it.
            found |= dict.fromkeys(words.of(phrasing.transcript(cues(video, track))))
    written = {fields.SPOKEN: digest, **transcripts.as_fields(list(found)[:MOST_WORDS])}
    # If the video has changed meanwhile, it is indexed again after that change.
    commits.commit(video.id, {"commit": commit}, commits.writes(video.id, written), unsaved=written)
    return True


def moment(video: Video, search: str | None) -> SaidView | None:
    """Where the search's words are said. None if they are not, or the video's name has them."""
    if not (search and published.tracks(video)):
        return None
    wanted = Search(search)
    if wanted.fits(video) or not wanted.is_said_in(video.id):
        return None
    best: tuple[int, SaidView | None] = 0, None
    with suppress(StorageError):  # The video is listed all the same.
        for track in published.tracks(video):
            found = _best_in(
                layout.media(video) + track.path, tuple(map(transcripts.part, wanted.words))
            )
            best = max(best, found, key=lambda each: each[0])
            if best[0] >= len(wanted.words):
                break
    return best[1]


@lru_cache(1000)
def _best_in(key: str, parts: tuple[str, ...]) -> tuple[int, SaidView | None]:
    """The first cue that, with the next one, has the most of the words. A phrase counts more."""
    every = _cues_at(key)
    texts = [" ".join(["", *words.of(phrasing.plain(cue))]) for cue in every]

    def score(number: int) -> int:
        if not any(part in texts[number] for part in parts):
            return 0
        pair = "".join(texts[number : number + 2])
        is_phrase = len(parts) > 1 and 0 <= pair.find("".join(parts)) < len(texts[number])
        return sum(part in pair for part in parts) + is_phrase

    number = max(range(len(every)), key=score, default=None)
    if number is None or not score(number):
        return 0, None
    return score(number), SaidView(time=every[number].start, text=phrasing.plain(every[number]))
