"""Sources, timing and reporting for the benchmarks."""

import argparse
import json
import subprocess
import tempfile
import time
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import psutil

from reelq.workflow.video import Video
from tests.harness import media
from tests.harness.service import AUTH

CAMERA = "noise=alls=3:allf=t -c:v libx264 -preset superfast -b:v 15M -g 25 -bf 0"
WEB_READY = "null -c:v libx264 -preset veryfast -b:v 5M -g 50"


def parser(description, *, footage=True):
    arguments = argparse.ArgumentParser(description=description)
    if footage:
        arguments.add_argument("footage", type=Path, help="any landscape clip")
    return arguments


@contextmanager
def workspace():
    with tempfile.TemporaryDirectory(prefix="reelq-bench-") as folder:
        yield Path(folder)


def source(footage, target, seconds=30, coding=CAMERA, size="1920:1080"):
    """The footage, looped to length, with stereo sound. No peer may remux the camera-like kind."""
    rate = round(Fraction(media.tracks(footage, "video")[0]["avg_frame_rate"]))
    noise = "-f lavfi -i anoisesrc=a=0.05:c=pink:r=48000"
    inputs = f"-stream_loop -1 -i '{footage}' {noise} -map 0:v:0 -map 1"
    picture = f"setpts=N/{rate}/TB,fps={rate},scale={size},setsar=1,format=yuv420p,{coding}"
    media.ffmpeg(f"{inputs} -t {seconds} -vf {picture} -ac 2 -c:a aac", target)
    return target


def phone_like(clip, target, filters="fps=30", bitrate="9M", *, is_hdr=True):
    """HEVC. With `is_hdr` it has 10 bits and is tagged as HLG, which serves only for timing."""
    if is_hdr:
        tags = "color_primaries=bt2020:color_trc=arib-std-b67:colorspace=bt2020nc"
        filters += f",format=yuv420p10le,setparams={tags}"
    coding = f"-c:v libx265 -preset ultrafast -b:v {bitrate} -x265-params keyint=30:log-level=error"
    media.ffmpeg(f"-i {clip} -vf {filters} {coding} -tag:v hvc1", target)
    return target


def repeated(clip, times, target, options=""):
    """A long source without a long encode: the picture is copied."""
    listing = target.with_suffix(".txt")
    seconds = media.tracks(clip, "video")[0]["duration"]
    listing.write_text(f"file '{clip}'\nduration {seconds}\n" * times)
    silence = "-f lavfi -i anullsrc=r=48000 -map 0:v -map 1 -aac_coder fast"
    media.ffmpeg(
        f"-f concat -safe 0 -i {listing} {silence} -t {float(seconds) * times} -c:v copy {options}",
        target,
    )
    return target


def upload(service, file, **fields):
    """With curl, which streams the file."""
    form = [part for name, value in fields.items() for part in ("--form-string", f"{name}={value}")]
    command = [
        "curl",
        "-sS",
        "-H",
        f"Authorization: {AUTH['Authorization']}",
        "-F",
        f"file=@{file}",
        *form,
    ]
    return json.loads(subprocess.check_output([*command, f"{service.url}/api/videos"]))["id"]


def wait(redis, video_id, pause=0.1):
    """Watches Redis, because polling the API would take CPU from what is being timed."""
    while (state := redis.hget(f"reelq:video:{video_id}", "state")) != "finished":
        assert state != "failed", redis.hget(f"reelq:video:{video_id}", "record")
        time.sleep(pause)


def wait_until(redis, video_id, condition, pause=0.02):
    while not condition(Video.model_validate_json(redis.hget(f"reelq:video:{video_id}", "record"))):
        time.sleep(pause)


def wait_until_playable(redis, video_id):
    wait_until(redis, video_id, lambda video: video.playable)


def cpu_seconds(service):
    """So far, with that of the jobs that have ended."""
    processes = [psutil.Process(service.process.pid), *service.processes()]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def timed_conversion(service, file, **fields):
    """Seconds from the start of the upload to `finished`, and the video."""
    redis, began = service.redis, time.monotonic()
    wait(redis, video_id := upload(service, file, **fields), pause=0.03)
    return time.monotonic() - began, service.get(video_id)


def timed(action, times=1):
    """The median seconds."""
    results = []
    for _ in range(times):
        began = time.monotonic()
        action()
        results.append(time.monotonic() - began)
    return sorted(results)[times // 2]


def say(name, **figures):
    shown = (
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in figures.items()
    )
    print(f"{name:26}", *shown, flush=True)
