"""A step of the user's own runs in a process of its own."""

import pytest

from tests.harness import media
from tests.harness.service import Service, is_alive, until

OWN_STEPS = '''
import ctypes, json, pathlib, shutil

def blocks(job):
    """In native code, holding the interpreter's lock."""
    job.progress(0.5)
    ctypes.PyDLL(None).sleep(job.metadata["seconds"])
    (job.results / "size.txt").write_text(str(job.source.stat().st_size))
    (job.results / "automatic-captions.de.vtt").write_text("WEBVTT\\n\\n00:00.100 --> 00:00.900\\nHallo")

def copies(job):
    shutil.copy(job.source, job.results / "source.mp4")
    (job.results / "trim.json").write_text(json.dumps(job.trim))

def fails_once(job):
    marker = pathlib.Path(__file__).with_name(job.video_id)
    if not marker.exists():
        marker.touch()
        raise RuntimeError("not this time")
'''
PROFILES = """
[blocking]
extends = "audio"
steps = ["own:fails_once", "own:blocks"]

[copying]
extends = "mp4"
steps = ["own:copies"]
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    (folder / "own.py").write_text(OWN_STEPS)
    (profiles := folder / "profiles.toml").write_text(PROFILES)
    with Service(folder, 1, profiles=profiles, lease_seconds=3, backoff_seconds=0.2) as running:
        yield running


@pytest.mark.long
def test_it_is_retried_and_may_block_past_its_lease(service, clip):
    video = service.convert(clip, profile="blocking", metadata='{"seconds": 6}')
    failures = (event for event in service.events(video["id"]) if event["type"] == "step_failed")
    assert [event["error"]["message"] for event in failures] == [
        "own:fails_once failed: RuntimeError: not this time"
    ]
    assert media.fetch(media.output_url(video, "size.txt")).text == str(clip.stat().st_size)
    [track] = (file for file in video["outputs"] if file["role"] == "captions")
    assert track["label"] == "German (automatic)"
    assert media.fetch(video["transcript_url"]).text == "Hallo\n"


def test_it_reports_progress_and_is_cancelled(service, clip):
    video_id = service.upload(clip, profile="blocking", metadata='{"seconds": 600}')
    service.when(video_id, lambda video: video["progress"] > 0.8)
    [step] = [process for process in service.processes() if "reelq.own_step" in process.cmdline()]
    service.json("POST", f"/api/videos/{video_id}/cancel")
    until(lambda: not is_alive(step), 10)


@pytest.mark.long
def test_a_clips_trim_is_given_in_seconds_of_its_excerpt(service, marked_clip, tmp_path):
    source = marked_clip("ntsc", 36)
    parent = service.convert(source, profile="copying")
    body = {"from": parent["id"], "trim": {"start": 25, "end": 28}}
    clip = service.finished(service.json("POST", "/api/videos", json=body)["id"])
    start, end = media.fetch(media.output_url(clip, "trim.json")).json()
    (excerpt := tmp_path / "excerpt").write_bytes(
        media.fetch(media.output_url(clip, "source.mp4")).content
    )
    assert excerpt.stat().st_size < source.stat().st_size
    for name, file, at in (("given", excerpt, start), ("wanted", source, 25)):
        media.ffmpeg(f"-ss {at} -i {file} -frames:v 1", tmp_path / f"{name}.bmp")
    assert (tmp_path / "given.bmp").read_bytes() == (tmp_path / "wanted.bmp").read_bytes()
    assert end - start == pytest.approx(3)
