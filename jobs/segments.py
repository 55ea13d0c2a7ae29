"""The RQ job that encodes a segment when a viewer requests it, and prefetches the next few.

A job handles one rendition or one audio track. Unlike the steps of the background encode, it writes
its segments to a cache, and does not list them in the video's record.
"""

import itertools
import time
from contextlib import suppress
from pathlib import Path

from structlog.contextvars import bind_contextvars

from jobs import chunk as chunk_step
from jobs import sound as sound_step
from jobs.runtime import caching, memory
from reelq import capacity
from reelq.base.errors import Conflict, Crash, Stale
from reelq.durability import records
from reelq.media import decode, process
from reelq.media.check import thumbnails
from reelq.media.encode import segments
from reelq.media.encode.chunk import THUMBNAILS
from reelq.packaging.listing import Address
from reelq.planning import chunks
from reelq.planning.chunks import MOST_THREADS, SEGMENT_SECONDS, Chunk
from reelq.planning.plan import Plan
from reelq.playback import limits, viewing
from reelq.playback.addresses import PlannedSegment, PlannedTrack
from reelq.state import cache, counts, keys
from reelq.state.connection import redis
from reelq.state.queue import admission
from reelq.state.records import plans, videos
from reelq.storage import layout
from reelq.storage.scratch import scratch
from reelq.workflow import changes, revisions
from reelq.workflow.task import CheckFailed, Span
from reelq.workflow.video import Video

# An on-demand output is encoded only as viewers request its segments. Once this fraction of the
# segments exists, the whole output is encoded in the background.
MOSTLY_WATCHED = 2 / 3


def run(video_id: str, path: str, viewer: str) -> None:
    bind_contextvars(video=video_id, segment=path)
    address = Address.parse(path)
    assert address
    caching.serve(lambda: _serve(video_id, address, viewer))


def _serve(video_id: str, address: Address, viewer: str) -> None:
    track = PlannedTrack.of(records.find(video_id), address)
    name, first = viewing.job_id(video_id, address), next(track.segments_from(address))
    segment = next(track.missing([first]), None) if _is_wanted(track, [first], viewer) else None
    while segment:
        run = _run_for(track, segment, viewer)
        with caching.claimed([keys.claim(video_id, each.address) for each in run], name) as count:
            if not count:  # Another job is making this segment, and will prefetch the next ones.
                return
            _make(track, run[:count], viewer)
        track = PlannedTrack.of(videos.load(video_id), address)
        _complete_if_mostly_watched(track)
        segment = _next_to_prefetch(track, viewer)


def _next_to_prefetch(track: PlannedTrack, viewer: str) -> PlannedSegment | None:
    """Return the next segment to prefetch for this viewer, or None to stop.

    Stop if the viewer has jumped to a missing segment: a prefetch would slow the job that the
    viewer now waits for.
    """
    if not (place := viewing.position(track, viewer)):
        return None
    if any(track.missing([next(track.segments_from(place))])):
        return None
    may_go_on = limits.may_prefetch(viewer, track.video.id) and limits.has_a_place(viewer, track)
    return track.next_to_prefetch(place) if may_go_on else None


def _is_waited_for(track: PlannedTrack, run: list[PlannedSegment]) -> bool:
    return bool(redis().exists(*(keys.waited_for(track.video.id, each.address) for each in run)))


def _is_wanted(track: PlannedTrack, run: list[PlannedSegment], viewer: str) -> bool:
    """Whether a request waits for one of these segments, or the viewer is about to need one."""
    if _is_waited_for(track, run):
        return True
    place = viewing.position(track, viewer)
    near = (
        [*itertools.islice(track.segments_from(place), 1), *track.prefetch_after(place)]
        if place
        else []
    )
    return any(segment in near for segment in run)


