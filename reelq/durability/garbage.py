"""Garbage collection: delete the files that a video no longer uses.

These are left by failed attempts, by finished stages of an encode, and by replaced outputs.
"""

from collections.abc import Iterator
from contextlib import suppress

from reelq.base.errors import NotFound
from reelq.durability import records
from reelq.state import cache
from reelq.state.records import fields, videos
from reelq.state.records.fields import Fields
from reelq.storage import layout, storage
from reelq.storage.base import DRAFT_SUFFIX
from reelq.workflow.video import Video


def collect(video: Video, commit: str) -> bool:
    """Delete the video's unused files. Return False, deleting nothing, if the video has changed.

    `commit` is the id of the last change to the video's Redis hash when the caller loaded it.

    The hash records each folder before files are written to it. So storage is listed first and the
    hash is read afterwards: a listed file that the hash does not account for is then certainly
    unused.

    The hash is saved to storage before anything is deleted. Saving compares the hash with its
    latest snapshot, and so detects a hash that a Redis rollback has made outdated.
    """
    indexed = cache.keys_of(video.id)
    stored = list(_stored(video))
    content = videos.whole_hash(video.id)
    if not commit == content["commit"] == records.save(video.id):
        return False
    storage().delete(*unused(stored, content))
    _index_the_cache(video, indexed)
    return True


def _stored(video: Video) -> Iterator[str]:
    for prefix in (layout.home(video.id), layout.media(video)):
        yield from storage().keys(prefix)
        yield from (f"{prefix}{name}/" for name in storage().folders(prefix))


def _cache_folders(video: Video) -> list[str]:
    outputs = (output for output in video.outputs.values() if output.hls and not output.whole)
    media = layout.media(video)
    segments = [layout.cache(media, output.plan_id) for output in outputs if output.plan_id]
    return segments + [media + folder for folder in layout.image_folders(video)]


def keeps_cached(video_id: str, key: str) -> bool:
    """Whether the video, as it is now, has a use for a cached file with this key."""
    with suppress(NotFound):
        return _top_folder(key) in _cache_folders(records.find(video_id))
    return False


def _index_the_cache(video: Video, indexed: set[str]) -> None:
    """Make Redis's list of the video's cached segments and images match the files in storage.

    A file that is not listed would never be counted or evicted.
    """
    sizes = {key: n for each in _cache_folders(video) for key, n in storage().sizes(each).items()}
    cache.remove(video.id, indexed - sizes.keys())
    for key in sizes.keys() - indexed:
        if not key.endswith(DRAFT_SUFFIX):
            cache.add(video.id, key, sizes[key])


def unused(stored: list[str], content: Fields) -> list[str]:
    """The storage keys in `stored`, of files and folders, that the video no longer needs.

    `content` holds the fields of the video's Redis hash.
    """
    video = fields.video_in(content)
    home, media = layout.home(video.id), layout.media(video)
    files = {layout.views(video.id), *(source.key or "" for source in video.sources.values())}
    files |= {block.key for source in video.sources.values() for block in source.blocks}
    files |= {home + track.path for track in video.tracks}
    running = [slot.folder for slot in video.slots.values() if slot.token]
    folders = {f"{place}{name}/" for name in (*video.arriving, *running) for place in (home, media)}
    folders.update(_cache_folders(video))
    for output in video.outputs.values():
        files |= {home + track.path for track in output.tracks}
        files |= {media + file.stored_path for file in output.files}
        # Keep the partial results of unfinished speech recognition, from which a retry resumes.
        if output.speech and not output.checked:
            folders |= {
                f"{home}{n}/" for n in (output.speech.folder, *output.speech.heard.values())
            }
        presentation = fields.read_presentation(output.id, content)
        # While some of the output's segments are not yet made or checked, keep its input file and
        # the segments made so far. Retries need them, as does encoding at a viewer's request.
        if presentation and not output.whole:
            files |= {presentation.plan.input} if output.source in video.sources else set()
            folders |= {f"{media}{each.folder}/" for each in presentation.media}
        elif presentation and output.hls:
            files |= {media + path for path in presentation.paths}
    files |= {_top_folder(key) for key in files}
    return [key for key in stored if key not in files and _top_folder(key) not in folders]


def _top_folder(key: str) -> str:
    """The first three levels of a storage key, such as media/<play key>/<attempt>/."""
    return "/".join(key.split("/")[:3]) + "/"
