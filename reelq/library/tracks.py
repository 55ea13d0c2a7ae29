"""Change a video's captions, chapters and poster.

Times given by the user count from the start of playback. In a trimmed video, that is not the start
of the source file.
"""

import html
import json
import math
import secrets
from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import AliasChoices, Field, StringConstraints

from reelq.base import languages, text
from reelq.base.errors import BadInput, Conflict, NotFound, Outage, PreconditionFailed, Stale
from reelq.base.record import Options
from reelq.durability import records
from reelq.library import actions
from reelq.packaging import caption_formats, captions
from reelq.packaging.captions import Cue
from reelq.playback import tracks as playback
from reelq.state.records import videos
from reelq.storage import layout, offload, storage
from reelq.workflow import changes, published, tracks
from reelq.workflow.tracks import CHAPTERS, MOST_CAPTIONS, Track, TrackRole, Tracks, Unplaced
from reelq.workflow.video import Video

# The end time, in seconds, of the last chapter if the video's trim sets no end. No video is longer.
_OPEN_END = 99 * 3600.0


class Chapter(Options):
    time: float = Field(
        ge=0,
        validation_alias=AliasChoices("time", "start"),
        description="When the chapter starts, in seconds.",
    )
    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Caption(Options):
    start: float = Field(ge=0, lt=1e8, description="When the cue starts, in seconds.")
    end: float = Field(ge=0, lt=1e8)
    text: str = Field(
        max_length=2000, description="One or more lines. A cue with no text is removed."
    )
    settings: str = Field(
        "", max_length=200, description="WebVTT cue settings, which position the cue on the screen."
    )


def read_captions(data: bytes, language: str) -> tuple[str, list[Cue], Unplaced]:
    """Parse a caption file.

    Return the language's tag, the cues, and the start times of the first and last cues. The caller
    uses those times to check that the captions fit the video's length.
    """
    if (tag := languages.tag(language)) == languages.UNKNOWN:
        raise BadInput(
            "invalid_request", "language: must be a tag such as pt-BR, or a name such as French"
        )
    if not (cues := caption_formats.parse(content := text.decode(data, tag))):
        raise BadInput("invalid_captions", f"The file holds no {caption_formats.NAMES} captions.")
    hour = caption_formats.hour_of(content)
    return tag, cues, Unplaced(first=cues[0].start, last=cues[-1].start, hour=hour)


def add_captions(
    video_id: str, data: bytes, language: str, label: str | None, *, may_replace: bool = True
) -> Video:
    tag, cues, unplaced = offload.compute(read_captions, data, language)
    content = offload.compute(captions.webvtt, cues).encode()

    def add(video: Video, file: Track) -> Tracks:
        new = file.but(language=tag, label=(label or "").strip(), offset=video.window.start)
        new = new.but(unplaced=unplaced)
        if (seconds := video.main_output.seconds) and (new := tracks.placed(new, seconds)).unplaced:
            raise BadInput("invalid_captions", tracks.past_the_end(new, seconds))
        after = tracks.with_added(video.tracks, new)
        if not may_replace and (lost := next((t for t in video.tracks if t not in after), None)):
            message = f"The video has {lost.title} captions that a person added or corrected."
            raise PreconditionFailed("captions_exist", message)
        if sum((t.role, t.origin) == ("captions", "person") for t in after) > MOST_CAPTIONS:
            raise Conflict(
                "too_many_captions",
                f"A video may have {MOST_CAPTIONS} added tracks. Delete one first.",
            )
        return after

    return _store(records.find(video_id), "captions", f"captions-{tag}.vtt", content, add)


def version_of(video: Video, track: Track) -> str:
    """A hash that changes with the track's cues or the video's trim.

    An editor sends it back with corrections, so that an edit based on outdated cues is refused.
    """
    return text.digest(repr((track.path, track.offset, video.window)))[:16]