def _run_for(track: PlannedTrack, segment: PlannedSegment, viewer: str) -> list[PlannedSegment]:
    """Return the segment, and any following segments that the same ffmpeg process should make.

    An encoder holds frames back until it has seen later frames, so a segment that an HTTP request
    is waiting for is ready soonest if it is encoded alone. The drawback is that a new ffmpeg
    process must start for the next segment. That process would fall behind playback if the source's
    last keyframe is far back, or if other viewers share the cores. In those cases several segments
    are made together.
    """
    can_catch_up = track.lead_seconds(segment) < segment.seconds and len(limits.places()) <= 1
    is_alone = _is_waited_for(track, [segment]) and can_catch_up and not track.is_copied
    if is_alone or not viewing.position(track, viewer):
        return [segment]
    run = track.run_from(segment)
    missing = list(track.missing(run))
    return list(itertools.takewhile(missing.__contains__, run))


def _make(track: PlannedTrack, run: list[PlannedSegment], viewer: str) -> None:
    if caching.is_stored(track.video.id, track.cache_key(run[0].address)):
        return
    make = _make_sound if not track.rung else _copy_picture if track.is_copied else _encode_picture
    try:
        with scratch() as folder, suppress(Stale):
            make(track, run, viewer, folder)
    except CheckFailed:
        _plan_again(track)
        raise


def _make_sound(track: PlannedTrack, run: list[PlannedSegment], viewer: str, folder: Path) -> None:
    span, source = run[0].span._replace(end=run[-1].span.end), track.video.source_of(track.output)
    sound_step.encode(track.plan, span, source.size, folder, folder)
    for number, segment in enumerate(run):
        _publish(track, segment, folder / f"{track.name}-{number}.m4s", viewer)


def _copy_picture(
    track: PlannedTrack, run: list[PlannedSegment], viewer: str, folder: Path
) -> None:
    """Make the consecutive segments in `run` by copying the source's packets, and cache them.

    No frame is decoded and compared with the source, as is done for encoded segments. Instead,
    `_cut` checks that the copied packets add up to the size measured in the source.
    """
    whole = track.chunk(run[0].span.index_in_plan)
    first, end = (run[0].span.first, run[-1].span.end) if whole.is_divisible else (0, None)
    chunk = whole.part(first, end)
    chunk_step.encode(
        track.plan, chunk, folder, lambda: _cut(track, chunk, folder), only=track.rung
    )
    for segment in run:
        _publish(track, segment, folder / f"{track.name}-{segment.span.first - first}.m4s", viewer)


def _encode_picture(
    track: PlannedTrack, run: list[PlannedSegment], viewer: str, folder: Path
) -> None:
    """Encode the consecutive video segments in `run` with one ffmpeg process.

    Each segment is checked and cached as soon as it is complete, while ffmpeg goes on to the next.
    """
    assert track.rung
    plan, raw, is_checked = track.plan, folder / f"{track.name}.raw", False
    left = [(each, track.frames_of(each)) for each in run]
    # An encode uses the least total CPU time on one thread. That matters more than speed once there
    # are as many viewers as cores.
    is_crowded = len(limits.places()) >= capacity.cores() > 1
    threads = 1 if is_crowded else min(capacity.cores() + 1, MOST_THREADS)
    threads = memory.threads_that_fit(plan.but(rungs=(track.rung,)), threads)
    chunk = chunks.joined([part for _, part in left]).but(threads=threads)

    def check_once() -> None:
        nonlocal is_checked
        if not is_checked:
            _check_first_frame(plan, raw, folder)
        is_checked = True

    def publish_next() -> None:
        segment, part = left[0]
        _cut(track, part, folder, skipped=part.start - chunk.start)
        check_once()
        _publish(track, segment, folder / f"{track.name}-0.m4s", viewer)
        del left[0]

    def while_encoding(_: int) -> None:
        # Stop if no viewer needs any segment in `run` now or soon. All of them are tested, because
        # the viewer may be at any one: the segment being encoded may be behind the viewer, and the
        # last segment may still be too far ahead.
        if not _is_wanted(track, run, viewer):
            raise Stale
        if segments.holds(raw, 1) and (folder / THUMBNAILS).stat().st_size:
            check_once()  # Checking during the encode adds nothing to the viewer's wait.
        while len(left) > 1 and segments.holds(raw, left[0][1].end - chunk.start):
            publish_next()

    def publish_the_rest() -> None:
        while left:
            publish_next()

    began = process.cpu_seconds()
    chunk_step.encode(plan, chunk, folder, publish_the_rest, while_encoding, only=track.rung)
    if len(run) > 1:
        limits.note_cost(track, (process.cpu_seconds() - began) / plan.time_of(chunk.frames))


