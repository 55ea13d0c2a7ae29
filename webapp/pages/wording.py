"""Text for the pages: what an encoding profile makes, and what deleting its files would lose."""

from collections.abc import Sequence

from reelq.planning.profile import Profile
from reelq.workflow.output import Output, Rendition
from reelq.workflow.video import Video

_CODECS = {"h264": "H.264", "vp9": "VP9", "av1": "AV1"}


def of_profile(profile: Profile, renditions: Sequence[Rendition] = ()) -> str:
    """Describe an encoding profile in one line, for the web pages.

    `renditions` are the sizes that the profile actually made for one video. If given, the line
    names their largest size, which may be below the profile's maximum.
    """
    largest = max([min(each.width, each.height) for each in renditions] or profile.rungs)
    kind, size = profile.format.upper().replace("WEBM", "WebM"), f"up to {largest}p"
    if profile.format == "gif":
        return (
            f"An animated GIF of {profile.clip_seconds:g} seconds"
            if profile.clip_seconds
            else "An animated GIF"
        )
    if not profile.wants_picture:
        return f"The sound alone, as {'a stream and ' if profile.hls else ''}{kind}"
    codec = _CODECS.get(profile.file_video_codec, profile.file_video_codec)
    main = (
        f"Streaming in sizes {size}, with a download"
        if profile.hls
        else f"One {kind} file in {codec}, {size}"
    )
    more = {
        "encoded as it is watched": profile.on_demand,
        "also in AV1, for fewer bytes": profile.av1,
        "encoded slowly, for fewer bytes": profile.effort == "thorough",
        "with a watermark": profile.watermark,
        "by the remote encoder": profile.remote,
    }
    return ", ".join([main, *(words for words, applies in more.items() if applies)])


def loss_of(video: Video, output: Output) -> str:
    files = "stream and files are" if output.hls else "files are"
    loss = f"Without {output.name}, its {files} deleted, and shared links to them stop working."
    if output.id != video.main_output.id:
        return loss
    return f"{loss} It is what the embed plays: every embed will show another profile in its place."
