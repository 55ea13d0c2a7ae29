"""Generate a video's HLS playlists and DASH manifest, given the file name in a playback URL."""

import operator
import posixpath
import re
from collections.abc import Callable, Hashable
from functools import partial
from urllib.parse import quote

from reelq.base.errors import Gone
from reelq.packaging import dash, hls, listing, transport_playlist
from reelq.packaging.hls import TextTrack
from reelq.packaging.presentation import Presentation
from reelq.state.records import plans
from reelq.storage import layout, offload, storage
from reelq.workflow import published
from reelq.workflow.output import File, Output
from reelq.workflow.task import State
from reelq.workflow.video import Video

Writers = dict[str, Callable[[], str]]


def of_output(
    video: Video,
    output: Output,
    presentation: Presentation,
    namer: Callable[[Output, str], str],
    files_at: str = "",
) -> Writers:
    """Map each of an output's manifest names to a function that writes that manifest.

    `namer` gives the name by which a manifest links to a playlist or a text track. `files_at` is a
    prefix for segment paths, such as a CDN's URL.
    """
    listed = _listed(output, presentation, files_at)
    if (host := video.host_of(output)) and host.outline:
        longest = max(listed.longest_segment, host.outline.longest_segment)
        listed = listed._replace(longest_segment=longest)
    found: Writers = {}
    for track in (*listed.rungs, *listed.sounds):
        found[f"{track.name}.m3u8"] = partial(offload.compute, hls.media, listed, track)
    for track in listed.rungs:
        if track.has_key_sizes:
            found[hls.keyframes_name(track)] = partial(
                offload.compute, hls.keyframes, listed, track
            )
    if output.recipe.follows:
        return found
    captions = _captions(video, output) if listed.rungs else []
    for text in captions:
        found[f"{text.name}.m3u8"] = partial(hls.subtitles, listed, namer(output, text.name))

    def master() -> str:
        ladder = _av1_ladder(video, output)
        av1 = (
            hls.Ladder(_stored(video, ladder, files_at), partial(namer, ladder)) if ladder else None
        )
        return hls.master(
            offload.compute(hls.variants, listed, captions, partial(namer, output), av1)
        )

    def mpd() -> str:
        ladder = _av1_ladder(video, output)
        av1 = _stored(video, ladder, files_at) if ladder else None
        return offload.compute(dash.manifest, listed, captions, av1, partial(namer, output))

    return found | {"master.m3u8": master} | ({"manifest.mpd": mpd} if output.recipe.dash else {})


def _listed(output: Output, presentation: Presentation, files_at: str) -> listing.Listing:
    if output.whole:
        return offload.compute(listing.stored, presentation, files_at)
    return offload.compute(listing.planned, presentation)


def _stored(video: Video, output: Output, files_at: str = "") -> listing.Listing:
    return _listed(output, plans.presentation(video.id, output), files_at)


def _av1_ladder(video: Video, output: Output) -> Output | None:
    """The AV1 encode whose renditions should be added to `output`'s master playlist, if any.

    The AV1 renditions are added only once all their segments are made and checked. They are not
    added if `output` has been replaced by a newer encode.
    """
    ladders = (each for each in video.live_outputs if each.recipe.follows == output.name)
    return next(
        (each for each in ladders if each.whole and each.hls and video.live.has(output)), None
    )


def _captions(video: Video, output: Output) -> list[TextTrack]:
    files = published.captions_for(video, output)
    return [TextTrack(f.name, f.language, f.title, f.forced, f.automatic) for f in files]


def cache_key(video: Video) -> Hashable:
    """A cache key that changes whenever the video's HLS or DASH manifests would change.

    Encoding one more segment does not change it: playlists list all segments in advance.
    """

    def of(output: Output) -> Hashable:
        progress = output.streams, output.checked, output.whole, output.state.stopped
        return output.id, output.plan_id, *progress, *_captions(video, output)

    retired = (video.outputs[output_id] for output_id in video.retired)
    return video.live.plain, *map(of, video.live_outputs), None, *map(of, retired)


def combined(video: Video, name: str, *, is_delivered: bool = False) -> str:
    """Generate an HLS master playlist of several outputs, for a job of the Zencoder-style API."""
    assert video.job
    lines: list[str] = []
    for profile, path in video.job.playlists[name].items():
        output = video.outputs[video.live.outputs[profile]]
        named = partial(video.live.public_name, profile)
        if output.hls:
            there = quote(posixpath.join(posixpath.dirname(path), delivered_folder(video, output)))
            listed = _stored(video, output)
            lines += hls.variants(
                listed, [], partial(operator.add, there) if is_delivered else named
            )
        # Otherwise the output is MPEG-TS. If its encode was skipped, it has no file to list.
        elif (stream := output.download) and stream.makeup:
            url = quote(path) if is_delivered else named(stream.name.removesuffix(".ts") + ".m3u8")
            size = next((f"{rung.width}x{rung.height}" for rung in output.renditions), None)
            makeup = stream.makeup
            lines.append(hls.transport_variant(url, makeup.peak_bitrate, makeup.codecs, size))
    return hls.master(lines)


def delivered_folder(video: Video, output: Output) -> str:
    """The folder for an output's HLS segments and playlists, when copied to a customer's server.

    Its name has the video's id, since other videos may be copied to the same destination.
    """
    return f"{video.id}-{output.name}/"


def write(video: Video, name: str, files_at: str = "") -> str | None:
    """The text of the HLS playlist or DASH manifest with this file name, if it exists yet."""
    if video.job and (profiles := video.job.playlists.get(name)):
        is_ready = all(output.whole for output in video.live_outputs if output.name in profiles)
        return combined(video, name) if is_ready else None
    output, own_name = published.output_named_in(video, name)
    if output.hls:
        require_not_stopped(output)
    if not (output.streams or (output.hls and output.whole)):
        return None
    writers = of_output(
        video, output, plans.presentation(video.id, output), published.with_id, files_at
    )
    return writers[own_name]() if own_name in writers else None


def linking(video: Video, file: File, namer: Callable[[str], str]) -> bytes | None:
    """The text of a stored file that links to other files, with its links renamed by `namer`.

    Two kinds of file have links: a storyboard (a WebVTT index of seek-preview images), and the HLS
    playlist of an MPEG-TS file. Return None for any other file.
    """
    if file.role != "storyboard" and not (file.role == "media" and file.name.endswith(".m3u8")):
        return None
    text = storage().read(layout.media(video) + file.path).decode()
    if file.role == "storyboard":
        return re.sub(
            r"(?m)^\S*?(storyboard-\d+\.jpg)", lambda sheet: namer(sheet[1]), text
        ).encode()
    stream = namer(file.name.removesuffix(".m3u8") + ".ts")
    return transport_playlist.of_ranges(transport_playlist.read(text), stream).encode()


def require_not_stopped(output: Output) -> None:
    """Raise `Gone` if this encode failed or was cancelled before it passed its final checks.

    Such an encode's playlists would list segments that will never exist. The error message is shown
    to viewers, so it omits the cause of the failure.
    """
    if output.state.stopped and not output.checked:
        what = "was cancelled" if output.state is State.CANCELLED else "failed"
        raise Gone(f"video_{output.state}", f"This video cannot be played: its encoding {what}.")
