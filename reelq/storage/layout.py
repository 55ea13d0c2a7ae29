"""The keys in storage, format version 3.

    format                          the version
    deployment.json                 this storage's id, and the id of the Redis database that uses it
    tokens/<digest>                 the name, scopes and owner of an API token
    signing-keys/<id>               the owner, if any, of a key with which a site signs URLs
    signed-out/<expiry>-<id>        a marker for a browser session that has been signed out
    deleted-imports/<digest>        a marker that keeps bulk imports from recreating a deleted video
    owners/<name in hex>/...        an owner's quota, and encoded seconds by month
    records/<id>/...                snapshots of the video's Redis hash, or its tombstone
    videos/<id>/<folder>/...        untrimmed source, captions, chapters, poster; closed to viewers
    videos/<id>/views.json          the video's view analytics
    media/<play key>/<folder>/...   a public video's playback files; a CDN should reach only these
    private/<play key>/<folder>/... a private video's playback files

A play key is the random token in a video's playback URLs.

Every attempt at a processing step writes a folder of its own, so a video's files are not rewritten.
There are two exceptions. A cached segment or image, in `*-cache/` or `*-images/`, may be made again
after its eviction, and `views.json` is rewritten as its counts grow.
"""

from reelq.workflow import published
from reelq.workflow.video import Video

FORMAT = "format"
DEPLOYMENT = "deployment.json"
TOKENS = "tokens/"
SIGNING_KEYS = "signing-keys/"
SIGNED_OUT = "signed-out/"
DELETED_IMPORTS = "deleted-imports/"
OWNERS = "owners/"
RECORDS = "records/"
VIDEOS = "videos/"
PUBLIC, PRIVATE = "media/", "private/"


def records(video_id: str) -> str:
    return f"{RECORDS}{video_id}/"


def home(video_id: str) -> str:
    return f"{VIDEOS}{video_id}/"


def views(video_id: str) -> str:
    return f"{home(video_id)}views.json"


def owner(name: str, file: str) -> str:
    """The storage key of one of an owner's JSON files, such as the quota.

    The folder is the owner's name in hex, so that listing the folders recovers all owners' names.
    """
    return f"{OWNERS}{name.encode().hex()}/{file}.json"


def owner_in(folder: str) -> str:
    return bytes.fromhex(folder).decode()


def media_of(play_key: str, *, private: bool) -> str:
    return f"{PRIVATE if private else PUBLIC}{play_key}/"


def media(video: Video) -> str:
    return media_of(video.play_key, private=video.is_stored_privately)


def other_media(video: Video) -> str:
    """The storage prefix, public or private, that `media(video)` does not return.

    When a video is made private or public, its playback files are moved between the two prefixes.
    """
    return media_of(video.play_key, private=not video.is_stored_privately)


def cache(media_folder: str, plan_id: str) -> str:
    return f"{media_folder}{plan_id}-cache/"


def images(owner: str) -> str:
    """The name of the folder that caches the images, such as thumbnails, made from one original.

    `owner` identifies the original. It is the id of a video's output, or the folder of an uploaded
    poster.
    """
    return f"{owner}-images/"


def image_folders(video: Video) -> list[str]:
    poster = published.first(video, "poster")
    return [images(video.main_output.id), *([images(poster.item.folder)] if poster else [])]
