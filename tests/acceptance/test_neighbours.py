"""Other users of our storage or our Redis: a second deployment, and the site's own RQ jobs."""

import shutil
import subprocess
from datetime import timedelta

import pytest
import redis
import rq
from rq_scheduler import Scheduler

from tests.harness import media
from tests.harness.cases import long
from tests.harness.servers import redis_server, running
from tests.harness.service import BIN, Service, until


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    with redis_server(folder) as url:
        yield {"REDIS_URL": url, "storage": folder / "storage"}


@pytest.fixture(scope="module")
def first(tmp_path_factory, shared):
    with Service(tmp_path_factory.mktemp("first"), 1, **shared) as service:
        yield service


@pytest.mark.parametrize(
    ("sharing", "reason"),
    [
        ("storage", "with a Redis of its own, is running"),
        long("REDIS_URL", "belongs to a deployment with other storage"),
    ],
)
def test_a_second_deployment_is_refused_with_the_reason(
    first, shared, tmp_path, clip, sharing, reason
):
    video, second = first.convert(clip), Service(tmp_path, **{sharing: shared[sharing]})
    refused = second.cli("up", timeout=60)
    assert (refused.returncode, reason in refused.stderr, "Traceback" in refused.stderr) == (
        1,
        True,
        False,
    )
    if sharing == "REDIS_URL":
        worker = subprocess.run(
            [*second.command[:3], "worker"],
            env=second.env,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert reason in worker.stderr
        assert reason in second.cli("delete", video["id"]).stderr
        assert reason in second.cli("doctor").stdout
    assert first.get(video["id"]) == video
    first.convert(clip)


@pytest.mark.long
def test_a_clone_of_a_deployment_is_refused_and_a_restore_is_not(tmp_path, clip):
    original, clone, restored = (
        Service(tmp_path / name, 1, storage=tmp_path / "storage") for name in "abc"
    )
    with original:
        video = original.convert(clip)
        shutil.copytree(original.copy_redis(), clone.data / "redis")
        refused = clone.cli("up", "--workers", "0", timeout=60)
        assert (refused.returncode, "Another deployment" in refused.stderr) == (1, True)
    with restored:
        assert media.tracks(restored.get(video["id"])["hls_url"], "video")
        restored.convert(clip)


def test_the_sites_own_rq_jobs_and_workers_are_left_alone(first, shared, clip):
    site = redis.Redis.from_url(shared["REDIS_URL"])
    jobs = [rq.Queue(name, connection=site).enqueue(print) for name in ("high", "normal", "low")]
    scheduled = Scheduler("low", connection=site).enqueue_in(timedelta(0), print)
    with running([BIN / "rq", "worker", "--url", shared["REDIS_URL"], "--name", "theirs", "mail"]):
        until(lambda: rq.Worker.count(connection=site) == 1)
        site.set("rq:suspended", 1)
        first.convert(clip, priority="high")
        assert first.live_workers() == 1
        shown = [
            first.call("GET", f"/rq/0/data/{page}.json").json()[page]
            for page in ("queues", "workers")
        ]
    assert [job.get_status() for job in jobs] == ["queued"] * 3
    assert scheduled in Scheduler(connection=site)
    assert {queue.name for queue in rq.Queue.all(site)} == {"high", "normal", "low"}
    assert {queue["name"].split("-")[0] for queue in shown[0]} == {"reelq"}
    assert "theirs" not in [worker["name"] for worker in shown[1]]
    for path in (f"/rq/job/{jobs[0].id}/delete", "/rq/queue/high/queued/empty"):
        assert first.call("POST", path).status_code == 404
