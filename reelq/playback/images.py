"""Serve a thumbnail or an animated preview from the cache.

On a cache miss, the request queues an RQ job (`jobs/images.py`) and waits for the image.
"""

import time
from collections.abc import Callable, Mapping
from typing import Literal

from reelq.base import text
from reelq.base.errors import NotFound, Outage
from reelq.base.record import Record
from reelq.durability import records
from reelq.planning.images import Animation, Selection, Thumbnail, Timeline
from reelq.planning.rung import Size
from reelq.playback import addresses, limits, viewing
from reelq.state import cache, keys, pubsub
from reelq.state.connection import redis
from reelq.state.queue import queues
from reelq.storage import layout
from reelq.workflow import published
from reelq.workflow.output import File
from reelq.workflow.video import Video

Asked = Thumbnail | Animation
# A job that fails to make an image writes this value to the image's Redis lock key (`keys.claim`),
# so that requests waiting for the image get an error.
FAILED = "failed"
_KINDS: Mapping[str, type[Asked]] = {"thumbnail": Thumbnail, "animated": Animation}
_TIMEOUT = 300  # The RQ timeout of a job that makes an image, in seconds.


class Order(Record):
    """All the inputs of one thumbnail or animated preview. Their digest is the image's cache key.

    Changing the video's poster, trim or source changes these fields, so no stale image is served.
    """

    thumbnail: Thumbnail | None = None
    animation: Animation | None = None
    folder: str  # Where the image is cached, relative to the video's media folder in storage.
    # Set if the image is made from the video's poster. The first item names the storage folder that
    # holds the poster: "media" (`layout.media`) if an encode made the poster, or else "home"
    # (`layout.home`). The second item is the poster's path within that folder.
    poster: tuple[Literal["media", "home"], str] | None = None
    selection: Selection | None = None
    output: str | None = None

    @property
    def path(self) -> str:
        asked = self.thumbnail or self.animation
        assert asked
        return f"{self.folder}{text.digest(self.model_dump_json())[:20]}.{asked.format}"

    def key(self, video: Video) -> str:
        return layout.media(video) + self.path


def parse(name: str, parameters: Mapping[str, str]) -> Asked | None:
    """Parse a request for a thumbnail or an animated preview. None if `name` is any other file."""
    stem, _, ending = name.partition(".")
    # A name with two dots, such as "thumbnail.poster.jpg", is not an image request. It names a file
    # made by an encoding profile that happens to be called "thumbnail".
    if stem not in _KINDS or "." in ending:
        return None
    return _KINDS[stem].model_validate({**parameters, "format": ending})


def timeline(video: Video) -> Timeline:
    """The picture size, frame rate and length of the encode that viewers get by default."""
    output = video.main_output
    if not (video.playable and output.renditions and output.seconds):
        raise NotFound("no_picture", "The video has no picture, or does not play yet.")
    top, rate = output.renditions[0], output.renditions[0].fps
    frames = max(1, round(output.seconds * rate))
    if output.plan_id:
        plan = addresses.plan_of(video.id, output.id, output.plan_id)
        rate, frames = float(plan.rate), plan.frames
    size = Size(width=top.width, height=top.height)
    return Timeline(top=size, rate=rate, seconds=output.seconds, frames=frames)


def order_for(video: Video, asked: Asked) -> Order:
    """Work out which poster or video frames a requested image is to be made from.

    Times are replaced by frame numbers, so requests that select the same frames share a cache key.
    """
    output, poster = video.main_output, published.first(video, "poster")
    if isinstance(asked, Thumbnail) and asked.time is None and poster:
        place: Literal["media", "home"] = "media" if isinstance(poster.item, File) else "home"
        folder = layout.images(poster.item.folder)
        return Order(thumbnail=asked, folder=folder, poster=(place, poster.item.path))
    order = Order(folder=layout.images(output.id), output=output.id)
    if isinstance(asked, Thumbnail):
        selection = timeline(video).for_thumbnail(asked)
        return order.but(thumbnail=asked.but(time=None), selection=selection)
    selection = timeline(video).for_animation(asked)
    return order.but(animation=Animation(format=asked.format), selection=selection)


def locate(video: Video, asked: Asked, viewer: str, has_gone: Callable[[], bool]) -> str:
    """Return the image's storage key, waiting for an RQ job to make the image on a cache miss.

    The job holds a short-lived Redis lock (the claim). Each poll that finds no such lock queues the
    job again, as the job may have been lost.
    """
    deadline, has_paid = time.monotonic() + viewing.LONGEST_WAIT, False
    with pubsub.about(video.id) as changed:
        while time.monotonic() < deadline and not has_gone():
            order = order_for(video, asked)
            if cache.touch(video.id, order.key(video)):
                return order.key(video)
            redis().set(keys.waited_for(video.id, order.path), viewer, px=viewing.CLAIM_MS)
            claim = redis().get(keys.claim(video.id, order.path))
            if claim == FAILED:
                raise Outage("image_failed", "The image could not be made.", retry_after=10)
            if not claim:
                if not has_paid:
                    limits.pay_for_image(viewer, _cost(order))
                has_paid = True
                _enqueue(video, order)
            changed.wait(viewing.LOOK_SECONDS)
            changed.clear()
            video = records.find(video.id)
    raise Outage("not_ready", "The image is still being made.", retry_after=1)


def _cost(order: Order) -> float:
    """The image's cost for rate limiting, where a thumbnail of one video frame costs 1."""
    if not order.selection:
        return 0.25
    pixels = len(order.selection.numbers) * order.selection.size.pixels
    return 4 + pixels / 10**6 if order.animation else 1


def _enqueue(video: Video, order: Order) -> None:
    name = f"{video.id}-{order.path.replace('/', '-').replace('.', '-')}"
    usual = queues.ANIMATIONS if order.animation else queues.THUMBNAILS
    queue = usual if limits.images_have_precedence() else queues.name_of(video.priority, "ordinary")
    call = "jobs.images.run", video.id, order.model_dump_json(exclude_defaults=True)
    viewing.enqueue_once(keys.claim(video.id, order.path), name, queue, call, _TIMEOUT)
