"""Which manifests a video has, by their names in a playback URL."""

import operator
import posixpath
import re
from collections.abc import Callable, Hashable
from functools import partial
from urllib.parse import quote

from reelq.base.errors import Gone
from reelq.packaging import dash, hls, listing
from reelq.packaging.hls import TextTrack
from reelq.packaging.presentation import Presentation
from reelq.playback import addresses
from reelq.state.records import plans
from reelq.workflow import published
from reelq.workflow.output import Output, State
from reelq.workflow.video import Video

Writers = dict[str, Callable[[], str]]


def of_output(
    video: Video,
    output: Output,
    presentation: Presentation,
    namer: Callable[[Output, str], str],
    files_at: str = "",
) -> Writers:
    """`namer` names an output's playlists. `files_at` goes before the paths of stored files."""
    listed = (
        listing.stored(presentation, files_at) if output.whole else listing.planned(presentation)
    )
    if (host := video.outputs.get(output.joins or "")) and host.outline:
        longest = max(listed.longest_segment, host.outline.longest_segment)
        listed = listed._replace(longest_segment=longest)
    found: Writers = {}
    for track in (*listed.rungs, *listed.sounds):
        found[f"{track.name}.m3u8"] = partial(hls.media, listed, track)
    for track in listed.rungs:
        if track.has_key_sizes:
            found[hls.keyframes_name(track)] = partial(hls.keyframes, listed, track)
    if output.joins:
        return found
    captions = _captions(video, output) if listed.rungs else []
    for text in captions:
        found[f"{text.name}.m3u8"] = partial(hls.subtitles, listed, text)

    def master() -> str:
        ladder = _av1_ladder(video, output)
        av1 = (
            hls.Ladder(_stored(video, ladder, files_at), partial(namer, ladder)) if ladder else None
        )
        return hls.master(hls.variants(listed, captions, partial(namer, output), av1))

    def mpd() -> str:
        ladder = _av1_ladder(video, output)
        return dash.manifest(listed, captions, _stored(video, ladder, files_at) if ladder else None)

    return found | {"master.m3u8": master} | ({"manifest.mpd": mpd} if output.dash else {})


def _stored(video: Video, output: Output, files_at: str = "") -> listing.Listing:
    return listing.stored(plans.presentation(video.id, output), files_at)


def _av1_ladder(video: Video, output: Output) -> Output | None:
    """It is listed once all of it is checked, and never with an output that has been replaced."""
    if video.outputs.get(output.name) != output:
        return None
    ladders = (each for each in video.outputs.values() if each.joins == output.name)
    return next((ladder for ladder in ladders if ladder.whole and ladder.hls), None)


def _captions(video: Video, output: Output) -> list[TextTrack]:
    files = published.tracks_with(video, output)
    return [TextTrack(f.name, f.language, f.title, f.forced, f.automatic) for f in files]


def in_edition(output: Output, name: str) -> str:
    """A name that goes on meaning this output's file after another output has replaced it.

    Without it, a player that changes rung in mid-play would get the new video's playlist.
    """
    return f"{output.edition}~{name}"


def edition_in(video: Video, name: str) -> tuple[Output | None, str]:
    """The output that a name from `in_edition` is of, if it is such a name, and the rest of it."""
    edition, mark, rest = name.partition("~")
    if not (mark and re.fullmatch("[0-9a-f]{8}", edition)):
        return None, name
    retired = (each.output for each in video.leftovers.retired.values())
    for output in (*video.outputs.values(), *retired):
        if output.edition == edition:
            return output, rest
    raise addresses.replaced()


def edition(video: Video) -> Hashable:
    """All that the video's manifests depend on. Making a segment does not change it."""

    def of(output: Output) -> Hashable:
        progress = output.streams, output.checked, output.whole, output.state.stopped
        return output.key, output.plan_id, *progress, *_captions(video, output)

    return *map(of, video.outputs.values()), *video.leftovers.retired


def combined(video: Video, name: str, *, is_delivered: bool = False) -> str:
    """One master playlist over several outputs."""
    lines: list[str] = []
    for profile, path in video.playlists[name].items():
        output = video.outputs[profile]
        named = partial(video.public_name, profile)
        if output.hls:
            there = quote(posixpath.join(posixpath.dirname(path), delivered_folder(video, output)))
            listed = _stored(video, output)
            lines += hls.variants(
                listed, [], partial(operator.add, there) if is_delivered else named
            )
        elif (stream := output.download) and stream.makeup:  # One that was skipped has none.
            url = quote(path) if is_delivered else f"{stream.name.removesuffix('.ts')}.m3u8"
            size = next((f"{rung.width}x{rung.height}" for rung in output.renditions), None)
            makeup = stream.makeup
            lines.append(hls.transport_variant(url, makeup.peak_bitrate, makeup.codecs, size))
    return hls.master(lines)


def delivered_folder(video: Video, output: Output) -> str:
    """For all that its master playlist names, since other videos may be sent to the same place."""
    return f"{video.id}-{output.name}/"


def write(video: Video, name: str, files_at: str = "") -> str | None:
    """The manifest of this name, if the video has one yet."""
    if name in video.playlists:
        parts = [
            output for output in video.outputs.values() if output.name in video.playlists[name]
        ]
        return combined(video, name) if parts and all(part.whole for part in parts) else None
    output, own_name = edition_in(video, name)
    if not output:
        output, own_name = _named_in(video, name)
    if output and output.hls:
        require_not_stopped(output)
    if not (output and (output.streams or (output.hls and output.whole))):
        return None
    presentation = plans.presentation(video.id, output)
    writers = of_output(video, output, presentation, in_edition, files_at)
    return writers[own_name]() if own_name in writers else None


def _named_in(video: Video, name: str) -> tuple[Output | None, str]:
    """The output that a public name belongs to, and its own name for that file."""
    by_prefix = {video.public_name(each.name, ""): each for each in video.outputs.values()}
    profile, dot, rest = name.partition(".")
    if profile + dot in by_prefix and "." in rest:
        return by_prefix[profile + dot], rest
    return by_prefix.get("", video.main_output), name  # The first may have been dropped.


def require_not_stopped(output: Output) -> None:
    """Its playlists would promise segments that will never come. The cause is not for viewers."""
    if output.state.stopped and not output.checked:
        what = "was cancelled" if output.state is State.CANCELLED else "failed"
        raise Gone(f"video_{output.state}", f"This video cannot be played: its encoding {what}.")
