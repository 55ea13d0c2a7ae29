"""Make a new video (a clip) from part of another video (its parent).

The clip gets a separate copy of the source file, or of the part that it needs, so that it survives
the parent's deletion.
"""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from reelq.base.errors import BadInput, Conflict, NoSuchKey, source_expired
from reelq.ingest import intake
from reelq.ingest.intake import Draft
from reelq.ingest.options import UploadOptions
from reelq.media.probe import remux
from reelq.media.process import ProgramFailed
from reelq.packaging import captions
from reelq.planning.plan import WholePlan
from reelq.planning.trim import WHOLE, Trim
from reelq.state.records import plans
from reelq.storage import layout, offload, storage
from reelq.storage.scratch import scratch
from reelq.workflow.tracks import Track
from reelq.workflow.version import Parent, Source
from reelq.workflow.video import IdempotencyKey, Video

# Extra seconds of the source that are copied before and after a clip's range, because decoding the
# clip's first and last frames may need data from outside that range.
_MARGIN = 2
# The most bytes that are remuxed out of a source file to make a clip. The limit exists because the
# HTTP request waits for the remux.
_LARGEST_EXCERPT = 10**9


def accept(
    parent: Video, options: UploadOptions, base_url: str, once: IdempotencyKey | None
) -> Video:
    """Create a new video that shows part of the video `parent`.

    `options.trim` gives that part in the times that the parent's viewers see, which differ from its
    source file's times if the parent is trimmed. The owner, privacy, embed sites and encoding
    profile default to the parent's.
    """
    main, given = parent.main_output, options.model_fields_set
    if not (main.checked and main.seconds):
        raise Conflict("wrong_state", "The video is not finished yet. Wait for it.")
    if not parent.source.key:
        raise source_expired()
    span = _on_source_clock(options.trim or WHOLE, parent.window, main.seconds)
    plan = plans.presentation(parent.id, main).plan if main.outline else None
    inherited = {
        "owner": parent.owner,
        "private": parent.private,
        "embed_sites": parent.embed_sites,
    }
    options = options.model_copy(update={k: v for k, v in inherited.items() if k not in given})
    profile = plans.profile(parent.id, main).but(clip_start=0, clip_seconds=None, optional=False)
    profiles = intake.choose_profiles(options.profile) if "profile" in given else [profile]
    if any(each.clip_start for each in profiles):
        raise BadInput("invalid_profile", "profile.clip_start: give a clip's start in `trim`")
    origin = Parent(video=parent.id, source=parent.source.id, span=span)
    # If the parent is itself a clip, its source may be an excerpt of a longer file, and the clip's
    # times refer to that longer file. So keep `zero`, the timestamp at which that file would start.
    if parent.source.parent:
        origin = origin.but(zero=parent.source.parent.zero)
    source = Source(parent=origin, cancels_in_mono=parent.source.cancels_in_mono)
    draft = intake.draft(
        options.but(trim=span), source, name=parent.name, base_url=base_url, profiles=profiles
    )
    files = dict(_tracks(parent, source, span))
    draft = draft.but(once=once, tracks=tuple(files))
    beside = {track.path: content for track, content in files.items()}
    with scratch() as folder:
        if plan and (zero := _cut(parent.source, plan, span, folder / "source")) is not None:
            return intake.accept(_with_zero(draft, zero), folder / "source", beside=beside)
    intake.require_room(parent.source.size, spooled=0)
    try:
        return intake.accept(draft, parent.source.key, beside=beside)
    except NoSuchKey:
        raise source_expired() from None


def _on_source_clock(trim: Trim, window: Trim, seconds: float) -> Trim:
    """Convert a clip's range from its parent video's playback time to time in the source file.

    `window` is the part of the source that the parent shows, and `seconds` is the parent's length.
    The result stays within `window`, so a clip never shows what was trimmed off its parent.
    """
    span = window.within(window.start + trim.start, window.start + trim.stop)
    if not span or trim.start >= seconds:
        raise BadInput("invalid_request", f"trim.start: the video ends at {seconds:g} s")
    return span


def _with_zero(draft: Draft, zero: float) -> Draft:
    source = draft.video.source
    assert source.parent
    source = source.but(parent=source.parent.but(zero=zero))
    return draft._replace(video=draft.video.with_workflow(source))


def _tracks(parent: Video, source: Source, span: Trim) -> Iterator[tuple[Track, bytes]]:
    """Yield the parent video's caption and chapter tracks for a new clip of it.

    Each track comes with the bytes of a WebVTT file that holds only the cues within `span`.
    """

    def cut(track: Track, data: bytes, shown: Trim) -> bytes | None:
        cues = captions.moved(captions.read(data.decode()), track.offset)
        cues = captions.cut(cues, shown.start, shown.stop)
        return captions.webvtt(cues, for_hls=track.role == "captions").encode() if cues else None

    for track in parent.tracks:
        shown = span.within(track.span.start, track.span.stop)
        if track.source != parent.live.source or track.deleted or track.role == "poster":
            continue
        data = storage().read_if_there(layout.home(parent.id) + track.path)
        if shown and data and (content := offload.compute(cut, track, data, shown)):
            path = f"{track.role}-{secrets.token_hex(4)}/{track.name}"
            own = track.but(source=source.id, path=path, size=len(content), offset=0, span=shown)
            yield own.but(needs_a_look=False), content


def _cut(source: Source, plan: WholePlan, span: Trim, target: Path) -> float | None:
    """Remux the time range `span` of the source file into `target`, as a clip's smaller source.

    Return the timestamp in `target` at which the full source would start. It is needed because the
    clip's times refer to the full source. Return None if the caller should copy the full source
    instead: the excerpt would be inexact, be too large or save little space, or the remux failed.
    """
    zero, whole_seconds = plan.origin - plan.start, source.facts["duration_in_ms"] / 1000
    start, end = zero + span.start - _MARGIN, zero + min(span.stop, plan.start + plan.seconds)
    share = (end - start) / whole_seconds
    if not (source.key and share < 0.5 and share * source.size < _LARGEST_EXCERPT):
        return None
    if not (plan.input == source.key and plan.inventory and _can_be_cut(plan)):
        return None
    entries = (entry for chunk in plan.chunks for entry in ((chunk.seek, 0), *chunk.entries))
    keyframes = (time for time, _ in entries if time is not None and time <= start)
    seek = max(keyframes, default=None) if plan.chunks else start if start > zero else None
    tracks = [entry.index for entry in plan.inventory.entries if not entry.left_out]
    intake.require_room(int(share * source.size))
    with suppress(ProgramFailed), storage().readable(source.key) as location:
        return zero - remux.excerpt(location, tracks, seek, end + _MARGIN, target)
    return None


def _can_be_cut(plan: WholePlan) -> bool:
    """Whether a piece remuxed out of the source file would play exactly as it does in the source.

    Remuxing loses the metadata for cropping and for ambisonic audio, and most edit lists. It also
    stops early if the video track has a gap at the cut. `plan` holds the source's probe results.
    """
    assert plan.inventory
    pictures = [entry.count for entry in plan.inventory.entries if entry.kind == "picture"]
    is_steady = all(
        count.span and not count.hidden and count.seconds > 0.9 * (count.span[1] - count.span[0])
        for count in pictures
    )
    is_ambisonic = any(sound.source.ambisonic for sound in plan.sounds)
    is_plain = not (plan.inventory.damaged or is_ambisonic or (plan.picture and plan.picture.crop))
    return plan.container in ("mov", "matroska") and is_steady and is_plain
