"""Build the ffmpeg command that encodes one chunk (a range of frames) of a video.

It decodes the source once, and makes every rung (rendition) and the thumbnails from that decode.
"""

from collections.abc import Sequence
from pathlib import Path

from reelq.media import ffmpeg, graph
from reelq.media.check import combing, thumbnails
from reelq.media.encode import colour, encoders, picture
from reelq.media.graph import Stream, step
from reelq.planning.chunks import Chunk
from reelq.planning.plan import Plan
from reelq.planning.rung import Rung, Size

THUMBNAILS = "thumbnails.rgb"
_SPARE_FRAMES = 3
_SHORT_FRAGMENT_MICROSECONDS = 400_000
# The seconds between ffmpeg's progress reports while a viewer waits for a segment. reelq checks
# whether the segment is finished at each report, so a short interval gets it served sooner.
_REPORT_SECONDS = "0.05"
_UNBUFFERED = {"flush_packets": 1}
# `param1` of ffmpeg's bicubic scaler, where a higher value is sharper. It is above the default
# because players enlarge the small renditions again, which softens them.
_SHARPNESS = 1
# The threshold of ffmpeg's `mpdecimate` filter. A frame counts as a duplicate if, in every block of
# 8x8 pixels, its differences from the last kept frame add up to no more than this. That is an
# average of one level out of 255 for each pixel.
_ALIKE = 64


def command(
    plan: Plan, chunk: Chunk, location: str | None, folder: Path, only: Rung | None = None
) -> ffmpeg.Arguments:
    """ffmpeg's arguments to encode a chunk (a range of frames) for each rung (rendition).

    They write `<rung>.raw`, in fragmented MP4, and the thumbnails into `folder`. `location` is the
    source's path or URL; if it is None, the frames are black.

    With `only`, just that rung is made, in small fragments that can be read while ffmpeg runs. If
    that rung copies the source's packets, nothing is decoded and there are no thumbnails.
    """
    container = {**ffmpeg.NO_TAGS, **ffmpeg.FRAGMENTED, "video_track_timescale": plan.timescale}
    if only:
        container |= {"movflags": f"{container['movflags']}+frag_keyframe", **_UNBUFFERED}
        container["frag_duration"] = _SHORT_FRAGMENT_MICROSECONDS
    source = picture.source(plan, chunk, location) if location else None
    rungs, outputs = (only,) if only else plan.rungs, []
    if rungs[0].copied:
        assert source, "a blank chunk has no packets to copy"
        copy = source.output(
            folder / f"{rungs[0].name}.raw", {**_copy_options(plan, chunk), **container}
        )
        if only:
            return graph.command(copy)
        outputs.append(copy)
    frames = source and picture.timed(source, plan, chunk)
    if frames and plan.picture and combing.is_possible(plan.picture):
        frames, spare = frames.split(2)
        outputs.insert(0, combing.samples(spare, plan.picture, folder))
    if only:
        own, smallest = _alone(frames, plan, chunk, only, folder).split(2)
        scaled = {only: own}
    else:
        top = picture.styled(frames, plan, folder) if frames else picture.blank(plan, chunk)
        scaled, smallest = ladder(top, plan, chunk)
    for rung in (rung for rung in rungs if not rung.copied):
        options = {**_encode_options(plan, chunk, rung), **container}
        outputs.append(scaled[rung].output(folder / f"{rung.name}.raw", options))
    arguments = graph.command(*outputs, _thumbnails(smallest, plan, chunk, folder))
    for_a_viewer: ffmpeg.Options = {
        "stats_period": _REPORT_SECONDS,
        "filter_complex_threads": chunk.threads,
    }
    return [*ffmpeg.flags(for_a_viewer), *arguments] if only else arguments


def _alone(frames: Stream | None, plan: Plan, chunk: Chunk, rung: Rung, folder: Path) -> Stream:
    """The frames for one rung (rendition), when it is encoded without the other rungs.

    The frames are normally scaled to the rung's size first, so that HDR tone mapping has fewer
    pixels to convert. If there is a watermark, they are scaled last, because the watermark's size
    and position are worked out for the largest rung.
    """
    if frames and rung != plan.rungs[0] and not plan.profile.watermark:
        return picture.styled(frames, plan, folder, rung, _kernel(plan))
    top = picture.styled(frames, plan, folder) if frames else picture.blank(plan, chunk)
    return top if rung == plan.rungs[0] else top.through(*scaler(plan, rung))