def as_json(video: Video, name: str) -> bytes:
    """A caption track as JSON for editing: its cues, and a tag to detect conflicting edits."""
    track = published.captions_named(video, name)

    def write(cues: list[Cue]) -> bytes:
        # Serialise cue by cue. A single `json.dumps` of a long track would hold the GIL throughout,
        # and stall the process's other requests.
        each = (json.dumps(cue._asdict() | {"text": html.unescape(cue.text)}) for cue in cues)
        return f'{{"cues":[{",".join(each)}],"version":"{version_of(video, track)}"}}'.encode()

    return playback.computed(video, track, video.main_output, write)


def correct_captions(
    video_id: str, name: str, given: Sequence[Caption], version: str | None
) -> Video:
    """Replace a caption track's cues with the corrected cues in `given`.

    If the video is trimmed, the old cues outside the trim are kept. The track then counts as
    user-supplied, so generated captions never overwrite it.
    """
    seen = records.find(video_id)
    old = published.captions_named(seen, name)
    version = version or version_of(seen, old)
    content = _spliced(seen, old, offload.compute(_cues_of, given, seen.window.seconds or math.inf))

    def correct(video: Video, file: Track) -> Tracks:
        track = published.captions_named(video, name)
        if not version == version_of(video, track) == version_of(seen, old):
            message = "The captions have changed since they were read. Open them again."
            raise Conflict("captions_changed", message)
        kept = track.model_dump(include={"name", "made_as", "language", "label", "forced"})
        return tracks.replaced(video.tracks, track, file.model_copy(update=kept))

    return _store(seen, "captions", "captions.vtt", content, correct)


def _cues_of(given: Sequence[Caption], seconds: float) -> list[Cue]:
    cues = []
    for number, each in enumerate(given):
        cue = Cue(round(each.start, 3), round(each.end, 3), captions.cue_text(each.text))
        if cue.end <= cue.start:
            raise BadInput("invalid_request", f"cues.{number}.end: must come after its start")
        if not captions.shows(cue, 0, seconds):
            raise BadInput("invalid_request", f"cues.{number}: the video ends at {seconds:g} s")
        if cue.text:
            cues.append(cue._replace(settings=captions.cue_settings(each.settings)))
    if not cues:
        raise BadInput("invalid_captions", "cues: none has any text. Delete the track instead.")
    return cues


def _spliced(video: Video, old: Track | None, cues: list[Cue]) -> bytes:
    """A WebVTT file of `cues`, plus the old track's cues from the trimmed-off parts of the video.

    Times in `cues` count from the start of the trimmed video. Times in the returned file count from
    the start of the untrimmed source.
    """
    window, data = video.window, playback.stored(video, old) if old else b""

    def splice() -> bytes:
        kept = (
            captions.cut(playback.on_source_clock(old, data), old.span.start, old.span.stop)
            if old
            else []
        )
        merged = captions.spliced(
            kept, captions.moved(cues, window.start), window.start, window.stop
        )
        return captions.webvtt(merged, for_hls=bool(old and old.role == "captions")).encode()

    return offload.compute(splice)


def delete_captions(video_id: str, name: str) -> Video:
    def delete(video: Video) -> Video:
        return video.but(tracks=tracks.without(video.tracks, published.captions_named(video, name)))

    return actions.change(video_id, delete)


def _only(video: Video, role: TrackRole) -> Track | None:
    """The video's chapters track or its user-chosen poster, depending on `role`.

    A video has at most one of each. The track is returned even if it is outside the video's trim.
    """
    fitting = (t for t in video.tracks if (t.source, t.role) == (video.live.source, role))
    return next((track for track in fitting if not track.deleted), None)


def chapters_of(video: Video) -> list[Chapter]:
    def listed(cues: list[Cue]) -> list[Chapter]:
        return [Chapter.model_construct(time=c.start, title=html.unescape(c.text)) for c in cues]

    track = _only(video, "chapters")
    return playback.computed(video, track, video.main_output, listed) if track else []


