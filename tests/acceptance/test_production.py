"""Probes, metrics, deploys and a failover, with real processes."""

import json
import re
import signal
import socket
import socketserver
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families
from tusclient.client import TusClient

from reelq.cli import supervisor
from tests.harness import marked, media
from tests.harness.failover import failed_over
from tests.harness.hosts import nginx
from tests.harness.release import unpack_release
from tests.harness.servers import http_server, redis_server, running
from tests.harness.service import AUTH, TOKEN, Client, Deployment, Service, free_port, paused, until

COMMANDS = {
    "web": supervisor.WEB,
    "worker": supervisor.WORKER,
    "scheduler": [*supervisor.PYTHON, "scheduler"],
}


@pytest.fixture(scope="module")
def site():
    with http_server(lambda exchange: exchange.reply(204)) as server:
        yield server


@pytest.fixture(scope="module")
def service(tmp_path_factory, site):
    settings = {"web_processes": 2, "access_log": "true", "webhook_url": f"{site.url}/all"}
    with Service(tmp_path_factory.mktemp("service"), 1, **settings) as running:
        yield running


def metric(service, name, **labels):
    families = text_string_to_metric_families(service.call("GET", "/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def test_requests_are_counted_over_all_web_processes_and_logged_without_secrets(service, clip):
    video = service.convert(clip, private="true")
    segment = media.listed(media.listed(video["hls_url"])[0])[-1]
    ticket = service.json("POST", "/api/tickets", json={})["url"]
    upload = requests.post(
        ticket, headers={"Tus-Resumable": "1.0.0", "Upload-Length": "9"}
    ).headers["Location"]
    played = {"route": "/play/<access>/<path:name>", "status": "206"}
    with ThreadPoolExecutor(8) as threads:
        list(
            threads.map(lambda _: requests.get(segment, headers={"Range": "bytes=0-9"}), range(40))
        )
    for url in (
        video["embed_url"],
        upload,
        f"{video['embed_url']}/x/y",
        f"{service.url}/?token={TOKEN}",
        f"{service.url}/api/v2/jobs?api_key={TOKEN}",
    ):
        requests.get(url)
    until(lambda: metric(service, "reelq_http_requests_total", **played) == 40)
    assert metric(service, "reelq_http_request_duration_seconds_bucket", le="+Inf", **played) == 40
    until(lambda: metric(service, "reelq_http_requests_total", route="unknown", status="401") == 2)
    logged = [line for line in service.log.read_text().splitlines() if "event=request" in line]
    assert (
        sum(f"path=/play/-/{segment.split('/', 5)[5]} status=206" in line for line in logged) == 40
    )
    secrets = [
        TOKEN,
        ticket[-32:],
        upload[-32:],
        video["embed_url"][-32:],
        service.record(video["id"])["play_key"],
    ]
    assert not [line for line in logged if any(secret in line for secret in secrets)]


def test_metrics_count_what_happened(service, clip):
    service.convert(clip)
    assert metric(service, "reelq_videos", state="finished") >= 1
    assert metric(service, "reelq_encoded_seconds_total") >= 1
    until(lambda: metric(service, "reelq_scheduler_up") == 1)
    until(lambda: "\nreelq_webhook_backlog 0.0\n" in service.call("GET", "/metrics").text)


def test_clients_that_linger_hold_nobody_up(service):
    """Waited for one by one, they would outlast the timeout."""
    with ExitStack() as lingering:
        for _ in range(40):
            client = socket.create_connection(("127.0.0.1", service.port))
            lingering.enter_context(client).sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert client.recv(100)
        assert requests.get(f"{service.url}/healthz", timeout=20).ok


def test_the_log_names_the_video_at_each_state(service, clip):
    video = service.convert(clip)
    until(lambda: re.search(f"event=finished .*video={video['id']}", service.log.read_text()))


def test_the_waiting_work_grows_with_the_queue_and_ends_at_zero(service, marked_clip):
    with paused(service.processes("worker")):
        first = service.upload(marked_clip(seconds=2))
        one = metric(service, "reelq_work_waiting_seconds")
        others = [service.upload(marked_clip(seconds=2)) for _ in range(19)]
        assert 1 <= one < metric(service, "reelq_work_waiting_seconds") / 5
        for video_id in others:
            service.call("POST", f"/api/videos/{video_id}/cancel")
    service.finished(first)
    assert metric(service, "reelq_work_waiting_seconds") == 0


def test_the_default_webhook_gets_the_events_of_videos_that_name_none(service, site, clip):
    """Only the operator's own URL may be at a private address."""
    plain, own = service.convert(clip), service.convert(clip, webhook_url=f"{site.url}/own")
    service.call("DELETE", f"/api/videos/{plain['id']}")

    def told(video):
        events = ((each.path, json.loads(each.body)) for each in site.seen)
        return {
            (path, event["type"]) for path, event in events if event["data"]["id"] == video["id"]
        }

    until(
        lambda: (
            told(plain)
            == {("/all", f"video.{each}") for each in ("playable", "finished", "deleted")}
        )
    )
    until(
        lambda: service.json("GET", f"/api/videos/{own['id']}/webhooks")["deliveries"][0]["tries"]
    )
    assert told(own) == set()


@pytest.mark.long
def test_nothing_is_lost_in_a_failover_that_leaves_the_old_primary_up(service, clip, marked_clip):
    under_way = service.upload(marked_clip())
    service.when(under_way, lambda video: video["playable"])
    processes = service.processes("web", "worker", "scheduler")
    with failed_over(service):
        service.wait_until_healthy()
        during = service.finished(until(lambda: service.post_file(clip).json().get("id")))
    service.wait_until_healthy()
    assert marked.check(marked_clip(), service.finished(under_way)["hls_url"]) == []
    assert service.finished(during["id"])["mp4_url"] == during["mp4_url"]
    assert service.processes("web", "worker", "scheduler") == processes


@contextmanager
def process_of(kind, deployment, log, **settings):
    env = deployment.env | {name: str(value) for name, value in settings.items()}
    with (
        log.open("ab") as file,
        running(COMMANDS[kind], env=env, stderr=file, cwd=deployment.folder) as process,
    ):
        yield process


@pytest.mark.long
def test_without_redis_every_process_is_alive_and_a_stuck_one_is_not(tmp_path):
    away = Deployment(tmp_path, REDIS_URL=f"redis://127.0.0.1:{free_port()}")
    heartbeat = away.data / f"locks/alive-{socket.gethostname()}"
    for kind in ("worker", "scheduler"):
        assert away.cli("alive").returncode == 1
        with process_of(kind, away, away.log) as process:
            for _ in ("as it starts", "while it waits"):
                heartbeat.unlink(missing_ok=True)
                until(heartbeat.exists)
            assert away.cli("alive").returncode == 0
            process.kill()
        subprocess.run(["touch", "-t", "202001010000", heartbeat], check=True)
    with process_of("web", away, away.log):
        until(lambda: requests.get(f"{away.url}/livez").ok)
        assert [
            requests.get(f"{away.url}/{path}").status_code for path in ("readyz", "healthz")
        ] == [200, 503]


class WithoutRunId(socketserver.BaseRequestHandler):
    def handle(self):
        def copy(source, target):
            with suppress(OSError):
                while data := source.recv(2**16):
                    target.sendall(
                        data.replace(b"run_id:", b"hidden:").replace(
                            b"master_replid:", b"hidden_as_too:"
                        )
                    )
                target.shutdown(socket.SHUT_WR)

        with socket.create_connection(("127.0.0.1", self.server.redis_port)) as redis:
            threading.Thread(target=copy, args=(self.request, redis), daemon=True).start()
            copy(redis, self.request)


@pytest.mark.long
def test_a_redis_that_tells_no_run_id_works(tmp_path, clip):
    with (
        redis_server(tmp_path) as url,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), WithoutRunId) as proxy,
    ):
        proxy.redis_port, proxy.daemon_threads = int(url.rpartition(":")[2]), True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        with Service(
            tmp_path, 1, REDIS_URL=f"redis://127.0.0.1:{proxy.server_address[1]}"
        ) as service:
            assert service.convert(clip)["mp4_url"]
        proxy.shutdown()


