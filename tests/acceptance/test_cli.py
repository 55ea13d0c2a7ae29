"""The command line, as installed in a checkout."""

import csv
import json
import os
import signal
import subprocess

import psutil
import pytest
import requests

from tests.harness import marked, media
from tests.harness.rigged import RiggedFfmpeg
from tests.harness.servers import http_server, serving
from tests.harness.service import REELQ, Service, at, environment, is_alive, until


@pytest.fixture(scope="module")
def service(real_service):
    return real_service


@pytest.mark.long
def test_convert_resumes_after_an_interruption(tmp_path, marked_clip):
    rigged, source = RiggedFfmpeg(tmp_path), marked_clip()
    (tmp_path / "worker.py").write_text("raise SystemExit('a stray file was run')")
    (tmp_path / "notes.mp4").write_text("not a video")
    command = [*REELQ, "convert", source, "notes.mp4", "-o", "out", "--workers", "1"]
    options = {
        "env": environment(ffmpeg=rigged.path, REDIS_URL="redis://127.0.0.1:9"),
        "cwd": tmp_path,
    }
    rigged.hold_later_chunks()
    with subprocess.Popen(command, **options) as first:
        until(lambda: len(rigged.starts) == 2)
        started = psutil.Process(first.pid).children(recursive=True)
        first.send_signal(signal.SIGINT)
    assert (first.returncode, any(map(is_alive, started))) == (130, False)

    rigged.each_chunk("")
    second = subprocess.run(command, capture_output=True, text=True, **options)
    kept, broken_off, *later = rigged.starts
    assert (second.returncode, later.count(kept), later.count(broken_off)) == (1, 0, 1)
    assert "notes.mp4: This is not a video" in second.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["notes", "ntsc"]
    video = json.loads((tmp_path / "out/ntsc/video.json").read_text())
    assert (video["state"], video["hls_url"], video["poster_url"]) == (
        "finished",
        "master.m3u8",
        "poster.jpg",
    )
    for name in ("master.m3u8", "video.mp4"):
        assert marked.check(source, tmp_path / "out/ntsc" / name) == []
    assert source.exists()


