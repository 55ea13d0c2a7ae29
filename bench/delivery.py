"""Deliver 20 minutes of HLS to a server that takes 50 ms a request, against one by one."""

import time

import requests

from bench import common
from tests.harness import media
from tests.harness.servers import http_server
from tests.harness.service import Service

REQUEST_SECONDS = 0.05


def store(exchange):
    exchange.began = time.monotonic()
    time.sleep(REQUEST_SECONDS)
    # That is all that S3's client needs of an answer, even for a file in several parts.
    exchange.reply(
        200, b"<R><UploadId>1</UploadId></R>" * (exchange.command == "POST"), {"ETag": '"1"'}
    )


def files_per_second(seen):
    return len(seen) / (seen[-1].began + REQUEST_SECONDS - seen[0].began)


if __name__ == "__main__":
    common.parser(__doc__, footage=False).parse_args()
    with common.workspace() as folder, http_server(store) as server:
        media.ffmpeg(
            f"{media.pattern(rate=5, seconds=4)} {media.X264} -crf 45", folder / "clip.mp4"
        )
        source = common.repeated(folder / "clip.mp4", 300, folder / "long.mp4")
        for _ in range(100):
            requests.put(server.url, bytes(20_000))
        one_by_one = files_per_second(server.seen)
        for name, settings in {
            "by HTTP PUT": {"destination": server.url},
            "to S3": {"destination": "s3://site/a"},
        }.items():
            server.seen.clear()
            access = {"allow_hosts": "127.0.0.1", "allow_buckets": "site"}
            with Service(folder / name, AWS_ENDPOINT_URL=server.url, **access) as service:
                common.timed_conversion(service, source, **settings)
            rate = files_per_second(server.seen)
            common.say(name, files=len(server.seen), per_second=rate, ratio=rate / one_by_one)