def _cut(track: PlannedTrack, chunk: Chunk, folder: Path, skipped: int | None = None) -> None:
    """Split ffmpeg's output into segment files, and check their decoder settings.

    Players decode every segment of a rendition with one init segment, which was written when the
    video's first chunk was encoded. The new segments must need the same settings as that chunk.
    """
    assert track.rung
    raw, plan = folder / f"{track.name}.raw", track.plan
    made = segments.cut_rung(raw, plan, chunk, track.rung, folder, skipped)
    opening = plans.made_with(track.video.id, track.output.id, plan.id, Span(track.kind))
    if not opening or opening.tracks[track.name].setup != made.setup:
        raise segments.WrongFrames(track.rung, "needs other decoder settings than its opening")


def _check_first_frame(plan: Plan, raw: Path, folder: Path) -> None:
    """Decode the first encoded frame in `raw`, and raise if it differs from the source's frame.

    The reference is a thumbnail that ffmpeg saved from the encoder's input.
    """
    wanted = thumbnails.split(plan, (folder / THUMBNAILS).read_bytes())[0]
    [got] = decode.thumbnails(plan, segments.first_frame(raw), [0])
    if (levels := thumbnails.difference(wanted, got)) > thumbnails.MOST_DIFFERENCE:
        raise Crash("check_failed", f"A frame differs from the source's by {levels:.0f} levels.")


def _publish(track: PlannedTrack, segment: PlannedSegment, file: Path, viewer: str) -> None:
    caching.store(track.video.id, track.cache_key(segment.address), file)
    redis().delete(keys.waited_for(track.video.id, segment.address))
    limits.charge(viewer, track, segment.seconds)
    # Add to the owner's monthly encoded seconds only if the output is encoded on demand. Viewers
    # can also request segments of an ordinary output before its background encode reaches them, but
    # those seconds are counted by the background encode.
    if track.video.owner and track.output.recipe.on_demand and track.rung and not track.is_copied:
        month = counts.monthly("encoded", time.time())
        counts.add(counts.of_owner(track.video.owner), month, segment.seconds)


def _plan_again(track: PlannedTrack) -> None:
    """Rebuild the output by re-encoding, as copying the source's video packets has failed.

    Does nothing if the video is already being changed. Also does nothing if the output's background
    steps are still running, because they will meet the same failure and handle it.
    """

    def decide(video: Video, _: float) -> Video:
        if video.next or not (video.live.has(track.output) and track.output.checked):
            raise Stale
        return revisions.repair(video, [track.output.name], may_copy=False)

    with suppress(Stale, Conflict):
        videos.change(track.video.id, decide)
        admission.admit_waiting()


def _complete_if_mostly_watched(track: PlannedTrack) -> None:
    video, output = track.video, track.output
    is_to_stay = video.live.has(output) and video.latest.has(output)
    if not (output.recipe.on_demand and output.outline and is_to_stay):
        return
    folder = layout.cache(layout.media(video), track.plan.id)
    names = (key.removeprefix(folder) for key in cache.keys_of(video.id) if key.startswith(folder))
    own = {each.name for each in track.plan.rungs or track.plan.sounds[:1]}
    watched = {place for name, _, place in (each.partition("-") for each in names) if name in own}
    total = output.outline.segments or track.plan.seconds / SEGMENT_SECONDS
    if len(watched) + max(output.outline.chunks_ahead, 1) >= MOSTLY_WATCHED * total:
        videos.change(video.id, lambda video, _: changes.make_whole(video, output.id, "low"))
        admission.admit_waiting()
