"""Decide how to encode one output, from the facts about the source file and from the profile."""

import bisect
import itertools
import math
from array import array
from collections.abc import Iterable, Iterator, Sequence

from reelq.base.errors import BadInput
from reelq.planning import chunks, copying, grid, sound_grid, timing
from reelq.planning.allowance import allowance, too_sparse
from reelq.planning.chunks import SEGMENT_SECONDS, Chunk, Sizing
from reelq.planning.encoding import for_short_segments, keeps_level, tuned
from reelq.planning.ladder import ladder
from reelq.planning.plan import ROUNDING_BIAS, Plan, SoundPlan, WholePlan
from reelq.planning.profile import Profile
from reelq.planning.reuse import Earlier
from reelq.planning.rung import UntunedRung
from reelq.planning.source import Chapter, Frames, Picture, Sound, SourceFacts
from reelq.planning.timing import is_mostly_still

SMALLEST_AV1_SIDE = 64  # SVT-AV1 before version 3 rejects a smaller width or height, in pixels.
OPENING_SOUND_SEGMENTS = 8
SHORTEST_SOUND_PART = 32  # the fewest segments in each later part of a long audio track
# A long audio track is split into parts that separate jobs encode. This is roughly the most parts
# for one track. The list of parts must stay short, as it is in the plan that every job reads.
MOST_SOUND_PARTS = 16


def make_plan(
    source: SourceFacts,
    profile: Profile,
    *,
    id: str,
    input: str,
    may_copy: bool,
    workers: int | None,
    earlier: Earlier | None = None,
) -> WholePlan:
    """Decide how to encode this source with this profile: frame rate, renditions, chunks and audio.

    The video is cut into chunks, which separate jobs encode, and `workers` is how many workers will
    share those jobs. It is None if this video's owner has other videos waiting to be encoded. The
    chunks are then sized for the least total work, not for starting playback early.
    """
    may_copy = may_copy and not source.damaged
    sounds = source.sounds[: profile.most_sounds]
    plan = WholePlan(
        id=id, profile=profile, input=input, container=source.container, origin=0, seconds=0
    )
    if source.picture and source.frames and profile.wants_picture:
        _require_known_colours(source.picture)
        laid = grid.choose(source, sounds, profile)
        tails = [sound.end - laid.origin for sound in sounds if profile.clip_seconds is None]
        plan = plan.but(
            origin=laid.origin,
            start=round(laid.origin - source.zero, 6),
            seconds=max([float(laid.frames / laid.rate), *tails]),
            picture=source.picture,
            rate=laid.rate,
            frames=laid.frames,
            subtitles=source.subtitles if profile.format != "gif" else (),
            pulldown=timing.pulldown_rate(source.frames) is not None,
            still=is_mostly_still(source.picture, source.frames, float(laid.rate)),
            warnings=laid.warnings,
        )
        plan = _with_chunks(plan, source.frames, earlier, may_copy=may_copy, workers=workers)
    elif sounds:
        cut = source.zero + profile.clip_start
        origin = max(min(sound.start for sound in sounds), cut if profile.is_clip else -math.inf)
        seconds = min(max(s.end for s in sounds), cut + (profile.clip_seconds or math.inf)) - origin
        if seconds <= 0:
            raise grid.clip_past_end()
        lacks = ("The file has no picture to take stills from.",) if profile.stills else ()
        plan = plan.but(origin=origin, seconds=seconds, cover=source.cover, warnings=lacks)
        plan = plan.but(start=round(origin - source.zero, 6))
    else:
        lacking = "picture" if profile.wants_picture else "sound"
        raise BadInput(f"no_{lacking}", f"The file has no {lacking} to make {profile.format} from.")
    if profile.joins:
        # This is the AV1 companion of an H.264 output, and has no audio itself. The audio tracks
        # were considered above only so that both outputs get the same start and number of frames.
        heard = (index for sound in source.sounds for index in sound.indexes)
        unwanted = dict.fromkeys(heard, f"is left to {profile.joins}")
        hosts = tuple(index for sound in sounds for index in sound.indexes)
        return plan.but(
            subtitles=(), inventory=source.inventory, unwanted=unwanted, hosts_sounds=hosts
        )
    # Each audio track is padded with silence to the output's length, so each counts in full towards
    # the limit on how much may be encoded.
    if len(sounds) * plan.seconds > allowance(source):
        raise too_sparse(source, plan.seconds)
    tracks = [_sound(number, sound, plan, may_copy) for number, sound in enumerate(sounds)]
    plan = plan.but(sound_parts=tuple(_in_parts(tracks, plan)), inventory=source.inventory)
    plan = plan.but(knows_polarity=source.knows_polarity)
    if 0 < len(sounds) < len(source.sounds):
        warning = f"Only the first language was kept, as {profile.format} holds one sound track."
        plan = plan.but(warnings=(*plan.warnings, warning))
    return plan.but(chapters=tuple(_chapters(source, plan)), unwanted=_unwanted(source, plan))


