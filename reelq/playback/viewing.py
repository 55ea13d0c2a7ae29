"""Serve a segment that a player requests: find it in storage, or queue its encode and wait.

A segment that the background encode has not made yet is a cache miss. One RQ job,
`jobs/segments.py`, makes it and then the segments after it. Requests and that job coordinate
through three kinds of Redis string, each with a short TTL. `keys.claim` is a lock on a segment that
is being made, `keys.position` names the segment that a viewer last requested, and `keys.waited_for`
exists while a request is waiting for a segment.
"""

import time
from collections.abc import Callable, Sequence

from reelq.base.errors import Outage
from reelq.durability import records
from reelq.packaging.listing import Address
from reelq.playback import limits, manifests
from reelq.playback.addresses import PlannedTrack, no_such_segment
from reelq.state import cache, keys, pubsub
from reelq.state.connection import redis
from reelq.state.queue import queues
from reelq.workflow import pipelines, published
from reelq.workflow.video import Video

# The most seconds that a request waits for a segment or an image to be made. Proxies such as
# Heroku's give up after 30 seconds.
LONGEST_WAIT = 25
# The TTL of the Redis lock (the claim) that a job holds on a segment or image while making it. If
# the job dies, another job can take over after this many milliseconds.
CLAIM_MS = 2000
LOOK_SECONDS = 0.5
_POSITION_SECONDS = 30


def locate(video: Video, path: str, viewer: str, has_gone: Callable[[], bool]) -> str:
    """Return the storage key of the segment at `path`, waiting for its encode on a cache miss.

    `viewer` identifies the client, to rate-limit it and to encode ahead of where it is playing.
    `has_gone` tells whether the client has disconnected.
    """
    if not (address := Address.parse(path)):
        raise no_such_segment()
    track = PlannedTrack.of(video, address)
    if found := _stored(track, address):
        _prefetch(track, address, viewer)
        return found
    with limits.waiting(viewer, video.id, address) as turn:
        deadline = time.monotonic() + LONGEST_WAIT
        if not turn.acquire(timeout=LONGEST_WAIT):
            raise _not_ready()
        try:
            return _wait(
                video.id, address, viewer, lambda: time.monotonic() > deadline or has_gone()
            )
        finally:
            turn.release()


def _stored(track: PlannedTrack, address: Address) -> str | None:
    if found := track.made_in_background(address):
        return found
    return key if cache.touch(track.video.id, key := track.cache_key(address)) else None


def _wait(video_id: str, address: Address, viewer: str, is_over: Callable[[], bool]) -> str:
    """Poll until the segment is stored, and return its key.

    Each poll queues the segment's encoding job unless that job is already queued or running,
    because Redis may have lost the job, or its worker may have died.
    """
    waited_for = keys.waited_for(video_id, address)
    with pubsub.about(video_id) as changed:
        while not is_over():
            changed.clear()
            track = PlannedTrack.of(records.find(video_id), address)
            if found := _stored(track, address):
                return found
            manifests.require_not_stopped(track.output)
            if track.output.source not in track.video.sources:
                raise published.replaced()
            redis().set(waited_for, viewer, px=CLAIM_MS)
            # A segment number of None means the fMP4 init segment. No job is queued for it, because
            # only the background encode makes init segments, so the request just waits.
            if address.segment is not None:
                _ask_for(track, address, viewer)
            changed.wait(LOOK_SECONDS)
    redis().delete(waited_for)
    raise _not_ready()


def _ask_for(track: PlannedTrack, address: Address, viewer: str) -> None:
    has_precedence = limits.has_precedence(viewer, track.video.id)
    if has_precedence:
        _note_position(track, address, viewer)
    if redis().exists(keys.claim(track.video.id, address)):
        return
    if track.output.is_on_demand:
        limits.require_allowance(viewer)
    if has_precedence:
        limits.require_a_place(viewer, track)
    _enqueue(track, address, viewer, has_precedence=has_precedence)


def _prefetch(track: PlannedTrack, address: Address, viewer: str) -> None:
    is_open = track.output.streams and track.output.source in track.video.sources
    if track.output.whole or address.segment is None or not is_open:
        return
    if not limits.may_prefetch(viewer, track.video.id):
        return
    _note_position(track, address, viewer)
    if (segment := track.next_to_prefetch(address)) and limits.has_a_place(viewer, track):
        _enqueue(track, segment.address, viewer, has_precedence=True)


def _note_position(track: PlannedTrack, address: Address, viewer: str) -> None:
    redis().set(
        keys.position(viewer, track.plan.id, track.kind), str(address), ex=_POSITION_SECONDS
    )


def position(track: PlannedTrack, viewer: str) -> Address | None:
    """The segment of this track that the viewer last requested.

    None if the viewer has stopped requesting, or has switched to another rendition or audio track.
    """
    address = Address.parse(redis().get(keys.position(viewer, track.plan.id, track.kind)) or "")
    return address if address and address.track == track.name else None


def job_id(video_id: str, address: Address) -> str:
    return f"{video_id}-{address.plan_id}-{address.file_name.removesuffix('.m4s')}"


def _enqueue(track: PlannedTrack, address: Address, viewer: str, *, has_precedence: bool) -> None:
    video, outline = track.video, track.output.outline
    assert outline
    usual = queues.LIGHT if track.is_light else queues.ENCODES
    queue = usual if has_precedence else queues.name_of(video.priority, "ordinary")
    call = "jobs.segments.run", video.id, str(address), viewer
    timeout = 10 * pipelines.timeout(track.kind, 0, outline)
    enqueue_once(keys.claim(video.id, address), job_id(video.id, address), queue, call, timeout)


def enqueue_once(claim: str, name: str, queue_name: str, call: Sequence[str], timeout: int) -> None:
    """Enqueue an RQ job with the id `name`, unless it is already queued or `claim` is held.

    `claim` is the Redis key of a short-lived lock on the segment or image that the job makes.
    `call` is a function's dotted path, followed by its arguments.
    """
    queue = queues.queue(queue_name)
    if redis().set(claim, name, px=CLAIM_MS, nx=True) and redis().lpos(queue.key, name) is None:
        queue.enqueue(*call, job_id=name, job_timeout=timeout, result_ttl=0, failure_ttl=600)


def _not_ready() -> Outage:
    return Outage("not_ready", "This part of the video is still being encoded.", retry_after=1)
