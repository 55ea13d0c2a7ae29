"""Playlists and segments a second beside nginx, and the service behind a crowd of slow clients.

It needs nginx, wrk and two cores: each server gets the first, and wrk the second.
"""

import os
import re
import resource
import secrets
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import requests

from bench import common
from bench.common import say, timed
from reelq.state.records import fields, hashes, videos
from reelq.state.records.lineage import FIRST_SNAPSHOT
from reelq.storage import layout, storage
from reelq.workflow.task import Kind, Span
from tests.harness import media, plans
from tests.harness.service import AUTH, TOKEN, Service, free_port, paused, until

SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
GZIP = {"Accept-Encoding": "gzip"}
NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; sendfile on; keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:%d; root .; }
}
"""


@contextmanager
def nginx(folder):
    folder.mkdir()
    (folder / "nginx.conf").write_text(NGINX % (port := free_port()))
    command = ["taskset", "-c", SERVER_CORE, "nginx", "-p", folder, "-c", "nginx.conf"]
    with subprocess.Popen([*map(str, command), "-e", "stderr"]) as server:
        try:
            until(lambda: requests.get(f"http://127.0.0.1:{port}/nginx.conf").ok)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def per_second(url, headers, connections):
    options = [f"-H{name}: {value}" for name, value in headers.items()]
    wrk = ["taskset", "-c", str(CLIENT_CORE), "wrk", "-t1", f"-c{connections}", "-d2s"]
    report = subprocess.check_output([*wrk, *options, url], text=True)
    assert "Non-2xx" not in report, report
    return round(float(re.search(r"Requests/sec:\s*(\S+)", report)[1]))


def made_up_segment(service, video, size):
    service.wait_until_saved()  # Saving a video removes the files that it does not know.
    path = f"{service.output_id(video['id'])}-chunk-0-{secrets.token_hex(4)}/480p-0.m4s"
    storage().write(layout.media(videos.load(video["id"])) + path, os.urandom(size))
    return video["hls_url"].replace("master.m3u8", path)


def made_up_playlist(service, video, seconds):
    """A copy of the video's hash, with the plan and the segments of one of this length."""
    content = videos.whole_hash(video["id"])
    other = fields.video_in(content).but(id=f"{seconds:020x}", play_key=f"{seconds:032x}")
    key, plan = other.main_output.id, plans.plan(plans.profile(), seconds)
    presentation = plans.presentation(plan)
    content |= fields.of_video(other) | fields.of_plan(key, plan)
    steps = {Kind.CHUNK: presentation.chunks, Kind.SOUND: presentation.sound_parts}
    for kind, made in steps.items():
        for n, each in made:
            folder = f"{key}-{kind}-{n}-{secrets.token_hex(6)}"
            content[fields.made(key, Span(kind, n))] = each.but(folder=folder).model_dump_json()
    hashes.put(content, copies=FIRST_SNAPSHOT, replacing=None)
    return f"{service.url}/play/{other.play_key}/480p.m3u8"


def rates(service, video, clip):
    """nginx sends the bytes that reelq sent, from a file. Redis shares the web process's core."""
    short, long = (made_up_playlist(service, video, seconds) for seconds in (10, 36_000))
    segment = made_up_segment(service, video, 140_000)
    signed = made_up_segment(service, service.convert(clip, private="true"), 140_000)
    for process in service.processes("web", "redis"):
        process.cpu_affinity([SERVER_CORE])
    say("10 h playlist, first", seconds=timed(lambda: media.fetch(long)))
    with nginx(service.folder / "nginx") as peer:
        for name, url, headers, connections in [
            ("10 s playlist", short, GZIP, 64),
            ("10 h playlist", long, GZIP, 64),
            ("10 h playlist, 1 client", long, GZIP, 1),
            ("10 h playlist, no gzip", long, {"Accept-Encoding": "identity"}, 64),
            ("segment", segment, {}, 64),
            ("segment, signed", signed, {}, 64),
            ("segment, as a range", segment, {"Range": "bytes=0-"}, 64),
        ]:
            with requests.get(url, headers=headers, stream=True) as reply:
                size = (service.folder / "nginx/file").write_bytes(reply.raw.read())
            ours, theirs = (per_second(u, headers, connections) for u in (url, f"{peer}/file"))
            say(name, bytes=size, reelq=ours, nginx=theirs, share=f"1/{theirs / max(ours, 1):.1f}")
    for process in service.processes("web", "redis"):
        process.cpu_affinity(os.sched_getaffinity(0))


