"""What a video offers under its playback URL, and by which names.

video.mp4               a file of the first profile, or a track
gif.preview.gif         a file of another profile
<output id>~video.mp4   a file of that exact output, even after it is retired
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
    output: Output  # The output that made the file, or whose window the track is cut to.


def tracks_for(video: Video, output: Output) -> list[Track]:
    """The tracks that show with this output.

    Automatic tracks come last, because a player picks the first track of a language.
    """
    # An output with a host is not played alone, and its clip may reach outside the trim.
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
    """The captions for the transcript: the first unforced track, preferring the spoken language."""
    speech = (t for t in video.tracks if (t.source, t.made_as) == (video.live.source, SPEECH))
    language = next((track.language for track in speech), None)
    whole = (track for track in captions(video) if not track.forced)
    return min(whole, key=lambda track: track.language != language, default=None)


def offers(video: Video) -> list[Offer]:
    """Every file and track that the video offers by name.

    If names collide, a person's track wins, then a file, then any other track.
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
    """The best offer for a role: a track, then the main output's file, then any other file.

    The main output comes first because another output's image, such as a GIF's, may be small.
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
    """A person's captions, for viewers of a retired output whose source has been replaced.

    The captions now belong to the new source, but keep the times that these viewers saw.
    """
    is_replaced = output.source != video.live.source
    return [track for track in captions(video) if track.is_a_persons] if is_replaced else []


def with_id(output: Output, name: str) -> str:
    """A name that still means this output's file after another output has replaced it.

    Without the id, a player that switches rendition mid-play would get the new video's playlist.
    """
    return f"{output.id}~{name}"


def output_named_in(video: Video, name: str) -> tuple[Output, str]:
    """The output that a name in a playback URL belongs to, and the output's own name for it."""
    if parts := _WITH_AN_ID.fullmatch(name):
        output = video.outputs.get(parts[1]) or video.outputs.get(
            video.live.aliases.get(parts[1], "")
        )
        # An alias can be guessed, so it never leads to a retired output.
        if not (output and (video.live.has(output) or parts[1] in video.retired)):
            raise replaced()
        return output, parts[2]
    profile, _, rest = name.partition(".")
    if "." in rest and profile != video.live.plain and (output := video.output(profile)):
        return output, rest
    # If the first profile has been dropped, its plain names lead to the main output.
    return video.output(video.live.plain) or video.main_output, name


def replaced() -> Gone:
    return Gone("playlist_replaced", "This video has been encoded anew. Load its playlist again.")


def images_version(video: Video) -> str:
    """A cache-busting tag that changes whenever a thumbnail or preview URL would change picture."""
    poster = first(video, "poster")
    return text.digest(f"{video.main_output.id} {poster and poster.item.path}")[:10]


def shape(video: Video) -> tuple[int, int] | None:
    """The width and height of what a player shows. None for sound without cover art."""
    if rungs := video.main_output.renditions:
        return rungs[0].width, rungs[0].height
    return (640, 360) if first(video, "poster") else None
