"""The step that muxes the largest rendition and the audio into the downloadable file.

It runs again for a finished output when a person edits the chapters that the file embeds.
"""

import hashlib
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import Crash
from reelq.base.words import counted
from reelq.media import decode
from reelq.media.decode import Contents
from reelq.media.encode import container
from reelq.packaging import projection, stitching, transport_playlist
from reelq.packaging.presentation import Track
from reelq.packaging.stitching import JoinedTrack, Mp4
from reelq.storage import layout
from reelq.workflow.attempts import StepResult
from reelq.workflow.output import STITCHES_SUFFIX, Check, File, Makeup, Stitches
from reelq.workflow.tracks import has_edited_chapters


@step
def run(job: Attempt) -> StepResult:
    plan = job.presentation.plan
    joined = _mux(job, target := job.out / plan.file_name)
    found = decode.contents(target)
    frames, sounds = counted(found.frames, "frame"), counted(found.sounds, "audio track")
    detail = f"{target.name} has {frames} and {sounds}"
    if not _is_whole(job, found):
        raise Crash("check_failed", f"The output failed its file check: {detail}.")
    files = [job.file(target.name, "media").but(has_chapters=bool(found.chapters))]
    if plan.profile.format == "ts":  # ffmpeg wrote a playlist beside the .ts file.
        files.append(job.file(target.with_suffix(".m3u8").name, "media"))
    if job.video.job:
        files[0] = files[0].but(makeup=_makeup(job, found, target))
    if plan.profile.hls and not plan.profile.store_download:
        files[0] = _without_samples(files[0], target, joined)
    return StepResult(
        files=files,
        checks=[Check(profile=plan.profile.name, name="file", ok=True, detail=detail)],
    )


def _mux(job: Attempt, target: Path) -> dict[Path, Track]:
    """Write the downloadable file to `target`, and return the tracks that went into it.

    Each track's segments are first joined into a temporary MP4. The returned dict maps the path of
    each such MP4 to its track. The dict is empty if no segments were used, because the output's
    existing download was remuxed to remove its chapters.
    """
    plan, presentation = job.presentation.plan, job.presentation
    # An output that already has a download is being remuxed to remove its chapters. Without HLS,
    # its segments were not kept, so the existing download is the only possible input.
    if (old := job.output.download) and not plan.profile.hls:
        container.without_chapters(plan, job.on_disk(layout.media(job.video) + old.path), target)
        return {}
    if has_edited_chapters(job.video.tracks, job.output.source):
        plan = plan.but(chapters=())
    joined = {
        _gather(job, track): track for track in (*presentation.rungs[:1], *presentation.sounds)
    }
    container.join(plan, list(joined), target)
    return joined


def _gather(job: Attempt, track: Track) -> Path:
    joined = job.scratch / f"{track.name}.mp4"
    init, picture = job.read(track.init_path), job.plan.picture
    if picture and picture.projection and track.name == job.plan.rungs[0].name:
        init = projection.marked(init, picture.projection)
    with joined.open("wb") as file:
        file.write(init)
        file.writelines(job.read(ref.path) for ref in track.segments)
    return joined


def _without_samples(file: File, whole: Path, tracks: Mapping[Path, Track]) -> File:
    """Save storage by keeping only those bytes of the download that no HLS segment also holds.

    `whole` is the complete MP4 download, which is deleted here. When someone downloads it, it is
    rebuilt from the kept bytes and the segments. Returns `file` with the offsets needed for that.
    """
    with ExitStack() as opened:

        def mp4(path: Path) -> Mp4:
            handle = opened.enter_context(path.open("rb")).fileno()
            return Mp4(lambda start, end: os.pread(handle, end - start, start), path.stat().st_size)

        joined = [
            JoinedTrack(mp4(path), [(ref.path, ref.segment.size) for ref in track.segments])
            for path, track in tracks.items()
        ]
        stored = opened.enter_context(whole.with_name(whole.name + STITCHES_SUFFIX).open("wb"))
        head, pattern = stitching.take_apart(mp4(whole), joined, stored)
        pattern_at = stored.tell()
        size = pattern_at + stored.write(pattern)
    whole.unlink()
    return file.but(stitches=Stitches(size=size, head=head, pattern_at=pattern_at))


def _is_whole(job: Attempt, found: Contents) -> bool:
    plan = job.plan
    if found.sounds != len(plan.sounds):
        return False
    if plan.frames and plan.profile.file_video_codec == "theora":
        # Theora writes no packet for a repeated frame, so check the duration, not the exact count.
        return 0 < found.frames <= plan.frames and abs(found.seconds - plan.seconds) < 0.5
    return found.frames == plan.frames


def _makeup(job: Attempt, found: Contents, file: Path) -> Makeup:
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False))
    makeup = Makeup(video_kbps=found.video_kbps, md5=digest.hexdigest())
    for sound in job.plan.sounds[:1]:
        makeup = makeup.but(
            audio_codec=job.plan.profile.file_audio_codec,
            channels=sound.channels,
            sample_rate=sound.sample_rate,
            audio_kbps=round(container.sound_bytes(file, job.scratch) / 125 / job.plan.seconds),
        )
    if job.plan.profile.format != "ts":
        return makeup
    tracks = (*job.presentation.rungs[:1], *job.presentation.sounds[:1])
    parts = transport_playlist.read(file.with_suffix(".m3u8").read_text())
    return makeup.but(
        codecs=",".join(track.first.codec for track in tracks).replace("mp3", "mp4a.40.34"),
        peak_bitrate=transport_playlist.peak_bitrate(parts),
    )
