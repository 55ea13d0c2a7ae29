"""What phones record, beside PeerTube's ladder and beside one bare ffmpeg with our own settings.

Each time is the median of three runs. PeerTube does no tone mapping, so for `--quality` its ladder
is made once more from the tone-mapped source, and both ladders are scored against that.
"""

import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from bench import common, ladder, peers, plain
from tests.harness.service import Service

RUNS = 3


class Clip(NamedTuple):
    seconds: int
    filters: str = "fps=30"
    bitrate: str = "9M"
    is_hdr: bool = True
    is_turned: bool = False


_4K = "scale=3840:2160,noise=alls=4:allf=t,fps=30"
CLIPS = {
    "1080p": Clip(10),
    "4k": Clip(4, _4K, "25M"),
    "portrait": Clip(10, is_turned=True),
    "4k-portrait": Clip(4, _4K, "25M", is_turned=True),
    "60fps": Clip(5, "fps=60,noise=alls=2:allf=t", "14M"),
    "8-bit": Clip(10, is_hdr=False),
}
ON_DEMAND = {"1080p-on-demand": "1080p", "4k-on-demand": "4k"}
H264 = {"2s-h264": 2, "30s-h264": 30}  # Camera-like, of so many seconds.
CASES = [*CLIPS, *ON_DEMAND, *H264]


def _turned(clip, target):
    """As a phone stores portrait: the frames lie on their side, and the header says so."""
    turning = ["-v", "error", "-display_rotation", "-90", "-i", clip, "-c", "copy", target]
    subprocess.run([peers.VMAF_FFMPEG, *turning], check=True)
    return target


def source(footage, folder, clip):
    target = folder / f"{footage.stem}-{next(n for n, each in CLIPS.items() if each == clip)}.mp4"
    if target.exists():
        return target
    if clip.is_turned:
        upright = source(footage, folder, clip._replace(is_turned=False))
        return _turned(upright, target)
    camera = common.source(footage, folder / "camera.mp4", clip.seconds)
    return common.phone_like(camera, target, clip.filters, clip.bitrate, is_hdr=clip.is_hdr)


def to_finished(service, name, file, folder, scores):
    ours, theirs, bare = [], [], []
    for _ in range(RUNS):
        seconds, video = common.timed_conversion(service, file)
        plan = plain.plan_of(service, video)
        ours.append(seconds)
        theirs.append(peers.run("peertube", file, folder / "peer", ladder.HEIGHTS)["wall_s"])
        bare.append(plain.seconds(plan, file, folder))
    ours, theirs, bare = map(statistics.median, (ours, theirs, bare))
    quality = {}
    if scores:
        reference = plain.tone_mapped(plan, file, folder / "reference.mp4")
        peers.run("peertube", reference, folder / "peer", ladder.HEIGHTS)
        quality = ladder.quality(video, reference, folder)
    speed = {"ours": ours, "peer": theirs, "ratio": theirs / ours}
    common.say(name, **speed, bare=bare, of_bare=bare / ours, **quality)


def until_playable(service, file):
    began, video_id = time.monotonic(), common.upload(service, file, profile="on_demand")
    common.wait_until_playable(service.redis, video_id)
    seconds = time.monotonic() - began
    service.call("DELETE", f"/api/videos/{video_id}")
    service.until(lambda: not service.processes("horse"))
    return seconds


if __name__ == "__main__":
    parser = common.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--quality", action="store_true", help="for landscape clips at 30 fps")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the sources")
    args = parser.parse_args()
    with common.workspace() as folder, Service(folder) as service:
        for name in args.only:
            if name in ON_DEMAND:
                clip = CLIPS[ON_DEMAND[name]]
                piece = source(args.footage, args.keep or folder, clip)
                file = common.repeated(piece, 60 // clip.seconds, folder / "minute.mp4")
                waits = [until_playable(service, file) for _ in range(RUNS)]
                common.say(name, until_playable=statistics.median(waits))
            elif clip := CLIPS.get(name):
                file = source(args.footage, args.keep or folder, clip)
                scores = args.quality and not clip.is_turned and "fps=30" in clip.filters
                to_finished(service, name, file, folder, scores)
            else:
                file = common.source(args.footage, folder / "h264.mp4", H264[name])
                to_finished(service, name, file, folder, args.quality)
