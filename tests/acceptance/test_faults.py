"""Whatever dies, a video finishes or fails with a reason. bench/chaos.py times the recovery."""

import re
import signal
import zlib
from collections import Counter

import pytest
import requests

from reelq.packaging import fmp4
from tests.harness import marked, media
from tests.harness.cases import long
from tests.harness.rigged import RiggedFfmpeg
from tests.harness.service import Service, is_alive, send, until

LEASE = 3


@pytest.fixture(scope="module")
def service(tmp_path_factory, rigged):
    settings = {
        "lease_seconds": LEASE,
        "stall_seconds": 4,
        "backoff_seconds": 0.5,
        "max_attempts": 3,
    }
    with Service(tmp_path_factory.mktemp("service"), ffmpeg=rigged.path, **settings) as running:
        yield running


@pytest.fixture(autouse=True)
def _fresh(service, rigged):
    rigged.reset()
    until(lambda: len(service.processes("worker")) == 2)
    service.wait_until_healthy()


@pytest.fixture
def encoding(service, rigged, marked_clip):
    """A video with its first chunk done and both others held in mid-encode."""
    rigged.hold_later_chunks()
    video_id = service.upload(marked_clip())
    service.when(video_id, lambda video: video["playable"])
    until(lambda: len(rigged.starts) == 3 and len(service.processes("ffmpeg")) == 2)
    rigged.each_chunk("")
    return video_id


def comes_out_right(service, video_id, source):
    video = service.finished(video_id)
    assert marked.check(source, video["hls_url"]) == []
    until(lambda: not service.files("scratch"))
    return video


@pytest.mark.parametrize(
    "roles",
    [
        ["ffmpeg"],
        long(["horse"]),
        ["worker"],
        ["ffmpeg", "horse", "worker", "web", "scheduler", "redis"],
    ],
    ids=lambda roles: roles[-1],
)
def test_after_a_kill_only_chunks_in_flight_are_redone(
    service, rigged, encoding, marked_clip, roles
):
    encoders = service.processes("ffmpeg")
    send(service.processes(*roles), signal.SIGKILL)
    until(lambda: not any(map(is_alive, encoders)), 10)  # they would run for much longer
    comes_out_right(service, encoding, marked_clip())
    assert sorted(Counter(rigged.starts).values()) == [1, 2, 2]


def test_a_step_whose_process_is_seen_to_die_does_not_wait_for_its_lease(tmp_path, clip):
    rigged = RiggedFfmpeg(tmp_path)
    with Service(tmp_path, 1, ffmpeg=rigged.path, lease_seconds=3600) as service:
        for role in ("horse", "worker"):
            rigged.reset()
            rigged.once("exec sleep 600")
            video_id = service.upload(clip)
            until(lambda: rigged.starts and not (tmp_path / "armed").exists())
            send(service.processes(role), signal.SIGKILL)
            assert service.finished(video_id)["attempts"] == 2


def test_a_thawed_worker_changes_nothing(service, encoding, marked_clip):
    horse = service.processes("ffmpeg")[0].parent()
    frozen = [horse.parent(), horse, *horse.children()]
    send(frozen, signal.SIGSTOP)
    send([p for p in service.processes("ffmpeg") if p not in frozen], signal.SIGKILL)
    try:
        before = service.finished(encoding)
    finally:
        send(frozen, signal.SIGCONT)
    until(lambda: not is_alive(horse))
    assert comes_out_right(service, encoding, marked_clip()) == before


@pytest.mark.long
def test_a_step_far_longer_than_its_lease_is_left_alone(service, rigged, marked_clip):
    rigged.slow(speed=2 / (2 * LEASE))
    assert service.convert(marked_clip(seconds=2))["attempts"] == 1


def test_a_hung_ffmpeg_is_killed_and_retried(service, rigged, clip):
    rigged.once("exec sleep 600")
    video = service.convert(clip)
    [failure] = [event for event in service.events(video["id"]) if event["type"] == "step_failed"]
    assert (video["attempts"], failure["error"]["code"]) == (2, "stalled")
    assert failure["worker"]
    assert "-filter_complex" in failure["command"]


@pytest.mark.long
def test_ffmpeg_is_killed_at_the_job_timeout(tmp_path, clip):
    rigged = RiggedFfmpeg(tmp_path)
    rigged.once("exec sleep 600")
    with Service(tmp_path, 1, ffmpeg=rigged.path, timeout_scale=0.08, stall_seconds=600) as service:
        events = service.events(service.convert(clip)["id"])
    assert "timed_out" in [event["error"]["code"] for event in events if event["error"]]


def test_a_deploy_costs_no_attempt(service, encoding, marked_clip):
    everything = service.processes()
    send(everything, signal.SIGTERM)
    service.stop()
    assert not any(map(is_alive, everything))
    service.start()
    assert comes_out_right(service, encoding, marked_clip())["attempts"] == 1


