"""The remote encoder's downtime only ever makes a video later. bench/remote.py runs 50."""

import json
import signal

import pytest

from tests.harness import marked, remote
from tests.harness.service import send, until


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    with remote.pair(
        tmp_path_factory.mktemp("pair"),
        lease_seconds=3,
        remote_secondary_url="http://127.0.0.1:9/spare",
    ) as pair:
        yield pair


@pytest.fixture(autouse=True)
def _calm(setup):
    setup.mishap = lambda exchange: None


def on_posts(*mishaps):
    left = list(mishaps)
    return lambda exchange: left.pop(0) if exchange.command == "POST" and left else None


@pytest.mark.long
def test_every_mishap_means_pending_and_the_job_is_made_once(setup, marked_clip):
    setup.mishap, source = on_posts(*remote.MISHAPS), marked_clip(seconds=3)
    video = setup.local.convert(source, profile="remote")
    events = setup.local.events(video["id"])
    waits = [
        event["error"]["message"]
        for event in events
        if event["state"] == "pending" and event["error"]
    ]
    assert ["503" in waits[0], "403" in waits[1], "did not answer" in waits[3], len(waits)] == [
        True,
        True,
        True,
        5,
    ]
    assert [event["state"] for event in events if event["state"]][-3:] == [
        "submitting",
        "transcoding",
        "finished",
    ]
    assert remote.jobs_per_video(setup.remote)[video["id"]] == 1
    assert marked.check(source, video["mp4_url"]) == []
    assert video["mp4_url"].startswith(setup.local.url)
    assert [check["ok"] for check in video["checks"]] == [True] * 4
    [output] = json.loads(setup.proxy.seen[0].body)["outputs"]
    assert output["secondary_url"] == f"http://127.0.0.1:9/spare/{video['id']}-remote.mp4"


@pytest.mark.long
def test_a_crash_while_submitting_is_rescued_without_a_second_job(setup, clip):
    def crash(exchange):
        if exchange.command == "POST":
            send(setup.local.processes("horse"), signal.SIGKILL)

    setup.mishap = crash
    video = setup.local.convert(clip, profile="remote")
    assert (video["attempts"], remote.jobs_per_video(setup.remote)[video["id"]]) == (2, 1)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"live_stream": True}, "remote_rejected"),
        ({"outputs": [{"start_clip": 99}]}, "remote_failed"),
    ],
)
def test_only_the_remotes_own_verdict_fails_a_video(setup, clip, change, code):
    def spoil(exchange):
        if exchange.command == "POST":
            exchange.body = json.dumps(json.loads(exchange.body) | change).encode()

    setup.mishap = spoil
    assert setup.local.settled(setup.local.upload(clip, profile="remote"))["error"]["code"] == code


def test_a_wrong_result_is_not_accepted(setup, marked_clip):
    def shorten(exchange):
        if exchange.command == "POST":
            exchange.body = json.dumps(
                json.loads(exchange.body) | {"outputs": [{"clip_length": 1}]}
            ).encode()

    setup.mishap = shorten
    video_id = setup.local.upload(marked_clip(seconds=3), profile="remote")
    assert (
        "length check"
        in setup.local.when(video_id, lambda video: video["error"])["error"]["message"]
    )
    setup.local.call("DELETE", f"/api/videos/{video_id}")


@pytest.mark.long
def test_cancel_is_passed_on(setup, clip):
    workers = setup.remote.processes("worker")
    send(workers, signal.SIGSTOP)
    try:
        video_id = setup.local.upload(clip, profile="remote")
        setup.local.when(video_id, lambda video: video["state"] == "transcoding")
        setup.local.json("POST", f"/api/videos/{video_id}/cancel")
        until(lambda: setup.remote.json("GET", "/api/v2/jobs")[0]["job"]["state"] == "cancelled")
    finally:
        send(workers, signal.SIGCONT)
    setup.local.json("POST", f"/api/videos/{video_id}/retry")
    setup.local.finished(video_id)


@pytest.mark.long
def test_local_workers_take_over_after_the_set_wait(setup, clip):
    setup.mishap = lambda exchange: "503"
    video = setup.local.convert(clip, profile='{"extends": "remote", "local_after": 2}')
    assert "encoded here" in video["warnings"][0]
    assert video["mp4_url"]