def ladder(top: Stream, plan: Plan, chunk: Chunk) -> tuple[dict[Rung, Stream], Stream]:
    """Scale `top`, the frames at the largest size, to the size of each rung (rendition).

    Return the stream for each rung, and an extra copy of the smallest, to make thumbnails from.
    """
    rungs = plan.rungs
    # In mostly still video, duplicate frames are dropped so that they need not be scaled. After
    # scaling, frames are repeated to bring each smaller rung back to the full frame rate.
    thinning = (
        [step("mpdecimate", hi=_ALIKE, lo=_ALIKE, max=round(plan.rate))] if plan.still else []
    )
    refilling = picture.filled(plan, chunk) if plan.still else []
    # A branch of `split` that is never used is left out of the command.
    own, smallest, below = top.split(3)
    unscaled, scaled = {rungs[0]: below.through(*thinning)}, {rungs[0]: own}
    for rung in rungs:
        children = [child for child in rungs[1:] if _parent(child, rungs) == rung]
        stream = unscaled[rung] if rung == rungs[0] else unscaled[rung].through(*scaler(plan, rung))
        own, *copies = stream.split(1 + len(children))
        unscaled.update(zip(children, copies, strict=True))
        if rung != rungs[0]:
            scaled[rung], smallest = own.through(*refilling).split(2)
    return scaled, smallest


def _parent(rung: Rung, rungs: Sequence[Rung]) -> Rung:
    """The larger rendition whose frames are scaled down to make `rung`.

    That is the smallest rendition with over twice the pixels of `rung`, or the largest rendition if
    none has that many. A smaller input is cheaper to scale, but scaling in many small steps adds
    blur.
    """
    much_larger = [other for other in rungs if other.pixels > 2 * rung.pixels]
    return much_larger[-1] if much_larger else rungs[0]


def _kernel(plan: Plan) -> dict[str, str]:
    # `bicublin` scales chroma bilinearly, which is faster than bicubic. Little is lost, as camera
    # footage has little detail in its chroma.
    is_light = plan.profile.is_light and not plan.rungs[0].copied
    return {"flags": "bicublin" if is_light else "bicubic", "param1": str(_SHARPNESS)}


def scaler(plan: Plan, size: Size) -> list[graph.Filter]:
    return [
        step("scale", w=size.width, h=size.height, **_kernel(plan)),
        # Rounding the size changes the aspect ratio slightly, and `scale` compensates by marking
        # the pixels as non-square. Mark them as square again.
        step("setsar", sar=1),
    ]


def _encode_options(plan: Plan, chunk: Chunk, rung: Rung) -> ffmpeg.Options:
    return {
        **ffmpeg.EVERY_FRAME,
        **encoders.video(rung.encoding, chunk.threads),
        **colour.options(plan),
        **_keyframes(plan, chunk, rung),
    }


def _keyframes(plan: Plan, chunk: Chunk, rung: Rung) -> ffmpeg.Options:
    if rung.codec == "av1" and len(chunk.keyframes) > 1:
        # ffmpeg 5.1 cannot force a keyframe in SVT-AV1. So AV1 keyframes are planned at equal
        # intervals, and the GOP size places them.
        return {"g": chunk.keyframes[1] - chunk.keyframes[0]}
    # Each keyframe is requested slightly before its frame's time, so that rounding cannot push it
    # to the next frame.
    times = (max(0, plan.time_of(frame - chunk.start - 0.4)) for frame in chunk.keyframes)
    return {"force_key_frames": ",".join(f"{time:.6f}" for time in times)}


def _copy_options(plan: Plan, chunk: Chunk) -> ffmpeg.Options:
    """ffmpeg options that copy a range of the source's video packets without encoding them.

    ffmpeg cannot start or stop a copy on an exact frame, so extra frames are copied, and are
    dropped when the copy is cut into segments. `_SPARE_FRAMES` is small because the same command
    also decodes the source for its other outputs, and goes on decoding until the copy ends.
    """
    end = plan.origin + plan.time_of(chunk.end + _SPARE_FRAMES)
    # Apple's players need the tag `avc1`, which the source may not have.
    return {"c:v": "copy", "tag:v": "avc1", "to": f"{end:.3f}"}


def _thumbnails(smallest: Stream, plan: Plan, chunk: Chunk, folder: Path) -> graph.Output:
    """An ffmpeg output of raw RGB thumbnails, for the frames that `Plan.thumbnail_frames` lists.

    Those are the chunk's first frame, and every `thumbnail_stride`-th frame of the whole video.
    """
    wanted = step("select", expr=f"not(n)+not(mod(n+{chunk.start},{plan.thumbnail_stride}))")
    small = smallest.through(wanted, *thumbnails.scaler(plan))
    return small.output(folder / THUMBNAILS, {**ffmpeg.EVERY_FRAME, **_UNBUFFERED, "f": "rawvideo"})
