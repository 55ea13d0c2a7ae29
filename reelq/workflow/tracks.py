"""A video's captions, chapters and chosen poster. They belong to the video, not to an output.

A track's times are on its source's clock. `playback/tracks.py` computes what viewers get.
"""

from collections.abc import Collection, Iterator
from itertools import count
from typing import Literal

from reelq.base import languages
from reelq.base.record import Record
from reelq.planning.trim import WHOLE, Trim

TrackRole = Literal["captions", "chapters", "poster"]
SPEECH, CHAPTERS = "speech", "chapters"  # Values of `Track.made_as`.
MOST_CAPTIONS = 100


class Unplaced(Record):
    """Cue times, in seconds, of uploaded captions that are not yet known to fit the video."""

    first: float  # When the first cue starts.
    last: float  # When the last cue starts.
    hour: float = 3600  # How long an hour of the file's timecode lasts.


class Track(Record):
    name: str  # Its id, and the last part of its URL.
    role: TrackRole
    origin: Literal["source", "speech", "person"]
    source: str  # The id of the source whose clock it is on.
    # What a step made the track from, such as the source's second subtitle stream. A step never
    # replaces a track that a person has corrected or deleted.
    made_as: str = ""
    path: str = ""  # In the video's own folder in storage, which viewers cannot reach.
    size: int = 0
    offset: float = 0.0  # A time in the file, plus this, is a time on the source's clock.
    span: Trim = WHOLE  # The part of the source that it is for. It shows nothing outside that.
    # For a poster: the time of its frame. A trim that cuts that frame hides the poster.
    time: float | None = None
    unplaced: Unplaced | None = None  # Set until `placed` has found that the cues fit the video.
    language: str = ""
    label: str = ""  # A caption track's label, or a poster's size. Empty means the language's name.
    forced: bool = False  # Forced captions translate only what is not in the audio's language.
    deleted: bool = False
    carried_over: bool = False  # It was made for a source that has since been replaced.
    needs_a_look: bool = False  # It was carried over, and its owner has not dismissed the notice.

    @property
    def automatic(self) -> bool:
        return self.origin == "speech"

    @property
    def is_a_persons(self) -> bool:
        """Whether a person has added, corrected or deleted it."""
        return self.origin == "person" or self.deleted

    @property
    def folder(self) -> str:
        return self.path.partition("/")[0]

    @property
    def title(self) -> str:
        if self.label or not self.language:
            return self.label
        note = " (automatic)" if self.automatic else " (forced)" if self.forced else ""
        return languages.name(self.language) + note

    def shows_in(self, window: Trim) -> bool:
        return not self.deleted and (self.time is None or window.start <= self.time < window.stop)


Tracks = tuple[Track, ...]


def needs_no_step(tracks: Tracks, source: str, made_as: str, span: Trim = WHOLE) -> bool:
    """Whether no step need make this track: it covers `span` already, or a person changed it."""
    alike = (t for t in tracks if (t.source, t.made_as) == (source, made_as))
    return any(track.is_a_persons or track.span.covers(span) for track in alike)


def placed(track: Track, seconds: float) -> Track:
    """Fit uploaded captions to a video of this length. If they cannot fit, they stay unplaced.

    Editors start a programme's timecode at 01:00:00 or 10:00:00, and export captions with those
    times. Captions that start after the video's end are therefore moved back by whole hours.
    """
    if not (cues := track.unplaced):
        return track
    late_by = 0 if cues.first < seconds else cues.first // cues.hour * cues.hour
    fits = cues.first < seconds or cues.last - late_by < seconds
    return track.but(unplaced=None, offset=round(track.offset - late_by, 6)) if fits else track


