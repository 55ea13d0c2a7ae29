"""The profile `efficient`: an AV1 ladder that follows the H.264 one into its manifests."""

import json
import re

import pytest
import requests

from tests.harness import marked, media, viewer
from tests.harness.cases import long
from tests.harness.inline import Inline

PROFILE = '{"extends": "efficient", "rungs": [180, 90], "crf": 14}'
WITHOUT_AV1 = """{
  const supports = MediaSource.isTypeSupported;
  MediaSource.isTypeSupported = (type) => !type.includes("av01") && supports(type);
}"""


def codecs(video):
    return re.findall(r'X-STREAM-INF.*CODECS="(\w+)', media.fetch(video["hls_url"]).text)


@pytest.fixture(scope="module")
def video(service, marked_clip):
    """On the way it shows that H.264 plays, and can be downloaded, before any AV1 is made."""
    video_id = service.upload(marked_clip(), profile=PROFILE)
    early = service.when(video_id, lambda video: video["mp4_url"])
    assert (early["state"], codecs(early)) == ("transcoding", ["avc1", "avc1"])
    return service.finished(video_id)


def test_both_ladders_are_exact_checked_and_share_one_sound(video, marked_clip):
    assert codecs(video) == ["avc1", "avc1", "av01", "av01"]
    assert marked.check(marked_clip(), video["hls_url"]) == []
    assert len(re.findall("TYPE=AUDIO", media.fetch(video["hls_url"]).text)) == 1
    assert list(video["streams"]) == ["efficient"]
    checks = {check["name"] for check in video["checks"] if check["profile"] == "efficient-av1"}
    assert checks == {"frames", "length", "picture", "source"}
    texts = [media.fetch(url).text for url in media.playlists(video["hls_url"])]
    assert len({re.search("TARGETDURATION.*", text)[0] for text in texts}) == 1


def folders_fetched(page):
    """It collects the output of each picture segment that the page loads."""
    found = set()
    page.on("request", lambda sent: found.update(re.findall(r"/([\w-]+)-chunk-", sent.url)))
    return found


@pytest.mark.parametrize(
    ("script", "taken"), [("", "efficient-av1"), (WITHOUT_AV1, "efficient")], ids=["av1", "h264"]
)
def test_a_browser_takes_av1_if_it_can(page, service, video, script, taken):
    fetched = folders_fetched(page)
    page.add_init_script(script)
    page.goto(video["embed_url"])
    viewer.plays_past(page, 0.2)
    viewer.choose(page, "Quality", "90p")
    viewer.jump(page, 12)
    viewer.plays_past(page, 12.2)
    assert page.locator("video").evaluate("video => video.videoHeight") == 90
    assert fetched == {service.output_id(video["id"], taken)}


@pytest.mark.long
def test_a_dash_player_takes_av1(page, service, video):
    fetched = folders_fetched(page)
    with viewer.in_shaka_player(page, video["dash_url"], 11):
        viewer.plays_past(page, 11.5)
    assert fetched == {service.output_id(video["id"], "efficient-av1")}


@pytest.mark.long
def test_a_viewer_of_av1_outlasts_a_replacement_and_the_ladder_can_be_dropped(service, clip):
    old = service.convert(clip, profile="efficient")
    path, playlist = f"/api/videos/{old['id']}", media.listed(old["hls_url"])[-1]
    segments = media.listed(playlist)
    service.json("PUT", f"{path}/source", files={"file": clip.read_bytes()})
    new = service.when(old["id"], lambda video: not video["revision"])
    assert (codecs(new), media.listed(playlist)) == (["avc1", "av01"], segments)
    assert media.listed(media.listed(new["hls_url"])[-1]) != segments
    assert service.call("DELETE", f"{path}/profiles/efficient").status_code == 409
    assert codecs(service.json("DELETE", f"{path}/profiles/efficient-av1")) == ["avc1"]
    service.until(lambda: requests.get(segments[0]).status_code == 410)


@pytest.mark.parametrize("inputs", [long(media.tone()), long(media.pattern("32x32"))])
def test_a_source_with_no_use_for_av1_finishes_without_it(service, tmp_path, inputs):
    media.ffmpeg(inputs, tmp_path / "in.mp4")
    video = service.convert(tmp_path / "in.mp4", profile="efficient")
    assert (len(codecs(video)), video["warnings"]) == (1, [])


def test_the_av1_ladder_holds_its_picture_while_the_sound_goes_on(service, tmp_path):
    media.ffmpeg(
        f"{media.pattern(rate=2, seconds=1)} {media.tone(9)} {media.X264}", tmp_path / "in.mp4"
    )
    video = service.convert(tmp_path / "in.mp4", profile="efficient")
    assert (codecs(video), round(video["duration"])) == (["avc1", "av01"], 9)


@pytest.mark.long
def test_each_av1_segment_starts_a_picture_on_the_systems_ffmpeg(
    tmp_path, system_ffmpeg, marked_clip
):
    with Inline(tmp_path, 1, ffmpeg=system_ffmpeg) as service:
        video = service.convert(marked_clip(), profile="efficient")
        assert marked.check(marked_clip(), video["hls_url"]) == []


@pytest.mark.parametrize("effort", ["fast", long("thorough")])
def test_a_dark_chunk_gets_its_own_settings_and_still_joins_the_others(service, tmp_path, effort):
    night = "-vf lutyuv=y=16+val/8:u=128:v=128:enable='lt(t\\,3)'"
    media.ffmpeg(
        f"{media.pattern(rate=5, seconds=12)} {night} {media.X264} -g 5", tmp_path / "in.mp4"
    )
    video = service.convert(
        tmp_path / "in.mp4", profile=json.dumps({"extends": "av1", "effort": effort})
    )
    [command] = (
        each["command"] for each in service.events(video["id"]) if each["step"] == "av1-chunk-0"
    )
    assert ("variance-boost" in command, video["attempts"]) == (True, 1)
    assert "all 2 chunks" in str(video["checks"])
