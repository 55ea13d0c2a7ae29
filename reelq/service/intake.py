"""Accept a video. Once `accept` returns, it survives the loss of Redis and a power cut."""

import hashlib
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from redis import RedisError

from reelq.base import urls
from reelq.base.errors import BadInput, Conflict, DiskFull, TooLarge
from reelq.log import log
from reelq.media import abilities
from reelq.planning import catalog
from reelq.planning.profile import Profile
from reelq.service import snapshots
from reelq.service.order import Choices, Order
from reelq.settings import settings
from reelq.state import admission, keys, listing, timers, videos
from reelq.storage import layout, scratch, storage
from reelq.workflow import steps
from reelq.workflow.steps import Kind
from reelq.workflow.video import Destination, Once, Video, Webhook


def choose_profiles(choices: Choices) -> list[Profile]:
    profiles = catalog.choose(choices, settings().catalog)
    for profile in profiles:
        abilities.require(profile)
    return profiles


def draft(order: Order, *, name: str = "", base_url: str = "") -> tuple[Video, list[Profile]]:
    """Check the order, and make the record of a video that has no source yet."""
    profiles = choose_profiles(order.profile)
    return new_video(order, profiles, name, base_url), profiles


def new_video(order: Order, profiles: Sequence[Profile], name: str, base_url: str) -> Video:
    buckets = settings().allow_buckets
    webhooks, destinations = [], []
    if order.webhook_url:
        webhooks.append(Webhook(url=urls.check(order.webhook_url, "webhook_url")))
    if order.destination:
        second = order.secondary_destination
        place = Destination(
            url=urls.check(order.destination, "destination", buckets),
            secondary_url=urls.check(second, "secondary_destination", buckets) if second else None,
        )
        destinations.append(place)
    elif order.secondary_destination:
        raise BadInput("invalid_request", "secondary_destination: needs a destination")
    return Video(
        id=new_id(),
        play_key=secrets.token_hex(16),
        created_at=time.time(),
        name=(order.name or name)[:500].encode(errors="replace").decode(),
        profiles=tuple(profile.name for profile in profiles),
        priority=order.priority,
        private=order.private,
        external_id=order.external_id,
        metadata=order.metadata,
        base_url=base_url,
        webhooks=tuple(webhooks),
        destinations=tuple(destinations),
    )


def new_id() -> str:
    return f"{time.time_ns() // 1000:013x}{secrets.token_hex(4)[:7]}"


def require_size(size: int) -> None:
    if size > (limit := settings().max_bytes):
        raise TooLarge("too_large", f"The file is over the limit of {limit:,} bytes.")


def require_room(size: int, *, spooled: int | None = None) -> None:
    """`spooled` is how much of it passes through this machine's disk at once."""
    require_size(size)
    here = scratch.free_bytes() - (size if spooled is None else min(size, spooled))
    if min(here, storage().free_bytes() - size) < settings().min_free_bytes:
        raise DiskFull


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def earlier(once: Once | None) -> Video | None:
    """The video that this request has already made."""
    if not (once and (video_id := listing.id_for_once(once.key))):
        return None
    video = videos.load(video_id)
    if video.once != once:
        raise Conflict("key_reused", "This key was already used for a different request.")
    return video


def accept(video: Video, profiles: Sequence[Profile], file: Path | None = None) -> Video:
    """The source is `file`, which is moved away, or else the video's URL or blocks."""
    if repeat := earlier(video.once) or next(iter(videos.load_many([video.id])), None):
        return repeat
    timers.start(keys.UNCLAIMED, video.id, settings().keep_uploads_hours * 3600)
    if file:
        video = video.but(source=f"{layout.home(video.id)}upload/source", size=file.stat().st_size)
        todo = [steps.first_step(profile, video.size) for profile in profiles]
    else:
        todo = [steps.moving(Kind.FETCH, video.size or settings().max_bytes)]
    delivery = [steps.moving(Kind.DELIVER, settings().max_bytes)] if video.destinations else []
    video = video.but(todo=(*todo, *delivery))
    snapshot = videos.first_snapshot(video, profiles)
    try:
        if file and video.source:
            storage().put({video.source: file})
        snapshots.write(snapshot)
        winner = videos.create(video, snapshot)
    except (OSError, RedisError):
        # The caller hears of it and will send it again, so this one must not come to life.
        storage().delete(layout.home(video.id) if file else layout.snapshot(video.id))
        raise
    if winner != video.id:
        storage().delete(layout.home(video.id))
        return earlier(video.once) or videos.load(winner)
    log.info("accepted", video=video.id, bytes=video.size)
    try:
        admission.admit_waiting()
    except RedisError:
        log.warning("left for the scheduler to start", video=video.id)
    return video