@pytest.mark.long
def test_while_redis_stands_still_uploads_are_refused_and_work_is_kept(
    service, rigged, marked_clip, clip
):
    rigged.slow(speed=0.5)
    video_id = service.upload(marked_clip(seconds=5))
    until(lambda: rigged.starts)
    workers, server = service.processes("worker", "scheduler"), service.processes("redis")
    send(server, signal.SIGSTOP)
    try:
        refused = service.post_file(clip, external_id="refused")
        assert requests.get(f"{service.url}/healthz", timeout=60).json()["redis"] == "failing"
    finally:
        send(server, signal.SIGCONT)
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "5")
    assert service.finished(video_id)["attempts"] == 1
    assert all(map(is_alive, workers))
    assert service.json("GET", "/api/videos?external_id=refused")["videos"] == []


@pytest.mark.long
def test_an_empty_redis_is_filled_from_storage(service, rigged, clip, marked_clip, request):
    done, deleted, cancelled = (
        service.convert(clip),
        service.convert(clip),
        service.upload(marked_clip()),
    )
    service.call("POST", f"/api/videos/{cancelled}/cancel")
    service.call("DELETE", f"/api/videos/{deleted['id']}")
    token = service.cli("token", "create", "kept").stdout.strip()
    rigged.reset()
    unfinished = request.getfixturevalue("encoding")
    until(lambda: not service.redis.zcard("reelq:unsaved"))
    service.redis.flushall()
    comes_out_right(service, unfinished, marked_clip())
    assert rigged.starts.count(min(rigged.starts, key=len)) == 1
    assert service.get(done["id"]) == done
    assert media.tracks(done["hls_url"], "video")
    assert service.get(cancelled)["state"] == "cancelled"
    assert service.call("GET", f"/api/videos/{deleted['id']}").status_code == 404
    assert service.call("GET", "/api/videos", headers={"Authorization": f"Bearer {token}"}).ok


@pytest.mark.parametrize("mishap", ["lost", "doubled"])
def test_a_lost_or_doubled_job_runs_once(service, rigged, clip, mishap):
    workers = service.processes("worker")
    send(workers, signal.SIGSTOP)
    until(lambda: service.redis.info("clients")["blocked_clients"] == 0)
    video_id = service.upload(clip)
    [job] = service.redis.lrange("rq:queue:reelq-normal", 0, -1)
    if mishap == "lost":
        service.redis.delete("rq:queue:reelq-normal")
        until(lambda: service.redis.llen("rq:queue:reelq-normal"))
    else:
        service.redis.rpush("rq:queue:reelq-normal", job, job)
    send(workers, signal.SIGCONT)
    assert service.finished(video_id)["attempts"] == 1
    assert [event["step"] for event in service.events(video_id)].count("web-prepare-0") == 1
    assert len(rigged.starts) == 1


def test_a_full_disk_means_pending_and_a_later_try(service, rigged, clip):
    rigged.each_chunk('echo "No space left on device" >&2; exit 1')
    video_id = service.upload(clip)
    waiting = service.when(video_id, lambda video: video["attempts"] > 3 and video["error"])
    assert (waiting["state"], waiting["error"]["code"]) == ("pending", "disk_full")
    rigged.reset()
    assert service.finished(video_id)["error"] is None


def test_a_storage_error_means_pending_and_a_later_try(service, clip):
    blocker = service.data / "storage/private"
    blocker.write_text("a file where a folder should be")
    video_id = service.upload(clip, private="true")
    assert service.when(video_id, lambda video: video["error"])["error"]["code"] == "storage_error"
    blocker.unlink()
    service.finished(video_id)


def test_a_bug_that_raises_oserror_is_no_outage(service, rigged, clip):
    rigged.each_chunk('ffmpeg "$@"; rm "$last"; exit')
    video_id = service.upload(clip)
    error = service.settled(video_id)["error"]
    assert (error["code"], "after 3 attempts" in error["message"]) == ("internal_error", True)
    service.call("DELETE", f"/api/videos/{video_id}")


def test_uploads_are_refused_before_the_disk_fills(tmp_path, clip):
    with Service(tmp_path, workers=0, min_free_bytes=2**60) as service:
        assert service.post_file(clip).status_code == 507
        assert "No worker" in service.call("GET", "/status").text


def test_a_file_that_kills_its_worker_fails_and_can_be_retried(service, rigged, marked_clip, clip):
    rigged.each_chunk("[ $first_frame -lt 200 ] || { kill -9 $PPID; exit; }")
    poison = service.upload(marked_clip())
    service.convert(clip)
    error = service.settled(poison)["error"]
    assert error["code"] == "worker_lost"
    assert "Gave up after 3 attempts" in error["message"]
    rigged.reset()
    assert service.json("POST", "/api/retry-failed") == {"retried": 1}
    comes_out_right(service, poison, marked_clip())
    assert len(rigged.starts) in (1, 2), "the second chunk may still have been in flight"


