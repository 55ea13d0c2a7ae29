"""Which manifests a video has, by their names in a playback URL."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial

from reelq.base.errors import Gone
from reelq.packaging import dash, hls, listing
from reelq.packaging.hls import TextTrack
from reelq.packaging.presentation import Presentation
from reelq.state import plans
from reelq.workflow.output import Output, State
from reelq.workflow.video import Video

Writers = dict[str, Callable[[], str]]


def of_output(
    video: Video, output: Output, presentation: Presentation, files_at: str = ""
) -> Writers:
    """`files_at` goes before the paths of stored files, which are otherwise relative."""
    listed = (
        listing.stored(presentation, files_at) if output.whole else listing.planned(presentation)
    )
    named = partial(video.public_name, output.name)
    captions = _captions(video, output) if listed.rungs else []
    found: Writers = {"master.m3u8": partial(hls.master, [(listed, named)], captions)}
    for track in (*listed.rungs, *listed.sounds):
        found[f"{track.name}.m3u8"] = partial(hls.media, listed, track)
    for text in captions:
        found[f"{text.name}.m3u8"] = partial(hls.subtitles, listed, text)
    if output.dash:
        found["manifest.mpd"] = partial(dash.manifest, listed)
    return {named(name): write for name, write in found.items()}


def _captions(video: Video, output: Output) -> list[TextTrack]:
    files = (*output.files.values(), *video.captions.values())
    return [TextTrack(f.name, f.language, f.title, f.forced) for f in files if f.role == "captions"]


def edition(video: Video) -> Hashable:
    """All that the video's manifests depend on. Making a segment does not change it."""

    def of(output: Output) -> Hashable:
        progress = output.streams, output.checked, output.whole, output.state.stopped
        return output.name, output.plan_id, *progress, *_captions(video, output)

    return tuple(map(of, video.outputs.values()))


def combined(video: Video, folders: Mapping[str, str]) -> str:
    """One master playlist over several outputs, each in its folder."""

    def named(profile: str, name: str) -> str:
        return folders[profile] + video.public_name(profile, name)

    listings = {n: listing.stored(plans.presentation(video.id, video.outputs[n])) for n in folders}
    return hls.master([(listed, partial(named, name)) for name, listed in listings.items()])


def write(video: Video, name: str, files_at: str = "") -> str | None:
    """The manifest of this name, if the video has one yet."""
    if name in video.playlists:
        is_ready = all(video.outputs[profile].whole for profile in video.playlists[name])
        return combined(video, dict.fromkeys(video.playlists[name], "")) if is_ready else None
    # Only a name that is not the first output's starts with its profile.
    first, *others = video.outputs.values()
    for output in (*(each for each in others if name.startswith(f"{each.name}.")), first):
        if output.hls:
            require_not_stopped(output)
        if output.streams:
            presentation = plans.presentation(video.id, output)
            if writer := of_output(video, output, presentation, files_at).get(name):
                return writer()
    return None


def require_not_stopped(output: Output) -> None:
    """Its playlists would promise segments that will never come. The cause is not for viewers."""
    if output.state.stopped and not output.checked:
        what = "was cancelled" if output.state is State.CANCELLED else "failed"
        raise Gone(f"video_{output.state}", f"This video cannot be played: its encoding {what}.")
