import pytest

from jobs.chores.webhooks import next_try
from reelq import capacity
from reelq.base.errors import BadInput, Crash, Outage, RemoteOutage
from reelq.planning.catalog import BUILT_IN, choose
from reelq.storage.s3 import part_size
from reelq.workflow.events import Message
from reelq.workflow.task import RetryPolicy

POLICY = RetryPolicy()


def test_backoff_doubles_with_jitter_up_to_its_cap():
    for failures, ceiling in ((1, 2), (4, 16), (50, 300)):
        delays = {POLICY.delay(Outage("away", ""), failures) for _ in range(20)}
        assert ceiling / 2 <= min(delays) < max(delays) <= ceiling


@pytest.mark.parametrize(("fault", "last"), [(BadInput, 1), (Crash, 5), (Outage, 60)])
def test_attempts_are_bounded(fault, last):
    assert [n for n in range(1, last + 1) if POLICY.delay(fault("x", ""), n) is None] == [last]


def test_a_remote_encoder_is_tried_every_minute_for_ever():
    assert POLICY.delay(RemoteOutage("x", ""), 10**6) == 60
    assert POLICY.delay(RemoteOutage("x", "", retry_after=90), 1) == 90


def test_a_webhook_is_retried_within_ten_seconds_and_for_a_day():
    times = [0]
    while following := next_try(Message.model_construct(since=0), times[-1]):
        times.append(following)
    assert times[1] <= 10
    assert 86400 <= times[-1] <= 90000
    assert len(times) < 40


@pytest.mark.parametrize("size", [1, 10**9, 5 * 10**12])
def test_s3_parts_are_within_its_limits(size):
    assert 5 * 2**20 <= part_size(size) <= 5 * 2**30
    assert size / part_size(size) <= 10_000


@pytest.mark.parametrize("limit", [("cpu.max", "100000 100000"), ("memory.max", str(700 * 2**20))])
def test_workers_follow_a_containers_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(3), raising=False)
    (tmp_path / "cpu.max").write_text("max 100000")
    assert capacity.workers(tmp_path) == 3
    (tmp_path / limit[0]).write_text(limit[1])
    assert capacity.workers(tmp_path) == 1


@pytest.mark.parametrize(
    ("choice", "named"),
    [
        ("best", "no profile is named 'best'"),
        ({"ffmpeg_args": "-i x"}, "profile.ffmpeg_args: is not supported"),
        ({"extends": "webm", "hls": True}, "hls"),
        ({"extends": "flv", "codec": "av1"}, "codec"),
        ({"extends": "gif", "clip_seconds": 60}, "clip_seconds"),
        ({"extends": "remote", "loudness": -16}, "loudness"),
        (["web", "web"], "used twice"),
    ],
)
def test_a_wrong_profile_is_refused_by_field(choice, named):
    with pytest.raises(BadInput, match=named):
        choose(choice, BUILT_IN)
