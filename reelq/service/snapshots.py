"""Storage keeps a copy of each video's hash, from which an empty Redis is filled again."""

import json
from collections.abc import Iterator

from reelq.base.errors import NotFound
from reelq.state import keys, timers, videos
from reelq.state.connection import redis
from reelq.state.videos import Snapshot
from reelq.storage import layout, storage
from reelq.workflow.video import FORMAT_VERSION, State, Video


def write(snapshot: Snapshot) -> None:
    document = {"format": FORMAT_VERSION, **snapshot._asdict()}
    storage().write(layout.snapshot(snapshot.video.id), json.dumps(document).encode())


def read(video_id: str) -> Snapshot:
    document = json.loads(storage().read(layout.snapshot(video_id)))
    return Snapshot(document["fields"], document["events"])


def save_changed() -> None:
    for video_id in timers.take(keys.UNSAVED, again_in=10):
        save(video_id)


def save(video_id: str) -> None:
    """Bring the copy up to date and, once no step can run, remove what nothing refers to."""
    asked = redis().zscore(keys.UNSAVED, video_id)
    try:
        video = videos.load(video_id)
        # Listed before the hash is read, so that a step which starts meanwhile keeps its files.
        stored = list(_stored(video)) if video.state.settled else []
        snapshot = videos.snapshot(video_id)
    except NotFound:
        timers.clear(keys.UNSAVED, video_id)
        return
    write(snapshot)
    if snapshot.video.state.settled:
        storage().delete(*_unused(stored, snapshot))
    timers.clear_unless_moved(keys.UNSAVED, video_id, asked)
    if videos.was_deleted(video):
        purge(video)
    elif redis().hget(keys.video(video_id), "lock_version") != str(video.lock_version):
        timers.start(keys.UNSAVED, video_id, 0.5)


def _stored(video: Video) -> Iterator[str]:
    for prefix in (layout.home(video.id), layout.media(video)):
        yield from storage().keys(prefix)
        yield from (f"{prefix}{name}/" for name in storage().folders(prefix))


def _unused(stored: list[str], snapshot: Snapshot) -> list[str]:
    video = snapshot.video
    paths = [output.path for output in video.outputs.values()]
    kept = {layout.snapshot(video.id), video.source or "", *(block.key for block in video.blocks)}
    for plan in snapshot.plans():
        name = plan.profile.name
        if video.state is State.FINISHED:
            stream = snapshot.stream(name)
            paths += stream.paths if stream and plan.profile.hls else []
        else:  # a retry goes on from these
            kept.add(plan.input)
            folders = {layout.media(video) + p.folder for p in snapshot.pieces(name).values()}
            kept |= {key for key in stored if key.rpartition("/")[0] in folders}
    kept |= {layout.media(video) + path for path in paths}
    kept |= {"/".join(key.split("/")[:3]) + "/" for key in kept}
    arriving = layout.media(video) + video.arriving.partition("/")[0] + "/"
    return [key for key in stored if key not in kept and not key.startswith(arriving)]


def purge(video: Video) -> None:
    """The copy goes first: without it the video cannot come back."""
    storage().delete(layout.snapshot(video.id), layout.home(video.id), layout.media(video))


def check_format() -> None:
    """Stamp new storage, and refuse storage that a later release has written."""
    try:
        found = int(storage().read(layout.FORMAT))
    except FileNotFoundError:
        storage().write(layout.FORMAT, b"%d\n" % FORMAT_VERSION)
        return
    if found > FORMAT_VERSION:
        raise SystemExit(f"This storage has format {found}, from a later reelq. Upgrade reelq.")
