"""The source check fails outputs that agree with their plan but not with their source."""

import subprocess

import pytest

from reelq.media.check import reference
from reelq.state.records import plans
from tests.harness import faulty, media
from tests.harness.inline import Inline
from tests.harness.release import unpack_release
from tests.harness.service import REELQ, environment


@pytest.fixture(scope="module")
def service(tmp_path_factory, rigged):
    with Inline(tmp_path_factory.mktemp("service"), ffmpeg=rigged.path) as running:
        yield running


def test_frames_from_the_wrong_place_fail_it(service, rigged, marked_clip):
    rigged.each_chunk("[ $first_frame = 0 ] || before='-itsoffset -0.2'")
    video = service.settled(service.upload(marked_clip(seconds=9)))
    rigged.reset()
    assert "is not the one in the source" in video["error"]["message"]
    assert [check["name"] for check in video["checks"] if not check["ok"]] == ["source"]


@pytest.mark.long
def test_it_fails_what_the_first_release_made_of_three_kinds(service, marked_clip, tmp_path):
    good = marked_clip("web-ready", 6, 160)
    both = "-f lavfi -i anullsrc=d=6 -map 0:v -map 1 -map 0:a -c:v copy -disposition:a:1 0"
    media.ffmpeg(f"-i {good} {both}", tmp_path / "silent-first.mp4")
    sources = [
        faulty.joined(good, tmp_path / "reset.flv", "", ""),
        faulty.retimed(good, tmp_path / "stray.mp4", "eq(N,70)*40", decoded_too=False),
        faulty.joined(good, tmp_path / "pids.ts", "", "-mpegts_start_pid 0x300"),
        tmp_path / "silent-first.mp4",
    ]
    (release := tmp_path / "release").mkdir()
    unpack_release(1, release)
    command = [*REELQ, "convert", *sources, "-o", tmp_path / "old"]
    subprocess.run(command, env=environment(PYTHONPATH=release), cwd=release, check=True)

    def verdict(source):
        """The first release's output, in the place of the one that has just passed."""
        video_id = service.convert(source)["id"]
        plan, old = (
            plans.plan(video_id, service.output_id(video_id)),
            tmp_path / "old" / source.stem,
        )
        seconds = float(media.probe(old / "video.mp4")["format"]["duration"])
        lack = plan.inventory.shortfall(plan.used, {}, seconds, is_clip=False)
        if problem := lack or plan.inventory.excess(plan.used, seconds):
            return problem
        sample = reference.Sample(0, None, {"sound0": old / "video.mp4"})
        return reference.compare(plan, str(source), sample, tmp_path).unheard

    reset, stray, pids, silent_first = map(verdict, sources)
    assert "it has only 3." in reset
    assert "and the source only 6.0 s" in stray
    assert "it has only 3." in pids
    assert silent_first == [2]


def test_a_rung_smaller_than_a_thumbnail_is_no_mismatch(service, marked_clip):
    video = service.convert(marked_clip(), profile='{"rungs": [180, 64]}')
    assert video["attempts"] == 1
