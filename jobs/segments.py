"""Make the one track's segment that a viewer has requested, and then prefetch the next ones.

This job is not a step of the video's workflow. It writes to the segment cache, and commits no
result to the video's record.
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

MOSTLY_WATCHED = 2 / 3  # Once this share of an on-demand output is cached, encode all of it.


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
            if not count:  # Another job is making the segment, and will prefetch.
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
    """Return the segment, and any following segments that the same ffmpeg should make.

    An encoder holds frames back until it has seen later frames, so a segment that a request waits
    for is ready soonest if it is encoded alone. The next segment then needs a second ffmpeg, which
    is too slow if it has far to decode from a keyframe, or shares the cores with other viewers.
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
    """Copy the run's segments from the source without encoding, and cache them.

    No frame is compared here: `_cut` checks a copy against the sizes of the source's packets.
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
    """One ffmpeg makes the whole run. Each segment is checked and stored as soon as it ends."""
    assert track.rung
    plan, raw, is_checked = track.plan, folder / f"{track.name}.raw", False
    left = [(each, track.frames_of(each)) for each in run]
    # One thread uses the least CPU in total, which matters once there is a viewer for each core.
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
        # Check the whole run: the viewer may be anywhere in it, and it can outreach the prefetch.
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
    """Cut the raw encode into segments, and check their decoder settings.

    Players decode every segment with the init segment of the track's first chunk, so the settings
    must match that chunk's.
    """
    assert track.rung
    raw, plan = folder / f"{track.name}.raw", track.plan
    made = segments.cut_rung(raw, plan, chunk, track.rung, folder, skipped)
    opening = plans.made_with(track.video.id, track.output.id, plan.id, Span(track.kind))
    if not opening or opening.tracks[track.name].setup != made.setup:
        raise segments.WrongFrames(track.rung, "needs other decoder settings than its opening")


def _check_first_frame(plan: Plan, raw: Path, folder: Path) -> None:
    """Decode the run's first frame, and compare it with a thumbnail of the encoder's input."""
    wanted = thumbnails.split(plan, (folder / THUMBNAILS).read_bytes())[0]
    [got] = decode.thumbnails(plan, segments.first_frame(raw), [0])
    if (levels := thumbnails.difference(wanted, got)) > thumbnails.MOST_DIFFERENCE:
        raise Crash("check_failed", f"A frame differs from the source's by {levels:.0f} levels.")


def _publish(track: PlannedTrack, segment: PlannedSegment, file: Path, viewer: str) -> None:
    caching.store(track.video.id, track.cache_key(segment.address), file)
    redis().delete(keys.waited_for(track.video.id, segment.address))
    limits.charge(viewer, track, segment.seconds)
    # Count usage only for on-demand outputs. For other outputs, the background encode counts it.
    if track.video.owner and track.output.recipe.on_demand and track.rung and not track.is_copied:
        month = counts.monthly("encoded", time.time())
        counts.add(counts.of_owner(track.video.owner), month, segment.seconds)


def _plan_again(track: PlannedTrack) -> None:
    """Start a repair that encodes the output, because copying the source has failed.

    An output whose steps are still running is left alone: those steps will hit the same failure.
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
