"""A disk that is really full, with the private Redis and the log on it too."""

import os
import subprocess
from contextlib import suppress

import pytest

from tests.harness.service import Service, until


@pytest.fixture
def disk(tmp_path):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=30m", "tmpfs", tmp_path], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(os.urandom(4096))


@pytest.mark.long
def test_a_full_disk_is_named_and_deleting_frees_it(disk, marked_clip, clip):
    with Service(disk, 1, min_free_bytes=0) as service:
        by_api, by_command, offline = (
            service.convert(marked_clip(seconds=5))["id"] for _ in range(3)
        )

        def redis_is_full():
            fill(disk)
            reply = service.call("POST", "/api/tickets", json={"metadata": {"a": "a" * 9000}})
            return reply.status_code == 507 and reply.json()["error"]["code"] == "disk_full"

        until(redis_is_full)
        assert service.get(by_api)["state"] == "finished"
        assert len(service.json("GET", "/api/videos")["videos"]) == 3
        assert service.post_file(clip).status_code == 507
        doctor = service.cli("doctor")
        assert (doctor.returncode, "the disk is full" in doctor.stdout) == (1, True)

        assert service.call("DELETE", f"/api/videos/{by_api}").status_code == 204
        assert service.call("GET", f"/api/videos/{by_api}").status_code == 404
        until(redis_is_full)
        assert service.cli("delete", by_command).stdout == f"Deleted {by_command}.\n"
        kept = service.convert(clip)["id"]
    fill(disk)
    assert service.cli("delete", offline).returncode == 0
    with service:
        assert [video["id"] for video in service.json("GET", "/api/videos")["videos"]] == [kept]
