"""One bare ffmpeg command with reelq's own filters and encoder settings, on every core."""

import os
import subprocess
from functools import partial

from bench import common
from reelq.media import ffmpeg, graph
from reelq.media.encode import chunk, encoders, picture
from reelq.planning import chunks
from reelq.state.records import fields


def plan_of(service, video):
    os.environ["REELQ_DATA"] = str(service.data)  # The tables for tone mapping are there.
    stored = service.redis.hgetall(f"reelq:video:{video['id']}")
    return fields.read_presentation(service.output_id(video["id"]), stored).plan


def _frames(plan, source, folder, size=None):
    whole = chunks.joined(plan.chunks).but(threads=0)
    timed = picture.timed(picture.source(plan, whole, str(source)), plan, whole)
    return picture.styled(timed, plan, folder, size), whole


def _run(*outputs):
    command = ["ffmpeg", "-v", "error", "-y", *graph.command(*outputs)]
    return partial(subprocess.run, command, check=True)


def seconds(plan, source, folder):
    """The time to encode the whole source. It makes no segments, checks or pictures."""
    top, whole = _frames(plan, source, folder)
    scaled, _ = chunk.ladder(top, plan, whole)
    keyframes = {"force_key_frames": "expr:gte(t,n_forced*4)"}
    outputs = [
        scaled[rung].output(
            folder / f"{rung.name}.mkv", encoders.video(rung.encoding, 0) | keyframes
        )
        for rung in plan.rungs
    ]
    for sound in plan.sounds:
        coding = {"c:a": "copy"} if sound.copied else encoders.audio(plan.profile, sound.channels)
        track = graph.track(["-vn", *ffmpeg.untrusted(source)], sound.source.index)
        outputs.append(track.output(folder / "sound.mka", coding))
    return common.timed(_run(*outputs))


def tone_mapped(plan, source, target):
    """The source in the output's colours, at its own size and without loss."""
    frames, _ = _frames(plan, source, target.parent, plan.picture)
    _run(frames.output(target, {"c:v": "libx264", "qp": 0, "preset": "ultrafast"}))()
    return target