def suits_av1_ladder(source: SourceFacts, profile: Profile) -> bool:
    """Whether the source has video, and all its renditions would be large enough for SVT-AV1."""
    if not (source.picture and source.frames):
        return False
    smallest = ladder(source.picture.display_size, profile)[-1]
    return min(smallest.width, smallest.height) >= SMALLEST_AV1_SIDE


def _require_known_colours(picture: Picture) -> None:
    if picture.needs_dolby_vision:
        raise BadInput(
            "unsupported_colours",
            "The video is in Dolby Vision profile 5, which would come out green and purple. "
            "Export it as HDR10, HLG, Dolby Vision profile 8 or SDR, and upload that.",
        )


def _unwanted(source: SourceFacts, plan: Plan) -> dict[int, str]:
    """Map the index of each source track that the profile leaves out to the reason.

    The reasons are derived from the profile, not from the tracks that the plan ended up using. A
    track that is dropped by mistake therefore has no reason, and the later comparison of the output
    with its source reports it as missing.
    """
    profile = plan.profile
    most = len(source.sounds) if profile.most_sounds is None else profile.most_sounds
    indexes = [index for sound in source.sounds[most:] for index in sound.indexes]
    if source.picture and not profile.wants_picture:
        indexes.append(source.picture.index)
    why = (
        f"has no place in {profile.format}" if profile.video and profile.audio else "is not wanted"
    )
    return dict.fromkeys(indexes, why)


def _chapters(source: SourceFacts, plan: Plan) -> Iterator[Chapter]:
    for number, chapter in enumerate(source.chapters, 1):
        start, end = (
            max(chapter.start - plan.origin, 0),
            min(chapter.end - plan.origin, plan.seconds),
        )
        if end - start >= 0.1 and plan.profile.format != "gif":
            yield Chapter(start=start, end=end, title=chapter.title or str(number))


