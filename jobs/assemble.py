"""Join the top rung and the sound into the file that people download."""

import hashlib
from pathlib import Path

from jobs.runtime.attempt import Attempt
from jobs.runtime.runner import step
from reelq.base.errors import Crash
from reelq.media import container, encoders
from reelq.media.container import Contents
from reelq.packaging import projection, transport_playlist
from reelq.packaging.presentation import Track
from reelq.workflow.output import Check, File, Makeup
from reelq.workflow.result import StepResult


@step
def run(job: Attempt) -> StepResult:
    plan, presentation = job.presentation.plan, job.presentation
    target, tracks = job.out / plan.file_name, (*presentation.rungs[:1], *presentation.sounds)
    container.join(plan, [_gather(job, track) for track in tracks], target)
    found = container.contents(target)
    detail = f"{target.name} has {found.frames} frames and {found.sounds} sound track(s)"
    if not _is_whole(job, found):
        raise Crash("check_failed", f"The output failed its file check: {detail}.")
    file = job.file(target.name, "media").but(makeup=_makeup(job, found, target))
    return StepResult(
        files=_with_playlist(job, file) if plan.profile.format == "ts" else [file],
        checks=[Check(profile=plan.profile.name, name="file", ok=True, detail=detail)],
    )


def _gather(job: Attempt, track: Track) -> Path:
    joined = job.scratch / f"{track.name}.mp4"
    init, picture = job.read(track.init_path), job.plan.picture
    if picture and picture.projection and track.name == job.plan.rungs[0].name:
        init = projection.marked(init, picture.projection)
    with joined.open("wb") as file:
        file.write(init)
        file.writelines(job.read(ref.path) for ref in track.segments)
    return joined


def _is_whole(job: Attempt, found: Contents) -> bool:
    plan = job.plan
    if found.sounds != len(plan.sounds):
        return False
    if plan.frames and plan.profile.file_video_codec == "theora":
        # A frame that repeats the one before has no packet in it, so only its length can tell.
        return 0 < found.frames <= plan.frames and abs(found.seconds - plan.seconds) < 0.5
    return found.frames == plan.frames


def _makeup(job: Attempt, found: Contents, file: Path) -> Makeup:
    makeup = Makeup(video_kbps=found.video_kbps)
    if job.video.number is not None:
        with file.open("rb") as content:
            makeup = makeup.but(md5=hashlib.file_digest(content, "md5").hexdigest())
    if not found.sounds:
        return makeup
    profile, sound = job.plan.profile, job.plan.sounds[0]
    return makeup.but(
        audio_codec=profile.file_audio_codec,
        channels=sound.channels,
        sample_rate=sound.sample_rate,
        audio_kbps=found.audio_kbps or encoders.audio_kbps(profile, sound.channels),
    )


def _with_playlist(job: Attempt, stream: File) -> list[File]:
    """ffmpeg has written one beside the transport stream, but not with its public name."""
    assert stream.makeup
    path = (job.out / job.plan.file_name).with_suffix(".m3u8")
    parts = transport_playlist.read(path.read_text())
    path.write_text(transport_playlist.of_ranges(parts, stream.name))
    tracks = (*job.presentation.rungs[:1], *job.presentation.sounds[:1])
    makeup = stream.makeup.but(
        codecs=",".join(track.first.codec for track in tracks).replace("mp3", "mp4a.40.34"),
        peak_bitrate=transport_playlist.peak_bitrate(parts),
    )
    return [stream.but(makeup=makeup), job.file(path.name, "media")]