def set_chapters(video_id: str, chapters: Sequence[Chapter]) -> Video:
    """Replace the video's chapters. If it is trimmed, old chapters outside the trim are kept.

    An empty list removes all chapters, including those that came with the source file.
    """
    if not chapters:
        return actions.change(video_id, _without_chapters)
    seen = records.find(video_id)
    seconds, chapters = planned_seconds(seen), sorted(chapters, key=lambda chapter: chapter.time)
    ends = [*(chapter.time for chapter in chapters[1:]), seen.window.seconds or _OPEN_END]
    cues = []
    for chapter, end in zip(chapters, ends, strict=True):
        if round(chapter.time, 3) >= min(round(end, 3), seconds):
            why = (
                "at the same time as another chapter"
                if chapter.time < seconds
                else f"after the end, at {seconds:g} s"
            )
            raise BadInput("invalid_request", f"chapters: {chapter.title!r:.60} starts {why}")
        cues.append(Cue(chapter.time, end, html.escape(" ".join(chapter.title.split()), False)))

    def replace(video: Video, file: Track) -> Tracks:
        _require_same_timeline(video, seen)
        return tracks.with_added(video.tracks, file.but(made_as=CHAPTERS))

    return _store(
        seen, "chapters", "chapters.vtt", _spliced(seen, _only(seen, "chapters"), cues), replace
    )


def _without_chapters(video: Video) -> Video:
    gone = _new_track(video, "chapters", "chapters.vtt").but(made_as=CHAPTERS, deleted=True)
    return video.but(tracks=tracks.with_added(video.tracks, gone))


def set_poster(seen: Video, jpeg: bytes, size: tuple[int, int], seconds: float | None) -> Video:
    """Store a poster that the user has chosen.

    `seen` is the video's record from when `jpeg` was made. `seconds` is the playback time of the
    frame that the poster shows, or None for an uploaded image.
    """

    def replace(video: Video, file: Track) -> Tracks:
        if seconds is not None:
            _require_same_timeline(video, seen)
            file = file.but(time=video.window.start + seconds)
        return tracks.with_added(video.tracks, file.but(label="{}x{}".format(*size)))

    return _store(seen, "poster", "poster.jpg", jpeg, replace)


def delete_poster(video_id: str) -> Video:
    def delete(video: Video) -> Video:
        if not (track := _only(video, "poster")):
            raise NotFound("not_found", "The video has no chosen poster.")
        return video.but(tracks=tracks.without(video.tracks, track))

    return actions.change(video_id, delete)


def dismiss_notice(video_id: str) -> Video:
    def dismiss(video: Video) -> Video:
        return video.but(tracks=tuple(track.but(needs_a_look=False) for track in video.tracks))

    return actions.change(video_id, dismiss)


def planned_seconds(video: Video) -> float:
    if (seconds := video.main_output.seconds) is None:
        raise Conflict("wrong_state", "The video's length is not known yet. Wait until it plays.")
    return seconds


def _require_same_timeline(video: Video, seen: Video) -> None:
    if (video.live.source, video.window) != (seen.live.source, seen.window):
        raise Conflict("wrong_state", "The video has just been replaced or trimmed. Try again.")


def _new_track(video: Video, role: TrackRole, name: str) -> Track:
    return Track(name=name, role=role, origin="person", source=video.live.source)


def _store(
    video: Video, role: TrackRole, name: str, content: bytes, add: Callable[[Video, Track], Tracks]
) -> Video:
    """Write a captions, chapters or poster file to storage, and then record it on the video.

    `add` takes the video and a `Track` for the new file, and returns the video's new tracks.
    """
    folder = f"{role}-{secrets.token_hex(4)}"

    def with_track(video: Video) -> Video:
        track = _new_track(video, role, name).but(path=f"{folder}/{name}", size=len(content))
        return video.but(tracks=add(video, track))

    with_track(video)  # A dry run, so that an invalid change is refused before its file is stored.
    # Reserve the folder in Redis before writing the file, so that garbage collection spares it. If
    # Redis loses the reservation, garbage collection may have deleted the file. `changes.arrived`
    # then raises `Stale`, and the loop writes the file again.
    for _ in range(3):
        videos.change(
            video.id, lambda v, now: changes.expect(v, folder, now + changes.ARRIVAL_SECONDS)
        )
        storage().write(f"{layout.home(video.id)}{folder}/{name}", content)
        try:
            return actions.change(
                video.id, lambda video: with_track(changes.arrived(video, folder))
            )
        except Stale:
            storage().delete(f"{layout.home(video.id)}{folder}/")
    raise Outage("unavailable", "Redis lost data during this request. Try again.")