def test_convert_refuses_to_write_two_files_to_one_folder(tmp_path):
    for name in ("a.mp4", "a.mov"):
        (tmp_path / name).touch()
    done = subprocess.run(
        [*REELQ, "convert", "a.mp4", "a.mov", "-o", "out"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "would both be written" in done.stderr) == (2, True)


@pytest.mark.long
def test_start_status_and_stop(tmp_path):
    deep = tmp_path / ("a folder too deep for a socket's path " * 3)
    service = Service(deep, token="")
    service.data.mkdir()
    (service.data / "reelq.pid").write_text(str(os.getpid()))  # stale, and now another's
    assert service.cli("status").returncode == 3
    assert "not running" in service.cli("stop").stdout
    started = service.cli("start", "--workers", "1")
    try:
        assert f"/?token={(service.data / 'token').read_text().strip()}" in started.stdout
        assert "already running" in service.cli("start").stderr
        status, doctor = service.cli("status"), service.cli("doctor")
        assert (status.returncode, doctor.returncode) == (0, 0)
        assert {"redis", "web", "worker", "scheduler", "normal", "finished"} <= set(
            status.stdout.split()
        )
        assert "append-only file on" in doctor.stdout
        daemon = psutil.Process(int((service.data / "reelq.pid").read_text()))
        [listening] = {
            c.laddr.ip
            for p in daemon.children()
            for c in p.net_connections()
            if c.status == "LISTEN"
        }
        assert listening == "127.0.0.1"
        everything = daemon.children(recursive=True)
    finally:
        assert service.cli("stop").returncode == 0
    assert (service.cli("status").returncode, any(map(is_alive, everything))) == (3, False)


def test_nothing_outlives_a_killed_supervisor(tmp_path):
    service = Service(tmp_path, workers=1).start()
    everything = service.processes()
    service.process.kill()
    service.process.wait()
    until(lambda: not any(map(is_alive, everything)), 60)


SRT = "1\n00:00:00,100 --> 00:00:00,900\nHello\n"


def captions_of(video):
    return [file["label"] for file in video["outputs"] if file["role"] == "captions"]


def imported(service):
    return {video["external_id"]: video for video in service.json("GET", "/api/videos")["videos"]}


def test_a_folder_is_imported_once_wherever_it_is(service, clip, tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("archive")
    (tmp_path / "2026").mkdir()
    for name in ("2026/a.mp4", "b", "b.srt", ".DS_Store"):
        (tmp_path / name).write_bytes(clip.read_bytes())
    (tmp_path / "2026/a.en.sdh.srt").write_text(SRT)
    assert "2 to import" in service.cli("import", tmp_path, "--dry-run").stdout
    assert imported(service) == {}
    assert "2 imported, 0 already" in service.cli("import", tmp_path).stdout
    tmp_path = tmp_path.rename(tmp_path.with_name("moved"))
    assert "0 imported, 2 already" in service.cli("import", tmp_path).stdout
    assert captions_of(imported(service)["2026/a.mp4"]) == ["English SDH"]
    assert {name: video["priority"] for name, video in imported(service).items()} == {
        "2026/a.mp4": "low",
        "b": "low",
    }
    assert service.finished(imported(service)["b"]["id"])
    assert (tmp_path / "b").exists()


def test_a_bad_row_is_reported_by_line_and_the_rest_go_on(service, clip, tmp_path):
    with serving(clip) as server:
        rows = [
            "ID;Path",
            f"001;{clip}",
            "002;missing.mp4",
            "",
            f"003;{server.url}/c.mp4",
            f"001;{server.url}/d.mp4",
        ]
        (tmp_path / "list.csv").write_text("\r\n".join(rows), "utf-8-sig")
        done = service.cli("import", tmp_path / "list.csv", "--profile", "audio")
        assert (done.returncode, done.stdout.splitlines()[0]) == (
            1,
            "2 imported, 0 already there, 2 refused.",
        )
        assert [line.split(":")[0] for line in done.stderr.splitlines() if line] == [
            "line 3",
            "line 6",
        ]
        for external_id in ("001", "003"):
            service.finished(imported(service)[external_id]["id"])

    (tmp_path / "list.csv").write_text("id,path,private\n001,~moved.mp4,yes")
    done = service.cli("import", tmp_path / "list.csv", "--map", tmp_path / "map.json")
    [line] = json.loads((tmp_path / "map.json").read_text())
    video = imported(service)["001"]
    assert (line["outcome"], line["id"], video["private"]) == ("refused", video["id"], True)
    assert "Its video is only made private" in done.stderr


def test_a_rerun_takes_up_what_was_corrected_and_writes_a_map(service, clip, tmp_path):
    def run(url, *options):
        rows = [
            "id,url,profile,priority,metadata.course,captions.de",
            f"=cmd,{url},audio,HIGH,007,a.srt",
        ]
        (tmp_path / "list.csv").write_text("\n".join(rows))
        done = service.cli(
            "import", tmp_path / "list.csv", "--wait", "--map", tmp_path / "map.csv", *options
        )
        return done.returncode, done.stdout.splitlines()[0], done.stdout.splitlines()[-1]

    (tmp_path / "a.srt").write_text(SRT)
    with http_server(
        lambda e: e.reply(200 if e.path == "/right" else 404, clip.read_bytes())
    ) as server:
        assert run(f"{server.url}/wrong") == (
            1,
            "1 imported, 0 already there, 0 refused.",
            "Encoding: 1 failed.",
        )
        assert "answered 404" in (tmp_path / "map.csv").read_text()
        assert "1 to retry" in run(f"{server.url}/wrong", "--dry-run")[2]
        first = imported(service)["=cmd"]
        service.json("PATCH", f"/api/videos/{first['id']}", json={"priority": "low"})
        assert run(f"{server.url}/right") == (
            0,
            "0 imported, 1 changed, 0 already there, 0 refused.",
            "Encoding: 1 finished.",
        )
    video = imported(service)["=cmd"]
    assert (video["id"], video["profiles"], video["metadata"]) == (
        first["id"],
        ["audio"],
        {"course": "007"},
    )
    assert (video["priority"], captions_of(video)) == ("low", ["German"])
    [line] = csv.DictReader((tmp_path / "map.csv").read_text("utf-8-sig").splitlines())
    assert (line["old_id"], line["id"], line["embed_url"]) == (
        "'=cmd",
        video["id"],
        video["embed_url"],
    )


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"DYNO": "web.1"}, "Set REELQ_STORAGE"),
        ({"max_attempts": "many"}, "max_attempts"),
        ({"profiles": "none.toml"}, "none.toml"),
    ],
)
def test_a_wrong_setting_stops_the_start_and_says_why(tmp_path, settings, said):
    done = Service(tmp_path, **settings).cli("up")
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_profiles_are_changed_and_dropped_at_the_same_urls(service, clip):
    video = service.convert(clip, external_id="chosen")
    command = ["reencode", "--profile", "quality", "--profile", "audio", "--external-id", "chosen"]
    assert "1 to encode" in service.cli(*command, "--dry-run").stdout
    assert service.get(video["id"]) == video
    done = service.cli(*command, "--wait")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Encoding: 1 finished.")
    assert "0 queued, 0 under way, 1 done already" in service.cli(*command).stdout
    new = service.get(video["id"])
    assert (new["profiles"], new["hls_url"], new["mp4_url"]) == (
        ["quality", "audio"],
        video["hls_url"],
        video["mp4_url"],
    )
    assert requests.get(media.listed(media.listed(new["hls_url"])[0])[0]).ok

    quality = service.output_id(video["id"], "quality")
    [sound] = [file["url"] for file in new["outputs"] if file["profile"] == "audio"]
    dropped = service.json("DELETE", at(video, "/profiles/quality"))
    assert ([file["url"] for file in dropped["outputs"]], requests.get(sound).ok) == ([sound], True)
    assert requests.get(new["hls_url"]).status_code == 404
    until(lambda: not service.traces_of(quality))
