"""Hosts that share only Redis and a bucket, as on Heroku."""

import json
import re
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests

from reelq.cli.supervisor import WEB
from reelq.storage import s3_client
from tests.harness import marked, media
from tests.harness.hosts import Host, heroku_redis, redis_info
from tests.harness.inline import Inline
from tests.harness.rigged import RiggedFfmpeg
from tests.harness.servers import http_server, redis_server, s3_server
from tests.harness.service import REELQ, ROOT, Client, environment, free_port, until


@pytest.fixture(scope="module")
def s3():
    with s3_server("videos", "site") as client:
        yield client


@pytest.mark.long
def test_a_video_outlives_the_host_that_took_it_and_a_deploy(s3, tmp_path, marked_clip):
    rigged, client, source = RiggedFfmpeg(tmp_path), Client(free_port()), marked_clip()
    rigged.hold_later_chunks()
    with heroku_redis(tmp_path) as redis_url, ExitStack() as hosts:
        env = environment(
            REDIS_URL=redis_url,
            PORT=client.port,
            AWS_ENDPOINT_URL=s3.meta.endpoint_url,
            storage="s3://videos/dynos",
            ffmpeg=rigged.path,
            redis_tls=json.loads((ROOT / "app.json").read_text())["env"]["REELQ_REDIS_TLS"][
                "value"
            ],
        )

        def boot(*kinds):
            return [hosts.enter_context(Host(kind, tmp_path, env)) for kind in kinds]

        [web] = boot("web")
        client.wait_until_healthy()
        video_id = client.upload(source)
        web.destroy(signal.SIGKILL)
        others = boot("worker", "worker", "scheduler")
        until(lambda: len(rigged.starts) == 3)
        for host in others:
            host.destroy(signal.SIGTERM)
        rigged.each_chunk("")
        workers = boot("worker", "worker", "scheduler", "web")[:2]
        video = client.finished(video_id)
        assert (video["attempts"], len(rigged.starts)) == (1, 5)
        assert marked.check(source, video["hls_url"]) == []
        with ThreadPoolExecutor(40) as viewers:
            list(viewers.map(media.fetch, [video["embed_url"], video["hls_url"]] * 40))
        assert redis_info(redis_url)["rejected_connections"] == 0
        got, head = (
            requests.request(m, video["poster_url"], allow_redirects=False) for m in ("GET", "HEAD")
        )
        assert "Signature=" in got.headers["Location"]
        assert (head.status_code, int(head.headers["Content-Length"])) == (
            200,
            video["outputs"][1]["bytes"],
        )
        until(lambda: not [path for host in workers for path in host.folder.glob("*/scratch/*")])

        on_demand = client.convert(source, profile="on_demand")
        assert marked.check(source, on_demand["hls_url"]) == []

        said = doctor(env | {"REELQ_WEB_PROCESSES": "2"}, tmp_path)
        assert "2 workers need up to 22, and Redis allows 20" in said["PROBLEM  connections"]
        assert "no CORS header" in said["PROBLEM  playback"]


def doctor(env, folder):
    done = subprocess.run([*REELQ, "doctor"], env=env, cwd=folder, capture_output=True, text=True)
    assert done.stderr == ""
    return dict(line.split(": ", 1) for line in done.stdout.splitlines())


def test_an_unknown_certificate_and_a_cluster_are_refused(tmp_path):
    with heroku_redis(tmp_path) as url:
        assert (
            "certificate verify failed"
            in doctor(environment(REDIS_URL=url), tmp_path)["PROBLEM  Redis"]
        )
    with redis_server(tmp_path, "--cluster-enabled", "yes", "--cluster-port", free_port()) as url:
        env = environment(REDIS_URL=url, PORT=free_port())
        started = subprocess.run(
            [*REELQ, "up"], env=env, cwd=tmp_path, capture_output=True, text=True, timeout=60
        )
    assert (started.returncode, "cluster mode" in started.stderr) == (1, True)


def test_the_procfile_runs_what_reelq_up_runs():
    lines = dict(line.split(": ", 1) for line in (ROOT / "Procfile").read_text().splitlines())
    assert shlex.split(lines.pop("web")) == WEB[3:]
    assert lines == {"worker": "python worker.py", "scheduler": "python scheduler.py"}


@pytest.fixture(scope="module")
def counted(s3):
    """A proxy that counts the bytes read from sources, and can break those reads."""

    def relay(exchange):
        is_source = exchange.command == "GET" and exchange.path.endswith("/source")
        if (
            is_source
            and exchange.server.breaking
            and "bytes=0-" not in exchange.headers.get("Range", "")
        ):
            exchange.server.breaking -= 1
            return exchange.reply(500)
        reply = exchange.forward(s3.meta.endpoint_url)
        exchange.server.source_bytes += len(reply.content) * is_source
        return exchange.reply(
            reply.status_code, reply.content, {k.title(): v for k, v in reply.headers.items()}
        )

    with http_server(relay) as proxy:
        proxy.source_bytes = proxy.breaking = 0
        yield proxy


@pytest.fixture(scope="module")
def service(tmp_path_factory, counted):
    settings = {
        "storage": "s3://videos/one",
        "allow_buckets": "site/in,site/out",
        "cdn_url": "https://cdn.example",
        "backoff_seconds": 0.2,
        "workers": 1,  # Only on one thread does x264 give the same bytes twice.
    }
    with Inline(
        tmp_path_factory.mktemp("service"), AWS_ENDPOINT_URL=counted.url, **settings
    ) as running:
        yield running