def _with_chunks(
    plan: WholePlan, frames: Frames, earlier: Earlier | None, *, may_copy: bool, workers: int | None
) -> WholePlan:
    picture, rate, total = plan.picture, float(plan.rate), plan.frames
    assert picture
    # The source's keyframes, as numbers of output frames.
    places = ((time - plan.origin) * rate + ROUNDING_BIAS for time in frames.keyframes)
    keyframes = array("q", (math.floor(place + 0.5) for place in places))
    reorder, stride = _reorder(plan), plan.keyframe_stride
    rungs = [
        UntunedRung(width=size.width, height=size.height, reorder=reorder)
        for size in ladder(picture.display_size, plan.profile)
    ]
    copied = may_copy and copying.suits_picture(plan, rungs[0], frames, keyframes, total)
    if copied:
        rungs[0] = rungs[0].but(copied=True, reorder=frames.reorder)

    streams = plan.profile.hls and not plan.profile.joins
    sizing = Sizing(
        rate=rate,
        frame_work=picture.width * picture.height + sum(r.pixels for r in rungs if not r.copied),
        workers=workers or 1,
        plays_early=streams and workers is not None and not plan.profile.on_demand,
        on_keyframes=copied,
        streams=streams,
        on_demand=plan.profile.on_demand,
        expects_jumps=streams and total > chunks.LONG_VIDEO_SECONDS * rate,
        decodes_slowly=picture.hdr or picture.codec in ("hevc", "av1", "vp9"),
    )

    # The keyframes that a seek lands on exactly, which only the MP4/MOV demuxer guarantees.
    seekable = keyframes if plan.container == "mov" else ()

    def entry(start: int) -> tuple[float | None, int]:
        """Where to start decoding the source in order to reach the output frame `start`.

        Returns a keyframe's time, or None for the file's beginning, and the number of frames
        between that keyframe and `start`.
        """
        behind = bisect.bisect_right(keyframes, start) - 1
        if plan.container != "mov" and not copied and keyframes[behind] == start:
            # In containers other than MP4/MOV, a seek may land a little after the requested time,
            # so start one keyframe earlier.
            behind -= 1
        seek = frames.keyframes[behind] if behind > 0 else None
        return seek, max(0, start - keyframes[max(behind, 0)])

    def gops(start: int, end: int) -> slice:
        return slice(bisect.bisect_left(keyframes, start), bisect.bisect_left(keyframes, end))

    shift = earlier.shift_to(plan, rungs) if earlier and may_copy else None
    kept = earlier.within(shift, total, round(rate)) if earlier and shift is not None else ()
    reused = {each.start: each for each in kept}

    def chunk(index: int, start: int, end: int, threads: int) -> Chunk:
        if old := reused.get(start):
            inside, cuts = old.keyframes, old.cuts
        elif copied:
            # The largest rendition is copied, with all the source's keyframes. The smaller, encoded
            # ones get a keyframe only where a segment starts, which saves bytes.
            inside = cuts = chunks.cuts_among(keyframes[gops(start, end)], end, rate)
        elif stride:
            inside = tuple(range(start, end, stride))
            cuts = chunks.cuts_among(inside, end, rate)
        elif plan.profile.picture_codec == "av1":
            inside = cuts = tuple(range(start, end, chunks.av1_stride(end - start, rate)))
        else:
            inside = cuts = chunks.even_cuts(start, end, seekable, sizing)
        segments = itertools.pairwise((*cuts, end))
        sizes = [sum(frames.gop_bytes[gops(*each)]) for each in segments] if copied else []
        seek, lead = entry(start)
        # Viewers wait for a video's beginning. So the first chunk of a long video, and the chunks
        # that an on-demand video encodes in advance, get the most threads. More threads use more
        # CPU time, but these chunks are a small share of the video.
        is_awaited = index < len(sizing.opening) or (not start and sizing.expects_jumps)
        return Chunk(
            start=start,
            end=end,
            cuts=cuts,
            keyframes=inside,
            seek=seek,
            lead=lead,
            on_keyframe=bool(keyframes[gops(start, start + 1)]),
            source_bytes=sum(sizes),
            threads=chunks.all_threads(sizing.workers) if is_awaited else threads,
            entries=tuple(map(entry, cuts[1:])) if sizing.streams else (),
            segment_bytes=tuple(sizes),
            stored=old and old.stored,
        )

    if reused:
        marks = _around(reused.values(), total, keyframes, sizing)
    elif plan.profile.format == "gif":  # A GIF's palette comes from all its frames.
        marks = [0, total]
    else:
        marks = chunks.boundaries(total, keyframes, sizing)
    if stride:
        marks = sorted({*(mark - mark % stride for mark in marks[:-1]), total})
    lengths = (0 if start in reused else end - start for start, end in itertools.pairwise(marks))
    threads = chunks.threads([0, *itertools.accumulate(lengths)], sizing.workers)
    made = map(chunk, itertools.count(), marks, marks[1:], threads)
    ready = tuned(plan.profile, plan.rate, rungs, is_still=plan.still)
    # When segments of an earlier encode are reused, its init segments are reused too. The new
    # segments must match those init segments, so they get the earlier encode's encoder settings.
    if earlier and reused:
        ready, plan = earlier.plan.rungs, plan.but(stored_inits=earlier.init_folder)
    elif sizing.segment_seconds < SEGMENT_SECONDS and plan.profile.effort == "fast" and not copied:
        ready = for_short_segments(ready)
    if plan.profile.file_video_codec == "h264" and not keeps_level(
        plan.profile, plan.rate, ready[0]
    ):
        warning = f"The picture needs a higher H.264 level than {plan.profile.h264_level:g}."
        plan = plan.but(warnings=(*plan.warnings, warning))
    return plan.but(rungs=ready, chunks=tuple(made), chunks_ahead=len(sizing.opening))


