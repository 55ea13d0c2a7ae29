"""The keys in storage, format version 1.

    format                          the version
    tokens/<digest>                 the name of an API token
    videos/<id>/video.json          a copy of the video's Redis hash
    videos/<id>/<folder>/...        the source, its blocks, and its indexed copy
    media/<play key>/<folder>/...   what viewers get; the only prefix a CDN should reach
    private/<play key>/<folder>/... the same for private videos

Every attempt at a step writes a folder of its own, so no file is ever rewritten.
"""

from reelq.workflow.video import Video

FORMAT = "format"
VIDEOS = "videos/"
TOKENS = "tokens/"


def home(video_id: str) -> str:
    return f"{VIDEOS}{video_id}/"


def snapshot(video_id: str) -> str:
    return f"{home(video_id)}video.json"


def media_of(play_key: str, *, private: bool) -> str:
    return f"{'private' if private else 'media'}/{play_key}/"


def media(video: Video) -> str:
    return media_of(video.play_key, private=video.private)
