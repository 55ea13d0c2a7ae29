"""A video's tracks: its captions, chapters and chosen poster.

They belong to the video, not to an output. Their times count from the start of the untrimmed
source, and `playback/tracks.py` applies the trim to compute what viewers get.
"""

from collections.abc import Collection, Iterator
from itertools import count
from typing import Literal

from reelq.base import languages
from reelq.base.record import Record
from reelq.planning.trim import WHOLE, Trim

TrackRole = Literal["captions", "chapters", "poster"]
# The values of `Track.made_as` for automatic captions and for chapters, respectively.
SPEECH, CHAPTERS = "speech", "chapters"
MOST_CAPTIONS = 100


class Unplaced(Record):
    """Cue times, in seconds, of uploaded captions that are not yet known to fit the video."""

    first: float  # When the first cue starts.
    last: float  # When the last cue starts.
    # How many real seconds one hour of the caption file's timecode lasts. This is over 3600 for
    # NTSC non-drop-frame timecode, which runs slower than real time.
    hour: float = 3600


class Track(Record):
    name: str  # Its id, and the last part of its URL.
    role: TrackRole
    origin: Literal["source", "speech", "person"]
    source: str  # The id of the source file that the track's times refer to.
    # What a worker generated the track from: "speech", "chapters", "subtitles-<n>" for one of the
    # source's subtitle streams, or "<profile> <file name>" for captions that a custom step wrote. A
    # newly generated track replaces the earlier one with the same `made_as`, unless a user has
    # corrected or deleted the earlier one.
    made_as: str = ""
    path: str = ""  # The track's file, relative to the video's non-public folder in storage.
    size: int = 0
    # Seconds to add to a time in the track's file to get the time in the source.
    offset: float = 0.0
    # The time range of the source that the track covers. Cues outside that range are hidden.
    span: Trim = WHOLE
    # For a poster: the time of its frame. A trim that cuts that frame hides the poster.
    time: float | None = None
    # For uploaded captions: their cue times, kept until the cues are known to fit the video's
    # length.
    unplaced: Unplaced | None = None
    language: str = ""
    # A caption track's label, or a poster's dimensions, such as "1280x720". Captions with an empty
    # label are shown under the name of their language.
    label: str = ""
    forced: bool = False  # Forced captions translate only what is not in the audio's language.
    deleted: bool = False
    # True if the track was made for an earlier source file, and kept when that was replaced.
    carried_over: bool = False
    # True if the source was replaced, and the owner has not yet confirmed that this track fits the
    # new source. The video shows a warning until then.
    needs_a_look: bool = False

    @property
    def automatic(self) -> bool:
        return self.origin == "speech"

    @property
    def is_a_persons(self) -> bool:
        """Whether a user has added, corrected or deleted this track."""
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
    """Whether generating a track (such as automatic captions) for this source can be skipped.

    It can be skipped if an existing track of that kind (`made_as`) covers the time range `span`, or
    if a user has changed or deleted that track.
    """
    alike = (t for t in tracks if (t.source, t.made_as) == (source, made_as))
    return any(track.is_a_persons or track.span.covers(span) for track in alike)


def has_edited_chapters(tracks: Tracks, source: str) -> bool:
    """Whether a person has edited, deleted or replaced the chapters that came with this source."""
    edited = (track for track in tracks if track.role == "chapters" and track.is_a_persons)
    return any(track.source == source or not track.deleted for track in edited)


def placed(track: Track, seconds: float) -> Track:
    """Shift uploaded captions, if necessary, so that they show in a video that lasts `seconds`.

    Video editing programs start a programme's timecode at 01:00:00 or 10:00:00, and export captions
    with those times. Captions that start after the video's end are therefore moved earlier by whole
    hours. If they still do not fit, the track is returned unchanged, with `unplaced` still set.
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
    """Add a track that a worker generated, replacing the one generated earlier from the same input.

    If a user has corrected or deleted the earlier track, the new one is discarded instead.
    """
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
    """Add a user-supplied poster, chapters or captions, replacing any matching track.

    New captions replace the user-supplied track with the same language and label. If they have no
    label, they replace the first user-supplied track in their language.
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
    """Remove a track.

    A generated track (one with `made_as`) stays in the list, marked deleted, so that a later encode
    does not generate it again.
    """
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
    """When the source is replaced, move user-supplied tracks to the new source.

    The tracks keep their times relative to the start of playback. `seen` is the time range of the
    old source that viewers saw. Cues outside that range were trimmed off, and stay hidden. `shift`
    is how many seconds later playback starts in the new source than in the old.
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
