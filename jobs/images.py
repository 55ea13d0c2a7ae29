"""The RQ job that makes and caches a thumbnail or animated preview when a viewer requests it."""

import bisect
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from PIL import Image
from rq import get_current_job
from structlog.contextvars import bind_contextvars

from jobs.runtime import caching, memory
from reelq.base.errors import Crash, Interrupted, Later, NoSuchKey, Stale
from reelq.durability import records
from reelq.media import decode, ffmpeg, graph
from reelq.media.encode import colour, picture, stills
from reelq.media.encode import images as encode
from reelq.media.graph import Stream, step
from reelq.media.probe import headers
from reelq.packaging.listing import Address
from reelq.planning.images import Selection
from reelq.planning.rung import Size
from reelq.playback import addresses, images
from reelq.playback.addresses import PlannedSegment, PlannedTrack
from reelq.playback.images import Order
from reelq.state import cache, keys
from reelq.state.connection import redis
from reelq.storage import layout, storage
from reelq.storage.scratch import scratch
from reelq.workflow.video import Video

# The most images, and the most bytes, that one of a video's image cache folders may hold. Beyond
# either limit, the least used images are deleted.
MOST_IMAGES, MOST_BYTES = 1000, 100 * 10**6
# The Unix niceness of image jobs. Jobs that make segments for viewers are more urgent, so they run
# at niceness 0, which gives them more CPU time.
_NICENESS = 5
_FAILED_SECONDS = 10
_THREADS = 2
# The longest expected gap between keyframes, in seconds. In a file without a good index, a seek
# aims this far before the wanted frame.
_LONGEST_GOP = 11
# An image is preferably taken from a rendition at least this many times as wide as the image,
# because scaling down hides the rendition's compression artifacts.
_HEADROOM = 1.25


def run(video_id: str, order: str) -> None:
    bind_contextvars(video=video_id)
    caching.serve(
        lambda: _serve(records.find(video_id), Order.model_validate_json(order)), _NICENESS
    )


def _serve(video: Video, order: Order) -> None:
    job, claim, key = get_current_job(), keys.claim(video.id, order.path), order.key(video)
    is_current = order.folder in layout.image_folders(video)
    if not (job and is_current and redis().exists(keys.waited_for(video.id, order.path))):
        return
    with caching.claimed([claim], job.id) as is_ours, scratch() as folder:
        if not is_ours or caching.is_stored(video.id, key):
            return
        try:
            _make(video, order, target := folder / Path(key).name)
        except (Interrupted, Stale, Later):
            # Do not mark the image as failed: the HTTP request waiting for it enqueues another job.
            raise
        except Exception:
            records.find(video.id)  # If the video was deleted meanwhile, this ends the job quietly.
            redis().set(claim, images.FAILED, ex=_FAILED_SECONDS)
            raise
        caching.store(video.id, key, target)
    surplus = cache.least_used(
        video.id, layout.media(video) + order.folder, MOST_IMAGES, MOST_BYTES
    )
    cache.remove(video.id, surplus)
    storage().delete(*surplus)


def _make(video: Video, order: Order, target: Path) -> None:
    selection, asked = order.selection, order.thumbnail
    if asked and order.poster:
        place, path = order.poster
        key = (layout.media(video) if place == "media" else layout.home(video.id)) + path
        image: Image.Image = Image.open(io.BytesIO(storage().read(key)))
        encode.thumbnail(stills.fitted(image, asked.box(image.size), asked.fit), target)
        return
    assert selection
    raw, top = target.with_name("frames"), selection.size
    if asked:
        box = asked.box((top.width, top.height))
        selection = selection.but(size=stills.size_for(top, box, asked.fit))
    _write_frames(video, selection, raw)
    shape = selection.size.width, selection.size.height
    if not raw.stat().st_size:
        raise Crash("encoder_failed", "No frame could be decoded at the requested time.")
    if asked:
        image = Image.frombytes("RGB", shape, raw.read_bytes(), "raw", encode.RAW_MODE)
        encode.thumbnail(stills.fitted(image, box, asked.fit), target)
    else:
        rate = images.timeline(video).rate / selection.step
        encode.animation(raw, selection.size, rate, target)


