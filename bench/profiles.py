"""Each profile, and 4K, beside one plain ffmpeg command with the same settings."""

import itertools
from functools import cache

from bench import common, plain
from tests.harness.service import Service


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
            bare = plain.seconds(plain.plan_of(service, video), source, folder)
            common.say(f"{name}, {seconds} s", ours=ours, plain=bare, ratio=bare / ours)
