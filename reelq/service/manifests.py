"""Which manifests a profile has, by the names in a playback URL."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from reelq.packaging import dash, hls
from reelq.packaging.presentation import Presentation
from reelq.workflow.video import Video


def manifests(video: Video, stream: Presentation) -> dict[str, Callable[[], str]]:
    profile = stream.plan.profile
    if not (profile.hls and stream.playable):
        return {}
    named = partial(video.public_name, profile.name)
    captions = [
        output
        for output in video.outputs.values()
        if output.role == "captions" and output.profile in ("", profile.name) and stream.plan.rungs
    ]
    found: dict[str, Callable[[], str]] = {
        "master.m3u8": partial(hls.master, [(stream, named)], captions)
    }
    for lane in (*stream.rungs, *stream.sounds):
        found[f"{lane.name}.m3u8"] = partial(hls.media, stream, lane)
    for text in captions:
        found[f"{text.name}.m3u8"] = partial(hls.subtitles, stream, text)
    if profile.dash and stream.complete:
        found["manifest.mpd"] = partial(dash.manifest, stream)
    return {named(name): write for name, write in found.items()}


def combined(video: Video, streams: Sequence[Presentation], folders: Mapping[str, str]) -> str:
    """One master playlist over several profiles, each in its folder if it has one."""

    def named(profile: str, name: str) -> str:
        return folders.get(profile, "") + video.public_name(profile, name)

    return hls.master([(stream, partial(named, stream.plan.profile.name)) for stream in streams])