def _write_frames(video: Video, selection: Selection, raw: Path) -> None:
    """Decode the selected frames, and write their uncompressed pixels to the file `raw`.

    Already encoded segments are quickest to decode; if any is missing, the source file is decoded
    instead. An output that has no streaming segments at all is read from its downloadable file.
    """
    output = video.main_output
    if not output.streams:
        _from_the_download(video, selection, raw)
        return
    assert output.plan_id
    plan = addresses.plan_of(video.id, output.id, output.plan_id)
    large = [rung for rung in plan.rungs if rung.width >= _HEADROOM * selection.size.width]
    track = PlannedTrack(video, output, plan, (large or plan.rungs[:1])[-1].name)
    segments = list(_segments_with(track, selection))
    places = [Address(plan.id, track.name), *(segment.address for segment in segments)]
    stored = list(filter(None, map(track.made_in_background, places)))
    if len(stored) == len(places):
        with suppress(NoSuchKey, decode.Undecodable), raw.open("wb") as file:
            start, numbers = track.frames_of(segments[0]).start, selection.numbers
            own = range(numbers.start - start, numbers.stop - start, numbers.step)
            excerpt = b"".join(map(storage().read, stored))
            for image in decode.frames(plan, excerpt, own, selection.size):
                file.write(image.tobytes("raw", encode.RAW_MODE))
            return
    _from_the_source(track, segments[0], selection, raw)


def _segments_with(track: PlannedTrack, selection: Selection) -> Iterator[PlannedSegment]:
    assert track.output.outline
    indexes = range(track.output.outline.chunks)
    index = bisect.bisect_right(indexes, selection.first, key=lambda n: track.chunk(n).start) - 1
    number = bisect.bisect_right(track.chunk(index).cuts, selection.first) - 1
    for segment in track.segments_from(Address(track.plan.id, track.name, index, number)):
        if track.frames_of(segment).start >= selection.end:
            return
        yield segment


def _from_the_source(
    track: PlannedTrack, segment: PlannedSegment, selection: Selection, raw: Path
) -> None:
    plan, part = track.plan, track.frames_of(segment)
    lead = part.lead + selection.first - part.start
    chunk = part.but(start=selection.first, end=selection.end, lead=lead, threads=_THREADS)
    needed = memory.megabytes(plan.but(rungs=()), _THREADS)
    with storage().readable(plan.input) as location, memory.reserved(needed):
        frames = picture.timed(picture.source(plan, chunk, location), plan, chunk)
        frames = picture.styled(_thinned(frames, selection), plan, raw.parent)
        _write(frames, selection.size, colour.output_matrix(plan), raw)


def _from_the_download(video: Video, selection: Selection, raw: Path) -> None:
    output, matrix = video.main_output, "auto"
    if not output.download:
        raise Stale
    if output.plan_id:
        plan = addresses.plan_of(video.id, output.id, output.plan_id)
        matrix = "auto" if plan.profile.recodes_picture else colour.output_matrix(plan)
    with storage().readable(layout.media(video) + output.download.path) as location:
        found = headers.read(location)
        first_at = float(found.of_type("video")[0].get("start_time", 0))
        moment = first_at + (selection.first - 0.4) / images.timeline(video).rate
        # In a container without a good index, a seek may land after the keyframe from which the
        # first wanted frame must be decoded, so seek further back.
        seek = moment - (0 if found.container in ("mov", "matroska") else _LONGEST_GOP)
        seeking = ffmpeg.seek(seek) if seek > first_at else []
        inputs = ["-copyts", *seeking, *ffmpeg.untrusted(location)]
        frames = graph.track(inputs, "v:0").through(
            step("trim", start=f"{moment:.6f}"),
            step("trim", end_frame=selection.end - selection.first),
        )
        _write(_thinned(frames, selection), selection.size, matrix, raw)


def _thinned(frames: Stream, selection: Selection) -> Stream:
    return frames.through(step("select", expr=f"not(mod(n,{selection.step}))"))


def _write(frames: Stream, size: Size, matrix: str, raw: Path) -> None:
    rgb = frames.through(
        step("scale", w=size.width, h=size.height, in_color_matrix=matrix),
        step("format", pix_fmts=encode.RAW_FORMAT),
    )
    ffmpeg.run(graph.command(rgb.output(raw, {**ffmpeg.EVERY_FRAME, "f": "rawvideo"})))
