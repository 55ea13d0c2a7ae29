"""Detect data that Redis has lost without a restart: evicted keys, or its latest writes."""

import itertools
import math

from redis import RedisError

from reelq.base.errors import NotFound
from reelq.durability import records
from reelq.log import log
from reelq.state import keys, trust
from reelq.state.connection import redis
from reelq.state.records import hashes
from reelq.workflow.task import State

USUAL_BATCH, HURRIED_BATCH = 10, 1000


class Pulse:
    """Detects that Redis has lost its latest writes, by incrementing a counter on every call.

    If the counter fails to rise, Redis has gone back to older data. The call then requests a
    restore, which compares Redis with the backups of the video records in file storage.
    """

    def __init__(self) -> None:
        self.last = -math.inf

    def __call__(self) -> None:
        try:
            count = redis().incr(keys.PULSE)
            if count <= self.last:
                trust.doubt()
        except RedisError:
            # A video that is deleted while Redis is down is marked deleted only in file storage. So
            # make the counter seem to have gone back: once Redis answers again, `trust.doubt` then
            # has Redis's records restored from storage, which applies those deletions.
            self.last = math.inf
            raise
        self.last = count


class Audit:
    """Checks a few videos on each call, and restores any record or index entry lost from Redis.

    Successive calls cycle through all videos. Redis evicts whole keys, so one missing index entry
    suggests that many are missing. After a repair or an eviction, the calls therefore check large
    batches until every video has been covered.
    """

    def __init__(self) -> None:
        self.cursor, self.hurried_videos = "", 0
        self.evictions: int | None = None

    def __call__(self) -> None:
        if not trust.is_restored():
            return
        evictions = redis().info("stats").get("evicted_keys", 0)
        has_evicted, self.evictions = self.evictions not in (None, evictions), evictions
        mended = sum(map(_mend, {*self._next_in_turn(), *_samples()}))
        if mended:
            log.warning("mended what Redis had lost", videos=mended)
        if mended or has_evicted:
            self.hurried_videos = redis().zcard(keys.ALL)

    def _next_in_turn(self) -> list[str]:
        count = HURRIED_BATCH if self.hurried_videos > 0 else USUAL_BATCH
        ids: list[str] = redis().zrangebylex(keys.ALL, f"({self.cursor}", "+", 0, count)
        self.cursor = ids[-1] if len(ids) == count else ""
        self.hurried_videos -= len(ids)
        return ids


def _samples() -> list[str]:
    """Return random video ids for the audit to check, besides its in-order pass over all videos.

    Some ids come from the index of each video state, mostly the unfinished states: an unfinished
    video whose data Redis has lost makes no progress until the audit reaches it. Other ids come
    from the hash that maps playback keys to video ids, so that videos are found even if Redis has
    evicted all the indexes.
    """
    pipe = redis().pipeline(transaction=False).hrandfield(keys.PLAY_KEYS, 2, withvalues=True)
    for state in State:
        pipe.zrandmember(keys.in_state(state), 1 if state.settled else 4)
    play_keys_and_ids, *by_state = pipe.execute()
    return list(filter(None, itertools.chain(play_keys_and_ids[1::2], *by_state)))


def _mend(video_id: str) -> bool:
    is_listed = redis().zscore(keys.ALL, video_id) is not None
    was_held = bool(redis().exists(keys.video(video_id)))
    try:
        records.find(video_id)
        has_mended = hashes.mend_indexes(video_id)
    except NotFound:
        hashes.remove(video_id)
        return False
    # The video was missing from the index of all videos, so Redis has probably lost that index.
    # Request a restore from file storage that rebuilds the indexes.
    if has_mended and not is_listed:
        trust.doubt(indexes=True)
    return has_mended or not was_held