@pytest.mark.long
@pytest.mark.parametrize("kind", ["web", "scheduler"])
def test_a_release_with_a_new_format_waits_for_the_old_one_to_stop(tmp_path, kind):
    (code := tmp_path / "old").mkdir()
    unpack_release(2, code)
    with redis_server(tmp_path) as url, ExitStack() as stack:
        old, new = (Deployment(tmp_path, REDIS_URL=url) for _ in range(2))
        stamp = new.data / "storage/format"
        with process_of(kind, old, tmp_path / "old.log", PYTHONPATH=code):
            until(stamp.exists)
            stack.enter_context(process_of("web", new, new.log))

            def has_waited_twice():
                with suppress(requests.ConnectionError):  # As a load balancer would.
                    requests.get(f"{old.url}/healthz")
                said = new.log.read_text()
                return (
                    said.count("stop every process of the earlier release") > 2
                    and f"its {kind}" in said
                )

            until(has_waited_twice)
            assert stamp.read_text() == "2\n"
        new.wait_until_healthy()
        assert stamp.read_text() == "3\n"
        stamp.write_text("4\n")
        assert "from a later reelq" in requests.get(f"{new.url}/healthz").json()["storage"]


def slow_form(file, seconds):
    yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    data = file.read_bytes()
    for at in range(0, len(data), step := len(data) // 20 + 1):
        time.sleep(seconds / 20)
        yield data[at : at + step]
    yield b"\r\n--b--\r\n"


@pytest.mark.long
def test_each_process_is_replaced_under_uploads_and_viewers_with_no_failed_request(
    tmp_path, clip, marked_clip
):
    front, ports = Client(free_port()), [free_port() for _ in range(4)]
    balancer = f"""
        upstream reelq {{ {"".join(f"server 127.0.0.1:{port} max_fails=0;" for port in ports)} }}
        server {{ listen 127.0.0.1:{front.port};
            location / {{ proxy_pass http://reelq; proxy_http_version 1.1; proxy_request_buffering off; client_max_body_size 0; }} }}"""
    answers, uploaded, is_over = Counter(), [], threading.Event()
    with redis_server(tmp_path) as url, nginx(tmp_path, balancer), ExitStack() as stack:
        deployment = Deployment(
            tmp_path,
            REDIS_URL=url,
            public_url=front.url,
            drain_seconds=120,
            rate_limit="1000/second",
        )

        def start(kind):
            port = ports.pop() if kind == "web" else 1
            process = stack.enter_context(process_of(kind, deployment, deployment.log, PORT=port))
            until(lambda: kind != "web" or requests.get(f"http://127.0.0.1:{port}/readyz").ok)
            return process

        old = [(kind, start(kind)) for kind in ("web", "web", "worker", "worker", "scheduler")]
        long_video = front.convert(marked_clip(seconds=60), profile="on_demand")
        segments = [
            url for track in media.playlists(long_video["hls_url"]) for url in media.listed(track)
        ]

        def by_form():
            headers = {"Content-Type": "multipart/form-data; boundary=b"}
            reply = front.call("POST", "/api/videos", data=slow_form(clip, 12), headers=headers)
            uploaded.append(reply.json()["id"])
            return reply.status_code

        def by_tus():
            with clip.open("rb") as file:
                TusClient(f"{front.url}/api/uploads", AUTH).uploader(
                    file_stream=file, chunk_size=4000
                ).upload()
            time.sleep(3)
            return 204

        def watch():
            segments.append(segments.pop(0))
            time.sleep(0.3)
            return requests.get(segments[0]).status_code

        def repeat(action):
            while not is_over.is_set():
                answers[action()] += 1

        with ThreadPoolExecutor(5) as threads:
            load = [
                threads.submit(repeat, each)
                for each in (
                    by_form,
                    by_form,
                    by_tus,
                    watch,
                    lambda: front.call("GET", "/api/videos").status_code,
                )
            ]
            try:
                for kind, process in old:
                    start(kind)
                    time.sleep(2)
                    process.send_signal(signal.SIGTERM)
                    assert process.wait(150) == 0
            finally:
                is_over.set()
        for each in load:
            each.result()
        assert answers.keys() == {200, 201, 204}
        assert {front.finished(video_id)["attempts"] for video_id in uploaded} == {1}
