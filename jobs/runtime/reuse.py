"""Reuse an earlier output's segments, so a trim, clip or repair need not encode them again."""

import itertools
import zlib
from collections.abc import Iterator
from contextlib import suppress

from jobs.runtime.attempt import Attempt
from reelq.base.errors import NoSuchKey, NotFound
from reelq.media import decode
from reelq.media.encode import segments
from reelq.media.encode.chunk import THUMBNAILS
from reelq.packaging.presentation import Presentation, SegmentRun
from reelq.planning.chunks import Chunk, Stored
from reelq.planning.reuse import Earlier
from reelq.state.records import plans, videos
from reelq.storage import layout, storage
from reelq.workflow.output import Output
from reelq.workflow.video import Video


def earlier_output(job: Attempt) -> Earlier | None:
    """Find an existing output whose segments this one can copy instead of encoding them again.

    The existing output must have the same source and encoding settings, and belong to this video or
    to the video that this one was clipped from. If several qualify, the one whose time range
    overlaps this output's the most is chosen.
    """
    own, parent = job.output, job.source.parent
    places = [(job.video, own.source)]
    if parent:
        places += [(video, parent.source) for video in videos.load_many([parent.video])]

    def shared_seconds(output: Output) -> float:
        common = own.clip.within(output.window.start, output.window.start + (output.seconds or 0))
        return (common and common.seconds) or 0

    candidates = [
        (video, output)
        for video, source in places
        for output in video.outputs.values()
        if (output.source, output.recipe.digest) == (source, own.recipe.digest)
        and output.checked
        and output.hls
        and output.renditions
        and shared_seconds(output)
    ]
    if not candidates or own.is_on_demand:
        return None
    video, output = max(candidates, key=lambda each: shared_seconds(each[1]))
    with suppress(NotFound):  # The clip's parent has just been deleted.
        presentation, media = plans.presentation(video.id, output), layout.media(video)
        # If the earlier output belongs to this video and covers the same time range, this job is
        # repairing it, so its files may well be missing. List storage to find which. Otherwise skip
        # the listing, as each chunk's job notices a missing file when it reads the segments.
        sizes = storage().sizes(media) if (video, output.clip) == (job.video, own.clip) else None
        init_folder = f"{media}{presentation.chunks[0].media.folder}/"
        return Earlier(presentation.plan, init_folder, list(_intact(video, presentation, sizes)))
    return None


def _intact(
    video: Video, presentation: Presentation, sizes: dict[str, int] | None
) -> Iterator[Chunk]:
    """Yield, as chunks, the runs of consecutive segments that can be reused in every rendition.

    Segments that are black because the source could not be decoded are left out. If `sizes` (file
    sizes by storage key) is given, so are segments whose file is missing or has the wrong size.
    """
    prefix = layout.media(video)
    for made in presentation.chunks:
        media, chunk = made.media, presentation.chunk_of(made)
        crcs = {name: tuple(s.crc for s in run.segments) for name, run in media.tracks.items()}
        chunk = chunk.but(stored=Stored(folder=f"{prefix}{media.folder}/", first=0, crcs=crcs))
        lost = {
            number
            for name, run in media.tracks.items()
            for number, segment in enumerate(run.segments)
            if media.blank
            or (
                sizes is not None
                and sizes.get(prefix + media.segment_path(name, number)) != segment.size
            )
        }
        for is_lost, run in itertools.groupby(range(len(chunk.cuts)), lost.__contains__):
            if not is_lost:
                numbers = list(run)
                yield chunk.part(numbers[0], numbers[-1] + 1)


def retime(job: Attempt, chunk: Chunk) -> dict[str, SegmentRun] | None:
    """Make the chunk's segments by copying an earlier output's and shifting their timestamps.

    Also writes the chunk's thumbnails. Returns the segments by rendition name, or None if the chunk
    must be encoded: it has no earlier segments to copy, or one is missing or corrupt.
    """
    plan, stored, tracks = job.plan, chunk.stored, {}
    if not (stored and plan.stored_inits):
        return None
    try:
        for rung in plan.rungs:
            crcs, init = (
                stored.crcs[rung.name],
                storage().read(f"{plan.stored_inits}{rung.name}.mp4"),
            )
            names = (f"{rung.name}-{stored.first + n}.m4s" for n in range(len(crcs)))
            files = [storage().read(stored.folder + name) for name in names]
            if tuple(map(zlib.crc32, files)) != crcs:
                return None
            excerpt = b"".join([init, *files])
            tracks[rung.name] = segments.retime_rung(excerpt, plan, chunk, rung, job.out)
        # After the loop, `excerpt` holds the smallest rendition. The thumbnails are decoded from
        # it, and the `compare` step later checks them against the source.
        numbers = [frame - chunk.start for frame in plan.thumbnail_frames(chunk)]
        images = decode.thumbnails(plan, excerpt, numbers)
    except (NoSuchKey, ValueError, decode.Undecodable):
        return None
    (job.out / THUMBNAILS).write_bytes(b"".join(image.tobytes() for image in images))
    return tracks