def past_the_end(track: Track, seconds: float) -> str:
    cues = track.unplaced
    assert cues
    message = (
        f"No caption of {track.title} would show: the first starts at {cues.first:g} s, "
        f"and the video ends at {seconds:g} s."
    )
    if hours := int(cues.first // cues.hour):
        last = cues.last - hours * cues.hour
        message += f" Moved back by {hours} h, the last would still start too late, at {last:g} s."
    return message


def with_made(tracks: Tracks, new: Track) -> Tracks:
    """Add a step's track, replacing its earlier track unless a person has changed that."""
    earlier = [t for t in tracks if (t.source, t.made_as) == (new.source, new.made_as)]
    if any(track.is_a_persons for track in earlier):
        return tracks
    others = tuple(track for track in tracks if track not in earlier)
    # Steps finish in any order, but subtitles must keep the order that they have in the source.
    later = (
        n for n, t in enumerate(others) if t.source == new.source and _number(t) > _number(new) >= 0
    )
    at = next(later, len(others))
    return (*others[:at], _with_free_name(new, others), *others[at:])


def _number(track: Track) -> int:
    """The track's position among its source's subtitles, or -1 for any other track."""
    kind, _, number = (track.made_as or "").partition("-")
    return int(number) if kind == "subtitles" and number.isdigit() else -1


def with_added(tracks: Tracks, new: Track) -> Tracks:
    """Add a person's poster, chapters or captions, replacing the matching track if there is one.

    Captions replace a person's track with the same language and label. Without a label, they
    replace a person's first track in that language.
    """

    def is_replaced(old: Track) -> bool:
        if new.role != "captions":
            return (old.source, old.role) == (new.source, new.role)
        is_alike = (old.role, old.origin, old.language) == (new.role, "person", new.language)
        return is_alike and not old.deleted and new.label in ("", old.title)

    if not (old := next(filter(is_replaced, tracks), None)):
        return (*tracks, _with_free_name(new, tracks))
    if new.role == "captions":
        new = new.but(name=old.name, label=old.label, made_as=old.made_as)
    return replaced(tracks, old, new)


def replaced(tracks: Tracks, old: Track, new: Track) -> Tracks:
    return tuple(new if track == old else track for track in tracks)


def without(tracks: Tracks, old: Track) -> Tracks:
    """Remove a track. One that a step made is only marked deleted, so that no step remakes it."""
    if old.made_as:
        return replaced(
            tracks, old, old.but(deleted=True, path="", size=0, needs_a_look=False, unplaced=None)
        )
    return tuple(track for track in tracks if track != old)


def open_to_speech(tracks: Tracks) -> Tracks:
    """Allow a new automatic track, even if a person has corrected or deleted the previous one."""
    kept = (track for track in tracks if not (track.made_as == SPEECH and track.deleted))
    return tuple(t.but(made_as="") if t.made_as == SPEECH and t.is_a_persons else t for t in kept)


def onto_source(
    tracks: Tracks, source: str, seen: Trim, shift: float, *, was_watched: bool
) -> Iterator[Track]:
    """Move a person's tracks onto a replacement source, keeping the times that viewers saw.

    `seen` is the old source's trim. What lay outside that had been cut, and stays hidden.
    `shift` is how much later in the new source playback starts.
    """
    for track in tracks:
        if track.deleted and track.made_as == SPEECH:
            yield track.but(source=source)
        elif track.deleted or track.origin != "person":
            yield track
        elif track.shows_in(seen) and (span := _shifted(track.span, seen, shift)):
            yield track.but(
                source=source,
                made_as=CHAPTERS if track.role == "chapters" else "",
                offset=round(track.offset + shift, 6),
                span=span,
                carried_over=True,
                needs_a_look=was_watched and track.role != "poster",
            )


def _shifted(span: Trim, seen: Trim, shift: float) -> Trim | None:
    return WHOLE.within(max(span.start, seen.start) + shift, min(span.stop, seen.stop) + shift)


def _with_free_name(track: Track, others: Collection[Track]) -> Track:
    taken = {other.name for other in others if other.source == track.source}
    stem, _, extension = track.name.rpartition(".")
    names = (f"{stem}_{number}.{extension}" if number > 1 else track.name for number in count(1))
    return track.but(name=next(name for name in names if name not in taken))
