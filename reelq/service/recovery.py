"""Fill Redis from storage when it has lost videos."""

import itertools
import secrets
import time
from contextlib import suppress

from redis import ResponseError

from reelq.base.errors import Outage
from reelq.log import log
from reelq.service import snapshots, tokens
from reelq.settings import settings
from reelq.state import keys, timers, videos
from reelq.state.connection import redis
from reelq.storage import layout, storage
from reelq.workflow.video import State

# Versions handed out since the copy was made must not be handed out again.
_VERSION_LEAP = 10_000
_PATIENCE = 3  # seconds
_TIDIED_AFTER = 3600  # seconds; a video that settled since may still have leftovers


def restore(video_id: str) -> bool:
    """False if no video was ever accepted under this id."""
    try:
        snapshot = snapshots.read(video_id)
    except FileNotFoundError:
        return False
    video = snapshot.video
    if not video.state.settled:  # whatever ran has lost its lease; what was done stays done
        video = video.but(
            lock_version=video.lock_version + _VERSION_LEAP,
            state=State.PENDING,
            admitted=False,
            todo=(*(slot.step for slot in video.slots.values()), *video.todo),
            slots={},
        )
    fields = {k: v for k, v in snapshot.fields.items() if not k.startswith("running:")}
    snapshot = snapshot._replace(fields=fields)
    if videos.create(video, snapshot) != video.id:  # its key has been used again meanwhile
        videos.create(video.but(once=None), snapshot)
    if (video.settled_at or 0) > time.time() - _TIDIED_AFTER:
        timers.start(keys.UNSAVED, video_id, 0)
    return True


def require_restored() -> None:
    """Until then a video would seem not to exist, so a delete would not stay done."""
    deadline = time.monotonic() + _PATIENCE
    while not redis().exists(keys.RESTORED):
        if time.monotonic() > deadline:
            raise Outage("restoring", "Videos are being restored from storage.", retry_after=5)
        restore_lost()
        time.sleep(0.02)


def restore_lost() -> None:
    """A restarted Redis may lack its last second of writes, and an emptied one lacks all."""
    run = redis().info("server")["run_id"]
    if redis().get(keys.RESTORED) == run or not timers.my_turn("restore", _PATIENCE):
        return
    started = f"{keys.RESTORED}:{secrets.token_hex(4)}"
    redis().set(started, run, ex=24 * 3600)
    tokens.restore()
    folders, restored = storage().folders(layout.VIDEOS), 0
    while batch := list(itertools.islice(folders, 1000)):
        pipe = redis().pipeline(transaction=False)
        pipe.expire(keys.turn("restore"), 4 * _PATIENCE)
        for video_id in batch:
            pipe.exists(keys.video(video_id))
        lost = [
            video_id for video_id, there in zip(batch, pipe.execute()[1:], strict=True) if not there
        ]
        restored += sum(map(_restore, lost))
    with suppress(ResponseError):  # emptied again meanwhile: the next round starts over
        redis().pipeline().rename(started, keys.RESTORED).persist(keys.RESTORED).execute()
    redis().delete(keys.turn("restore"))
    if restored:
        log.warning("restored from storage", videos=restored)


def _restore(video_id: str) -> bool:
    try:
        if restore(video_id):
            return True
        # No video was ever accepted here: an upload is arriving, or was when Redis lost it.
        timers.start(keys.UNCLAIMED, video_id, settings().keep_uploads_hours * 3600)
    except (ValueError, KeyError):
        log.error("its copy in storage cannot be read", video=video_id)
    return False
