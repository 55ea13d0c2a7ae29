"""Which manifests a video has, by their names in a playback URL."""

from collections.abc import Callable, Mapping
from functools import partial

from reelq.packaging import dash, hls
from reelq.packaging.hls import TextTrack
from reelq.packaging.presentation import Presentation
from reelq.state import plans
from reelq.workflow.output import Output
from reelq.workflow.video import Video

Writers = dict[str, Callable[[], str]]


def of_output(video: Video, output: Output, presentation: Presentation) -> Writers:
    if not presentation.playable:
        return {}
    named = partial(video.public_name, output.name)
    captions = [
        TextTrack(file.name, file.language, file.label)
        for file in (*output.files.values(), *video.captions.values())
        if file.role == "captions" and presentation.plan.rungs
    ]
    found: Writers = {"master.m3u8": partial(hls.master, [(presentation, named)], captions)}
    for track in (*presentation.rungs, *presentation.sounds):
        found[f"{track.name}.m3u8"] = partial(hls.media, presentation, track)
    for text in captions:
        found[f"{text.name}.m3u8"] = partial(hls.subtitles, presentation, text)
    if output.dash and presentation.complete:
        found["manifest.mpd"] = partial(dash.manifest, presentation)
    return {named(name): write for name, write in found.items()}


def combined(video: Video, folders: Mapping[str, str]) -> str:
    """One master playlist over several outputs, each in its folder."""

    def named(profile: str, name: str) -> str:
        return folders[profile] + video.public_name(profile, name)

    return hls.master(
        [(plans.presentation(video.id, video.outputs[n]), partial(named, n)) for n in folders]
    )


def write(video: Video, name: str, files_at: str = "") -> str | None:
    """The manifest of this name, if the video has one yet."""
    if name in video.playlists:
        is_ready = all(video.outputs[profile].checked for profile in video.playlists[name])
        return combined(video, dict.fromkeys(video.playlists[name], "")) if is_ready else None
    # The name most likely belongs to the output whose prefix it has.
    streaming = [output for output in video.outputs.values() if output.streams]
    for output in sorted(streaming, key=lambda output: not name.startswith(f"{output.name}.")):
        presentation = plans.presentation(video.id, output)
        if writer := of_output(video, output, presentation).get(name):
            return writer()
    return None