def _around(
    reused: Iterable[Chunk], total: int, keyframes: Sequence[int], sizing: Sizing
) -> list[int]:
    """The frames at which chunks meet, when some ranges are reused from an earlier encode.

    Each reused range stays one chunk, and the gaps between them are divided into new chunks.
    """
    edges = [0, *(frame for chunk in reused for frame in (chunk.start, chunk.end)), total]
    gaps = ((start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end)
    return sorted({*edges, *(m for gap in gaps for m in chunks.between(*gap, keyframes, sizing))})


def _reorder(plan: Plan) -> int:
    """By how many frames decoding may run ahead of display, or 0 for no B-frames.

    Below 10 fps, reordering would delay the first picture by a visible time.
    """
    profile = plan.profile
    is_allowed = profile.h264_profile != "baseline" and profile.b_frames != 0
    return 2 if profile.file_video_codec == "h264" and is_allowed and plan.rate >= 10 else 0


def _sound(number: int, sound: Sound, plan: Plan, may_copy: bool) -> SoundPlan:
    keeps_rate = sound.sample_rate == 44100 and plan.profile.sound_codec != "opus"
    is_stereo = any(each.channels > 1 or each.side for each in sound.members)
    return SoundPlan(
        name=f"sound{number}",
        source=sound,
        copied=may_copy and copying.suits_sound(plan, sound),
        channels=plan.profile.channels or (2 if is_stereo else 1),
        sample_rate=plan.profile.sample_rate or (44100 if keeps_rate else 48000),
    )


def _in_parts(tracks: list[SoundPlan], plan: Plan) -> Iterator[SoundPlan]:
    """Split long audio tracks into parts that separate jobs encode.

    Playback can then start as soon as the short first part is done.
    """
    ends: list[int] = []
    segments = int(plan.seconds / SEGMENT_SECONDS)
    opening = 2 if plan.profile.on_demand else OPENING_SOUND_SEGMENTS
    # Tracks whose loudness is normalised are not split: the whole track must be measured first, so
    # a short first part would be ready no sooner.
    if plan.profile.hls and plan.profile.loudness is None and segments > 3 * opening:
        ends = [opening]
        can_seek = all(sound_grid.can_seek(plan, track) for track in tracks)
        usual = max(SHORTEST_SOUND_PART, segments // MOST_SOUND_PARTS)
        # If ffmpeg cannot seek exactly in the source, every job must decode from the start of the
        # track. In that case each part ends 16 times as far into the track as the previous one, so
        # that the total decoding time stays proportional to the track's length.
        while (end := ends[-1] + usual if can_seek else 16 * ends[-1]) + usual // 2 < segments:
            ends.append(end)
    for first, end_segment in itertools.zip_longest([0, *ends], ends):
        for track in tracks:
            yield track.but(first_segment=first, end_segment=end_segment)
