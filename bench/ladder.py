"""Upload to finished, beside a peer's bare ffmpeg work, with the quality of both ladders.

Equal quality: on every rung VMAF at most 0.5 and SSIM at most 0.5 dB below the peer's, and no
more bytes over the whole ladder. Like quality, for AV1, allows 1.5 dB, since AV1 drops noise that
SSIM counts. Both sides use the first ffmpeg in PATH.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import common, peers
from tests.harness import media
from tests.harness.service import Service

HEIGHTS = [1080, 720, 480, 360]
CASES = {
    "camera": (common.CAMERA, "web", "peertube"),
    "web-ready": (common.WEB_READY, "web", "peertube"),
    "quality": (common.CAMERA, "quality", "mediacms"),
    "av1": (common.CAMERA, "efficient", "peertube"),
    "as-is": (None, "web", "peertube"),  # for footage that is 1080p
}
LOOKS = {
    "plain": "null",
    "dark": "lutyuv=y=16+(val-16)/4:u=128+(val-128)/4:v=128+(val-128)/4",
    "grain": "noise=alls=9:allf=t",
    "slides": "fps=1/3,fps=30",
}


def side_by_side(files, target):
    """The middle of one frame from each file."""
    inputs = " ".join(f"-ss 5.5 -i '{file}'" for file in files)
    crops = "".join(f"[{n}:v]scale=1920:1080,crop=640:720[{n}c];" for n in range(len(files)))
    stack = "".join(f"[{n}c]" for n in range(len(files))) + f"hstack={len(files)}"
    media.ffmpeg(f"{inputs} -filter_complex {crops}{stack} -frames:v 1", target)


def av1_conversion(service, source):
    """The CPU seconds that the second ladder takes, and the video."""
    redis, video_id = service.redis, common.upload(service, source, profile="efficient")
    common.wait_until(redis, video_id, lambda video: video.main_output.checked, pause=0.1)
    before = common.cpu_seconds(service)
    common.wait(redis, video_id)
    return common.cpu_seconds(service) - before, service.get(video_id)


def quality(video, source, folder, every=12, frames=None, *, is_av1=False):
    """Our ladder against the peer's in `folder`. The names of saved frames start with `frames`."""
    judge, pairs = peers.Judge(source, folder, every), []
    playlists = media.listed(video["hls_url"])[-len(HEIGHTS) :]
    for height, playlist in zip(HEIGHTS, playlists, strict=True):
        media.ffmpeg(f"-i {playlist} -c copy", folder / "rung.mp4")
        with ThreadPoolExecutor(2) as pool:
            files = folder / "rung.mp4", folder / f"peer/{height}.mp4"
            pairs.append(list(pool.map(judge.score, files)))
        if frames:
            side_by_side([source, *reversed(files)], f"{frames} {height}.png")
    vmaf, ssim = (  # two copies of the source both have an infinite SSIM
        [round(a[metric] - b[metric], 2) if a[metric] != b[metric] else 0 for a, b in pairs]
        for metric in ("vmaf", "ssim_db")
    )
    size = sum(a["kbps"] for a, _ in pairs) / sum(b["kbps"] for _, b in pairs)
    is_good = min(vmaf) >= -0.5 and min(ssim) >= (-1.5 if is_av1 else -0.5) and size <= 1
    verdict = {"like_quality" if is_av1 else "equal_quality": is_good}
    return verdict | {"bytes": size, "vmaf": vmaf, "ssim": ssim}


def compare(service, folder, case, args):
    coding, profile, peer = CASES[case]
    name, source = f"{args.footage.stem[:14]} {args.look} {case}", args.footage
    if coding:
        coding = f"{LOOKS[args.look]},{coding}"
        source = common.source(args.footage, folder / "source.mp4", args.seconds, coding)
    theirs, is_av1 = peers.run(peer, source, folder / "peer", HEIGHTS), case == "av1"
    if is_av1:
        ours, video = av1_conversion(service, source)
        speed = {"cpu": ours, "peer": theirs["cpu_s"], "share": ours / theirs["cpu_s"]}
    else:
        ours, video = common.timed_conversion(service, source, profile=profile)
        speed = {"ours": ours, "peer": theirs["wall_s"], "ratio": theirs["wall_s"] / ours}
    frames = args.frames and args.frames / name
    common.say(name, **speed, **quality(video, source, folder, args.every, frames, is_av1=is_av1))


if __name__ == "__main__":
    parser = common.parser(__doc__)
    parser.add_argument(
        "--case", nargs="+", choices=CASES, default=["camera", "web-ready", "quality"]
    )
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--every", type=int, default=12, help="score every so many frames")
    parser.add_argument("--look", choices=LOOKS, default="plain")
    parser.add_argument("--frames", type=Path, help="a folder for the source, the peer's and ours")
    args = parser.parse_args()
    with common.workspace() as folder, Service(folder) as service:
        for case in args.case:
            compare(service, folder, case, args)
