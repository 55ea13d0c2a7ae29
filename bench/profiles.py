"""Each profile, HDR and 4K, beside one plain ffmpeg command with the same encoder settings."""

import itertools
import re
import shlex
import subprocess
from functools import cache, partial

from bench import common
from tests.harness import media
from tests.harness.service import Service

HDR = (
    "zscale=tin=bt709:pin=bt709:min=bt709:t=arib-std-b67:p=bt2020:m=bt2020nc,format=yuv420p10le "
    "-c:v libx265 -preset ultrafast -b:v 10M -x265-params log-level=error:keyint=25 "
    "-color_trc arib-std-b67 -color_primaries bt2020 -colorspace bt2020nc"
)
ENCODER_OPTIONS = (
    r"-(?:c:v|preset|crf|maxrate|bufsize|b:v|deadline|cpu-used|row-mt|g|\w+-params) \S+"
)
USUAL_TONE_MAP = (
    ",zscale=t=linear:npl=203:p=bt709:m=gbr:r=pc,format=gbrpf32le"
    ",tonemap=mobius:param=0.4:peak=4.93:desat=0,zscale=t=bt709:m=bt709:r=tv:d=ordered"
)


def plain_command(service, video, source, folder):
    """The first chunk's encoders and the usual tone mapping, over the whole file, on every core."""
    [ours] = [
        event["command"]
        for event in service.events(video["id"])
        if "chunk" in (event["step"] or "")
    ]
    # Each rung's options stand between its `-map` and its file.
    of_rungs = re.findall(r"-map \S+ ((?:(?!-map ).)*?-c:v lib.*?) \S+\.raw", ours)
    encoders = [" ".join(re.findall(ENCODER_OPTIONS, each)) for each in of_rungs]
    encoders = [re.sub(r"(?<=lp=)\d", "0", each) for each in encoders]
    colours = USUAL_TONE_MAP if "lut3d" in ours else ""
    kernels = re.findall(r"flags=bic\w+", ours)
    graph, outputs = "[0:v]null", []
    for n, (rung, encoder) in enumerate(zip(video["renditions"], encoders, strict=True)):
        tail = f":{kernels[0]}:param1=1" if n else colours
        graph += f",scale={rung['width']}:{rung['height']}{tail}"
        graph += f",format=yuv420p,split[r{n}][s{n}];[s{n}]null"
        outputs += [
            "-map",
            f"[r{n}]",
            *shlex.split(encoder),
            "-force_key_frames",
            "expr:gte(t,n_forced*4)",
            folder / f"{n}.mkv",
        ]
    sound = [
        "-map",
        "0:a",
        "-c:a",
        "libopus" if "vpx" in encoders[0] else "copy",
        folder / "sound.mka",
    ]
    return ["ffmpeg", "-y", "-i", source, "-filter_complex", f"{graph},nullsink", *outputs, *sound]


def hdr(footage, folder, seconds):
    media.ffmpeg(
        f"-i {common.source(footage, folder / 'sdr.mp4', 2)} -vf {HDR}", folder / "hlg.mp4"
    )
    return common.repeated(folder / "hlg.mp4", seconds // 2, folder / "hdr.mp4")


def ultra(footage, folder, seconds):
    piece = common.source(footage, folder / "uhd.mp4", 2, f"{common.CAMERA} -b:v 45M", "3840:2160")
    return common.repeated(piece, seconds // 2, folder / "4k.mp4")


@cache
def camera(footage, folder, seconds):
    if seconds > 30:
        return common.repeated(camera(footage, folder, 30), seconds // 30, folder / "long.mp4")
    return common.source(footage, folder / f"camera-{seconds}.mp4", seconds)


CASES = {
    **{name: (name, camera) for name in ("web", "quality", "mp4", "flv", "webm", "av1")},
    "hdr": ("web", hdr),
    "4k": ("web", ultra),
    **{name: (name, camera) for name in ("gif", "audio")},
}

if __name__ == "__main__":
    parser = common.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seconds", type=int, nargs="+", default=[30])
    args = parser.parse_args()
    with common.workspace() as folder, Service(folder) as service:
        for seconds, name in itertools.product(args.seconds, args.only):
            profile, make = CASES[name]
            source = make(args.footage, folder, seconds)
            ours, video = common.timed_conversion(service, source, profile=profile)
            if profile in ("gif", "audio"):
                common.say(f"{name}, {seconds} s", ours=ours)
                continue
            command = plain_command(service, video, source, folder)
            plain = common.timed(partial(subprocess.run, command, check=True, capture_output=True))
            common.say(f"{name}, {seconds} s", ours=ours, plain=plain, ratio=plain / ours)
