"""A rerun of an import undoes nothing that was done since."""

import csv
import itertools

import pytest

from tests.harness.servers import serving


@pytest.fixture
def rerun(service, clip, tmp_path):
    """It imports one row, whose URL has a fresh signature each time. Gives the outcome."""
    signatures = itertools.count()

    def run(*options, path="a.mp4", profile="audio"):
        row = (
            f"{tmp_path.name},{server.url}/{path}?sig={next(signatures)}&X-Amz-Expires=9,{profile}"
        )
        (tmp_path / "list.csv").write_text(f"id,url,profile\n{row}")
        service.cli("import", tmp_path / "list.csv", "--map", tmp_path / "map.csv", *options)
        service.work()
        [line] = csv.DictReader((tmp_path / "map.csv").read_text("utf-8-sig").splitlines())
        run.path, run.downloads = f"/api/videos/{line['id']}", len(server.seen)
        return line["outcome"]

    with serving(clip) as server:
        assert run() == "imported"
        yield run


def test_a_fresh_signature_downloads_nothing_and_a_replacement_stays(service, rerun, marked_clip):
    before = rerun.downloads
    assert rerun() == "already there"
    new = marked_clip(seconds=2).read_bytes()
    service.json("PUT", f"{rerun.path}/source", files={"file": new})
    service.work()
    assert [rerun(), rerun(path="another.mp4")] == ["already there", "refused"]
    assert (rerun.downloads, service.call("GET", f"{rerun.path}/source").content) == (before, new)


def test_a_deleted_video_comes_back_only_when_that_is_asked_for(service, rerun):
    service.call("DELETE", rerun.path)
    service.redis.flushall()
    assert [rerun(), rerun("--restore-deleted"), rerun()] == [
        "deleted",
        "imported",
        "already there",
    ]


def test_another_profile_keeps_the_trim(service, rerun):
    service.json("PUT", f"{rerun.path}/trim", json={"start": 0.6})
    service.work()
    assert rerun(profile="mp4") == "changed"
    video = service.json("GET", rerun.path)
    assert (video["profiles"], video["duration"]) == (["mp4"], 0.4)


def test_another_file_does_not_undo_a_later_trim(service, rerun):
    service.json("PUT", f"{rerun.path}/trim", json={"start": 0.6})
    service.work()
    assert rerun(path="another.mp4") == "refused"
    assert service.json("GET", rerun.path)["duration"] == 0.4