@pytest.fixture(scope="module")
def heavy(tmp_path_factory, marked_clip):
    path = tmp_path_factory.mktemp("heavy") / "heavy.mp4"
    media.ffmpeg(f"-i {marked_clip()} -vf noise=alls=20:allf=t {media.X264} -qp 8 -g 30", path)
    return path


@pytest.mark.long
def test_a_source_is_read_less_than_twice(service, counted, heavy):
    counted.source_bytes = 0
    video = service.convert(heavy, private="true")
    assert heavy.stat().st_size < counted.source_bytes < 2 * heavy.stat().st_size
    assert marked.check(heavy, video["mp4_url"]) == []


@pytest.mark.long
def test_on_demand_segments_come_from_the_bucket_and_once_whole_from_the_cdn(service, marked_clip):
    private = service.convert(marked_clip(seconds=7), profile="on_demand", private="true")
    assert marked.check(marked_clip(seconds=7), private["hls_url"]) == []

    video = service.convert(marked_clip(seconds=7), profile="on_demand")
    [rung] = media.listed(video["hls_url"])
    location = requests.get(media.listed(rung)[-1], allow_redirects=False).headers["Location"]
    assert location.startswith("https://cdn.example/media/")
    service.json("POST", f"/api/videos/{video['id']}/complete")
    service.when(video["id"], lambda video: video["mp4_url"])
    assert all(url.startswith("https://cdn.example/media/") for url in media.listed(rung))
    for each in (video, private):
        service.call("DELETE", f"/api/videos/{each['id']}")


@pytest.mark.long
def test_a_broken_read_is_retried_and_not_taken_for_the_end_of_the_file(service, counted, heavy):
    video_id = service.upload(heavy, private="true")
    service.when(video_id, lambda video: video["duration"])
    counted.breaking = 9
    video = service.finished(video_id)
    assert (video["attempts"] > 1, video["warnings"]) == (True, [])
    assert marked.check(heavy, video["mp4_url"]) == []


def test_sources_and_destinations_in_allowed_buckets(service, s3, marked_clip):
    s3.put_object(Bucket="site", Key="in/a b.ts", Body=marked_clip("broadcast", 5).read_bytes())
    order = {"url": "s3://site/in/a b.ts", "destination": "s3://site/out/7"}
    order["profile"] = [{"store_download": True}, {"name": "once"}]
    assert (
        service.call(
            "POST", "/api/videos", json=order | {"url": "s3://site/inner/a.mp4"}
        ).status_code
        == 400
    )
    video = service.finished(service.json("POST", "/api/videos", json=order)["id"])
    assert (
        s3.head_object(Bucket="site", Key="out/7/master.m3u8")["ContentType"]
        == "application/vnd.apple.mpegurl"
    )
    stored, stitched = (
        s3.get_object(Bucket="site", Key=f"out/7/{name}")["Body"].read()
        for name in ("video.mp4", "once.video.mp4")
    )
    assert stitched == media.fetch(media.output_url(video, "once.video.mp4")).content
    # ffmpeg's threads interleave the tracks differently in each run, so two files of the same
    # packets need not have the same bytes.
    assert media.packets(stored) == media.packets(stitched)
    location = requests.get(video["mp4_url"], allow_redirects=False).headers["Location"]
    assert re.fullmatch(r"https://cdn.example/media/\w+/\w+-assemble-0-\w+/video.mp4", location)
    service.call("DELETE", f"/api/videos/{video['id']}")

    def left():
        stored = [entry["Key"] for entry in s3.list_objects_v2(Bucket="videos")["Contents"]]
        return [key.split("/")[-1] for key in stored if video["id"] in key or "one/media/" in key]

    service.until(lambda: left() == ["deleted", "remains"], 10)


def test_a_zencoder_job_gives_a_url_that_plays_only_while_it_is_public(service, s3, clip):
    s3.put_object(Bucket="site", Key="in/clip.mp4", Body=clip.read_bytes())
    outputs = [
        {
            "url": "http://s3.amazonaws.com/site/out/a%20b.mp4",
            "public": 1,
            "headers": {"Cache-Control": "max-age=9"},
        },
        {"base_url": "s3+eu-west-1://site/out", "filename": "kept.m4a"},
    ]
    created = service.json(
        "POST", "/api/v2/jobs", json={"input": "s3://site/in/clip.mp4", "outputs": outputs}
    )
    service.until(
        lambda: service.json("GET", f"/api/v2/jobs/{created['id']}/progress")["state"] == "finished"
    )
    public, kept = (requests.get(output["url"]) for output in created["outputs"])
    assert (public.headers["Content-Type"], public.headers["Cache-Control"]) == (
        "video/mp4",
        "max-age=9",
    )
    assert (public.content[4:8], kept.status_code) == (b"ftyp", 403)

    path = f"/api/videos/{service.json('GET', '/api/videos')['videos'][0]['id']}"
    assert service.call("DELETE", f"{path}/profiles/output2").status_code == 409
    service.json("PATCH", path, json={"private": True})
    service.json("PUT", f"{path}/source", files={"file": clip.read_bytes()})
    service.until(lambda: requests.get(created["outputs"][0]["url"]).status_code == 403)


def test_with_a_roles_credentials_a_file_that_is_played_does_not_depend_on_them(
    service, clip, monkeypatch
):
    video = service.convert(clip, private="true", profile='{"store_download": true}')
    stored = media.fetch(video["mp4_url"])
    monkeypatch.setattr(s3_client.SESSION.get_credentials(), "token", "of a session")
    part = requests.get(video["mp4_url"], headers={"Range": "bytes=4-99"})
    assert (len(stored.history), part.history, part.content) == (1, [], stored.content[4:100])
    assert media.fetch(f"{video['mp4_url']}?download").history
    service.call("DELETE", f"/api/videos/{video['id']}")