def test_cancel_stops_ffmpeg_and_retry_keeps_finished_chunks(
    service, rigged, encoding, marked_clip
):
    assert service.json("POST", f"/api/videos/{encoding}/cancel")["state"] == "cancelled"
    until(lambda: not service.processes("ffmpeg"), 10)
    service.json("POST", f"/api/videos/{encoding}/retry")
    comes_out_right(service, encoding, marked_clip())
    assert len(rigged.starts) == 5


def test_no_late_worker_brings_a_deleted_file_back(service, encoding):
    play_key = service.get(encoding)["hls_url"].split("/")[-2]
    horses = service.processes("horse")
    send(horses, signal.SIGSTOP)
    assert service.call("DELETE", f"/api/videos/{encoding}").status_code == 204
    send(horses, signal.SIGCONT)
    until(lambda: not any(map(is_alive, horses)), 10)
    left = [path for path in service.data.rglob("*") if path.name in (encoding, play_key)]
    assert [path.parent.name for path in left] == ["records"]
    assert not service.redis.keys(f"reelq:*{encoding}*")


def failed_checks(service, video_id):
    errors = [event["error"]["message"] for event in service.events(video_id) if event["error"]]
    return set(re.findall(r"its (\w+) check", " ".join(errors)))


SPOILERS = {
    "frames": ("chunk-0-*/*.m4s", lambda data: data[: len(data) // 2]),
    "sound": ("sound-0-*/*-0.m4s", lambda data: data[:-1] + bytes([data[-1] ^ 1])),
    "picture": ("chunk-0-*/thumbnails.rgb", lambda data: bytes(255 - level for level in data)),
}


@pytest.mark.parametrize("check", ["frames", long("sound"), long("picture")])
def test_a_spoiled_output_fails_its_check_and_is_made_again(service, encoding, marked_clip, check):
    pattern, spoil = SPOILERS[check]
    [file] = service.made(encoding, pattern)
    file.write_bytes(spoil(file.read_bytes()))
    send(service.processes("ffmpeg"), signal.SIGTERM)
    video = comes_out_right(service, encoding, marked_clip())
    assert check in failed_checks(service, encoding)
    assert all(check["ok"] for check in video["checks"])
    service.wait_until_saved()
    stored = (file for file in service.made(encoding, "*/*") if file.suffix != ".mp4")
    assert video["stored_bytes"] == video["source_bytes"] + sum(
        file.stat().st_size for file in stored
    )


@pytest.mark.long
def test_a_whole_segment_at_the_wrong_time_fails_the_length_check(service, encoding, marked_clip):
    where = f"reelq:video:{encoding}", f"{service.output_id(encoding)}/made/chunk-0"
    [file] = service.made(encoding, "chunk-0-*/*.m4s")
    right = file.read_bytes()
    late = fmp4.segment([frame._replace(time=frame.time + 1) for frame in fmp4.samples(right)])
    file.write_bytes(late)
    piece = service.redis.hget(*where).replace(str(zlib.crc32(right)), str(zlib.crc32(late)))
    service.redis.hset(*where, piece)
    send(service.processes("ffmpeg"), signal.SIGTERM)
    comes_out_right(service, encoding, marked_clip())
    assert failed_checks(service, encoding) == {"length"}


def test_a_read_that_fails_once_does_not_blank_the_picture(service, rigged, clip):
    rigged.once("echo 'source: Invalid data found when processing input' >&2; exit 1")
    assert service.convert(clip)["warnings"] == []


def test_a_download_that_lacks_frames_is_never_published(service, rigged, clip):
    rigged.each_assembly(
        'ffmpeg "$@" && head -c 9000 "$last" >"$last.cut" && mv "$last.cut" "$last"; exit'
    )
    video_id = service.upload(clip)
    assert service.when(video_id, lambda video: video["error"])["mp4_url"] is None
    rigged.reset()
    [track] = media.tracks(service.finished(video_id)["mp4_url"], "video")
    assert (track["nb_read_packets"], failed_checks(service, video_id)) == ("25", {"file"})


def test_a_check_that_fails_twice_fails_the_video(service, rigged, clip):
    """The segments are mirrored but the thumbnails are right, so that only one check objects."""
    rigged.each_chunk(
        'ffmpeg "$@" && mv "$last" "$out/right" && ffmpeg -display_hflip "$@" && mv "$out/right" "$last"; exit'
    )
    video = service.settled(service.upload(clip))
    assert (video["state"], video["error"]["code"], video["mp4_url"]) == (
        "failed",
        "check_failed",
        None,
    )
    assert [check["name"] for check in video["checks"] if not check["ok"]] == ["picture"]
    assert len(rigged.starts) == 2


def test_ffmpeg_gets_no_secrets_and_a_memory_cap(service, rigged, clip, tmp_path):
    rigged.each_chunk(f"env >{tmp_path}/env; ulimit -d >{tmp_path}/cap")
    service.convert(clip)
    assert "REELQ" not in (tmp_path / "env").read_text()
    assert "AWS" not in (tmp_path / "env").read_text()
    assert (tmp_path / "cap").read_text().strip() == str(8 * 2**20)
