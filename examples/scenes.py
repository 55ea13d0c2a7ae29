"""A custom step that compares consecutive frames, and writes a chapter for each scene."""

import json
import subprocess

from PIL import Image, ImageChops, ImageStat

from reelq.own_step import Job
from reelq.packaging.captions import Cue, webvtt

SIZE = (64, 36)
CUT = 30  # the mean change of brightness, out of 255, that starts a scene


def chapters(job: Job) -> None:
    video = job.outputs["video.mp4"]
    probe = "ffprobe -v error -select_streams v -show_entries stream=nb_frames,duration -of json"
    [track] = json.loads(subprocess.check_output([*probe.split(), video]))["streams"]
    frames, seconds = int(track["nb_frames"]), float(track["duration"])

    grey = f"-s {SIZE[0]}x{SIZE[1]} -pix_fmt gray -f rawvideo -"
    starts, previous = [], None
    with subprocess.Popen(
        ["ffmpeg", "-v", "error", "-i", video, *grey.split()], stdout=subprocess.PIPE
    ) as ffmpeg:
        for number in range(frames):
            frame = Image.frombytes("L", SIZE, ffmpeg.stdout.read(SIZE[0] * SIZE[1]))
            if not previous or ImageStat.Stat(ImageChops.difference(frame, previous)).mean[0] > CUT:
                starts.append(seconds * number / frames)
            previous = frame
            job.progress(number / frames)

    spans = zip(starts, [*starts[1:], seconds], strict=True)
    cues = [Cue(start, end, f"Scene {n}") for n, (start, end) in enumerate(spans, start=1)]
    (job.results / "chapters.vtt").write_text(webvtt(cues, for_hls=False))
