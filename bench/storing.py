"""What a video takes in storage, and its download beside one that is stored whole."""

import json
import statistics
import subprocess
import time

import requests

from bench import common
from bench.ceph import ceph
from tests.harness.service import Service


def sizes(service, folder, footage):
    """Megabytes a minute. The ladder is its segments, and pictures are left out."""
    kinds = {
        "camera 1080p": (common.CAMERA, "1920:1080"),
        "web-ready 1080p": (common.WEB_READY, "1920:1080"),
        "web-ready 360p": (f"{common.WEB_READY} -b:v 700k", "640:360"),
    }
    for name, (coding, size) in kinds.items():
        source = common.source(footage, folder / "source.mp4", 15, coding, size)
        _, video = common.timed_conversion(service, source)
        time.sleep(1)
        service.wait_until_saved()
        home = service.data / "storage/media" / video["hls_url"].split("/")[-2]
        files = [file for file in home.glob("*/*") if "-pictures-" not in file.parent.name]
        ladder = sum(file.stat().st_size for file in files if file.suffix == ".m4s")
        common.say(
            name,
            for_each_byte=f"{sum(file.stat().st_size for file in files) / ladder:.4f}",
            source_mb=4 * video["source_bytes"] / 1e6,
            outputs_mb=4 * video["profile_states"]["web"]["stored_bytes"] / 1e6,
        )


def first_byte(session, url, start):
    began = time.perf_counter()
    with session.get(url, headers={"Range": f"bytes={start}-"}, stream=True) as reply:
        assert next(reply.iter_content(1))
        return 1000 * (time.perf_counter() - began)


def downloads(service, folder, footage):
    """Two hours at 90p, which has as many pieces as any size. The first seek finds no cache."""
    piece = common.source(
        footage, folder / "piece.mp4", 30, f"{common.WEB_READY} -b:v 50k", "160:90"
    )
    long = common.repeated(piece, 240, folder / "long.mp4", "-ac 1")
    compare_downloads(service, "2 hours of 90p", long)


def large_downloads(service, folder, footage):
    """Two minutes of 1080p, from a folder and from Ceph's S3 gateway."""
    piece = common.source(footage, folder / "piece.mp4", 30, common.WEB_READY)
    long = common.repeated(piece, 4, folder / "long.mp4")
    compare_downloads(service, "1080p", long)
    with ceph(folder) as s3:
        s3.create_bucket(Bucket="videos")
        bucket = {"storage": "s3://videos", "AWS_ENDPOINT_URL": s3.meta.endpoint_url}
        with Service(folder / "s3", **bucket) as on_s3:
            compare_downloads(on_s3, "1080p, S3", long)


def compare_downloads(service, title, source):
    for name, is_stored in {"stored": True, "stitched": False}.items():
        profile = json.dumps({"rungs": [1080], "store_download": is_stored})
        seconds, video = common.timed_conversion(service, source, profile=profile)
        time.sleep(3)
        url, size = video["mp4_url"], video["outputs"][0]["bytes"]
        with requests.Session() as session:
            session.get(video["poster_url"])
            starts = [first_byte(session, url, 0) for _ in range(51)]
            seeks = [first_byte(session, url, size * n // 52) for n in range(1, 52)]
        curl = ["curl", "-sSLo", "/dev/null", "-w", "%{speed_download}", url]
        common.say(
            f"{title}, {name}",
            encode_s=seconds,
            first_ms=starts[0],
            start_ms=statistics.median(starts),
            first_seek_ms=seeks[0],
            seek_ms=statistics.median(seeks),
            mb_per_s=round(float(subprocess.check_output(curl)) / 1e6),
        )


if __name__ == "__main__":
    measures = {each.__name__: each for each in (sizes, downloads, large_downloads)}
    parser = common.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    with common.workspace() as folder, Service(folder) as service:
        for name in args.only:
            measures[name](service, folder, args.footage)