def get(url):
    return f"GET {urlsplit(url).path} HTTP/1.1\r\nHost: x\r\n\r\n".encode()


def slow_upload():
    head = (
        f"POST /api/videos HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n"
        "Content-Type: multipart/form-data; boundary=cut\r\nContent-Length: 1000000\r\n\r\n"
        '--cut\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    )
    return head.encode() + bytes(70_000)


def unencoded_segment(service):
    media.ffmpeg(f"{media.pattern(seconds=30)} -c:v mpeg4", long := service.folder / "long.mp4")
    [rung] = media.listed(service.convert(long, profile="on_demand")["hls_url"])
    return media.listed(rung)[-1]


# Each gives the bytes that every client of one crowd sends before it neither sends nor reads.
CROWDS = {
    "paused downloads": lambda service, video: get(made_up_segment(service, video, 20 * 2**20)),
    "slow uploads": lambda service, video: slow_upload(),
    "stalled headers": lambda service, video: b"GET /healthz HTTP/1.1\r\nHo",
    "idle connections": lambda service, video: get(video["hls_url"]),
    "waiting viewers": lambda service, video: get(unencoded_segment(service)),
}


@contextmanager
def crowd(service, request, size):
    with ExitStack() as stack:
        for _ in range(size):
            client = stack.enter_context(socket.socket())
            client.settimeout(10)
            # On loopback, what the clients have not read would fill this machine's TCP memory.
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect(("127.0.0.1", service.port))
            client.sendall(request)
        _wait_until_quiet(service)
        yield
    _wait_until_quiet(service)


def _wait_until_quiet(service):
    def is_quiet():
        return all(process.cpu_percent(0.2) < 10 for process in service.processes("web"))

    until(is_quiet, 30)


def _milliseconds(service, upload):
    def healthz():
        requests.get(f"{service.url}/healthz", timeout=10).raise_for_status()

    def post():
        url, files = f"{service.url}/api/videos", {"file": upload}
        requests.post(url, headers=AUTH, files=files, timeout=10).raise_for_status()

    return {"healthz": 1000 * timed(healthz, 101), "upload": 1000 * timed(post, 9)}


def crowds(service, video, _clip, size=2000):
    """Workers are paused, so that they do not start on the 10 MB uploads that are timed."""
    upload, workers = os.urandom(10**7), service.processes("worker")
    requests_of = {name: first_bytes(service, video) for name, first_bytes in CROWDS.items()}
    with paused(workers):
        for name, request in requests_of.items():
            idle = _milliseconds(service, upload)
            with crowd(service, request, size):
                behind = _milliseconds(service, upload)
                web = max(service.processes("web"), key=lambda process: process.num_fds())
                held = {"files": web.num_fds(), "threads": web.num_threads()}
                held["web_mb"] = web.memory_info().rss // 10**6
            ratios = {f"{what}_ratio": behind[what] / idle[what] for what in idle}
            say(name, **{f"idle_{what}_ms": ms for what, ms in idle.items()}, **ratios, **held)


if __name__ == "__main__":
    measures = {"rates": rates, "crowds": crowds}
    parser = common.parser(__doc__, footage=False)
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with common.workspace() as folder, Service(folder, 1, rate_limit="1000000/minute") as service:
        os.environ.update(service.env)
        media.ffmpeg(f"{media.pattern()} {media.tone()} {media.X264}", clip := folder / "clip.mp4")
        video = service.convert(clip)
        for name in args.only:
            measures[name](service, video, clip)
