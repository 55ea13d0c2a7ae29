"""What a video offers under its playback URL, and by which names.

video.mp4               a file of the first profile, or captions, chapters or a chosen poster
gif.preview.gif         a file of another profile
<output id>~video.mp4   a file of that exact output, even after another output has replaced it
"""

import re
from typing import NamedTuple

from reelq.base import text
from reelq.base.errors import Gone, NotFound
from reelq.workflow.output import File, Output, Role
from reelq.workflow.tracks import SPEECH, Track
from reelq.workflow.video import Video

TRANSCRIPT = "transcript.txt"
_WITH_AN_ID = re.compile(r"([0-9a-f]{8,16})~(.+)")


class Offer(NamedTuple):
    name: str
    item: File | Track
    # For a file: the output that made it. For a track: the output whose time range it is cut to.
    output: Output


def tracks_for(video: Video, output: Output) -> list[Track]:
    """The captions, chapters and chosen poster that a player of this output gets.

    Automatic captions come last, because a player picks the first track of a language.
    """
    # An output that depends on another (extra AV1 renditions, or automatic captions) is never
    # played alone, so it needs no tracks. Its time range may also reach outside the video's trim,
    # so its tracks could reveal what was cut.
    if output.recipe.follows:
        return []
    own = (track for track in video.tracks if track.source == output.source)
    return sorted((t for t in own if t.shows_in(output.window)), key=lambda track: track.automatic)


def captions(video: Video) -> list[Track]:
    return [track for track in tracks_for(video, video.main_output) if track.role == "captions"]


def captions_for(video: Video, output: Output) -> list[Track]:
    """The caption tracks that a player of this output gets."""
    own = [track for track in tracks_for(video, output) if track.role == "captions"]
    return [*_moved_on(video, output), *own]


def captions_named(video: Video, name: str) -> Track:
    _, own_name = output_named_in(video, name)
    if found := next((track for track in captions(video) if track.name in (name, own_name)), None):
        return found
    raise NotFound("not_found", "The video has no such captions.")


def spoken_track(video: Video) -> Track | None:
    """The caption track from which the plain-text transcript is made.

    It is the first track in the spoken language, or else the first track. Forced captions are
    passed over, as they cover only some of the speech.
    """
    speech = (t for t in video.tracks if (t.source, t.made_as) == (video.live.source, SPEECH))
    language = next((track.language for track in speech), None)
    whole = (track for track in captions(video) if not track.forced)
    return min(whole, key=lambda track: track.language != language, default=None)


def offers(video: Video) -> list[Offer]:
    """Every file and track (captions, chapters, chosen poster) that has a name in playback URLs.

    If names collide, a track that a user added or corrected wins, then an output's file, then any
    other track.
    """
    main = video.main_output
    tracks = [Offer(track.name, track, main) for track in tracks_for(video, main)]
    own = {
        offer.name for offer in tracks if isinstance(offer.item, Track) and offer.item.is_a_persons
    }
    files = {
        name: Offer(name, file, output)
        for output in video.live_outputs
        for file in output.published
        if (name := video.live.public_name(output.name, file.name)) not in own
        and not (output is main and file.name in own)
    }
    return [*files.values(), *(offer for offer in tracks if offer.name not in files)]


def first(video: Video, role: Role) -> Offer | None:
    """The track or file to serve for a role, such as "poster".

    A track (such as a poster that the owner chose) is preferred, then a file of the output that the
    player plays. Other outputs' files come last, because their images, such as a GIF's, may be
    small.
    """
    main, fitting = video.main_output, (o for o in offers(video) if o.item.role == role)
    return min(
        fitting, key=lambda o: (isinstance(o.item, File), o.output is not main), default=None
    )


def named(video: Video, name: str) -> Offer | None:
    if listed := next((offer for offer in offers(video) if offer.name == name), None):
        return listed
    output, own_name = output_named_in(video, name)
    items: list[File | Track] = [*tracks_for(video, output), *output.published]
    if item := next((item for item in items if item.name == own_name), None):
        return Offer(name, item, output)
    moved = (track for track in _moved_on(video, output) if track.name == own_name)
    return next((Offer(name, track, video.main_output) for track in moved), None)


def _moved_on(video: Video, output: Output) -> list[Track]:
    """The user-supplied captions to show with an output whose source has been replaced.

    Viewers may still be watching that output, but its captions now belong to the new source. Their
    playback times are unchanged, so they still fit the old output. The list is empty for an output
    of the current source.
    """
    is_replaced = output.source != video.live.source
    return [track for track in captions(video) if track.is_a_persons] if is_replaced else []


def with_id(output: Output, name: str) -> str:
    """Prefix a file name with the output's id, so that its URL keeps pointing at this output.

    A trim or re-encode can replace the output while someone is watching it. Without the id, a
    player that then switches rendition would get a playlist of the new output.
    """
    return f"{output.id}~{name}"


def output_named_in(video: Video, name: str) -> tuple[Output, str]:
    """Resolve a file name from a playback URL to its output, and the name without its prefix."""
    if parts := _WITH_AN_ID.fullmatch(name):
        output = video.outputs.get(parts[1]) or video.outputs.get(
            video.live.aliases.get(parts[1], "")
        )
        # URLs from release 0.2 name an output by an alias, which is guessable. A replaced output is
        # only for viewers who were already watching it, so it requires the real, random id.
        if not (output and (video.live.has(output) or parts[1] in video.retired)):
            raise replaced()
        return output, parts[2]
    profile, _, rest = name.partition(".")
    if "." in rest and profile != video.live.plain and (output := video.output(profile)):
        return output, rest
    # A name without a prefix belongs to the video's first profile. If that profile has been
    # removed, use the output that the player plays.
    return video.output(video.live.plain) or video.main_output, name


def replaced() -> Gone:
    return Gone("playlist_replaced", "This video has been encoded anew. Load its playlist again.")


def images_version(video: Video) -> str:
    """A cache-busting tag for the video's thumbnail and preview URLs.

    It changes whenever the same URL would return a different image.
    """
    poster = first(video, "poster")
    return text.digest(f"{video.main_output.id} {poster and poster.item.path}")[:10]


def shape(video: Video) -> tuple[int, int] | None:
    """The width and height of what a player shows. None for sound without cover art."""
    if rungs := video.main_output.renditions:
        return rungs[0].width, rungs[0].height
    return (640, 360) if first(video, "poster") else None
