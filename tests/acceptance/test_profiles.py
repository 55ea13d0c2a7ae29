"""Each profile and option, judged by what comes out."""

import base64
import io
import json
import re
import shutil
from contextlib import chdir
from urllib.parse import urljoin

import pytest
import requests
from PIL import Image

from tests.harness import marked, media
from tests.harness.cases import long
from tests.harness.inline import Inline
from tests.harness.media import X264, near, pattern, tone
from tests.harness.service import ROOT

PROFILES = """
[branded]
extends = "mp4"
watermark = { image = "logo.png", position = "top-left", width = 0.25 }
"""


def logo():
    content = io.BytesIO()
    Image.new("RGB", (40, 20), (0, 255, 0)).save(content, "PNG")
    return content.getvalue()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    shutil.copy(ROOT / "examples/scenes.py", folder)
    (folder / "logo.png").write_bytes(logo())
    (folder / "profiles.toml").write_text((ROOT / "examples/profiles.toml").read_text() + PROFILES)
    with chdir(folder), Inline(folder, profiles=folder / "profiles.toml") as running:
        yield running


@pytest.fixture(scope="module")
def fade_in(tmp_path_factory):
    """Black for two seconds, then grey."""
    path = tmp_path_factory.mktemp("fade") / "fade.mp4"
    media.ffmpeg(
        f"-f lavfi -i color=gray:s=320x180:d=3,drawbox=c=black:t=fill:enable='lt(t\\,2)' {X264}",
        path,
    )
    return path


def convert(service, source, profile):
    return service.convert(source, profile=json.dumps(profile))


def codecs(url):
    return sorted(track["codec_name"] for track in media.probe(url)["streams"])


@pytest.mark.parametrize(
    ("profile", "name", "wanted"),
    [
        long("quality", "video.mp4", ["aac", "h264"]),
        long("mp4", "video.mp4", ["aac", "h264"]),
        long("flv", "video.flv", ["aac", "h264"]),
        ("webm", "video.webm", ["opus", "vp9"]),
        long("av1", "video.mp4", ["aac", "av1"]),
    ],
)
def test_every_video_profile_is_exact_across_chunks(service, marked_clip, profile, name, wanted):
    source = marked_clip(seconds=9)
    video = service.convert(source, profile=profile)
    assert "right in all 2 chunks" in video["checks"][0]["detail"] + video["checks"][1]["detail"]
    assert codecs(media.output_url(video, name)) == wanted
    assert marked.check(source, media.output_url(video, name)) == []
    assert bool(video["hls_url"]) == (profile == "quality")


def test_several_outputs_come_from_one_upload(service, clip):
    video = convert(
        service, clip, ["audio", {"extends": "audio", "name": "mp3", "format": "mp3"}, "gif"]
    )
    assert codecs(media.output_url(video, "audio.m4a")) == ["aac"]
    assert codecs(media.output_url(video, "mp3.audio.mp3")) == ["mp3"]
    gif = Image.open(io.BytesIO(media.fetch(media.output_url(video, "gif.preview.gif")).content))
    assert (gif.format, gif.size, gif.n_frames) == ("GIF", (160, 90), 12)


@pytest.mark.long
def test_rungs_box_and_frame_rate(service, tmp_path):
    media.ffmpeg(f"{pattern('3840x2160', 50, 0.08)} {X264}", tmp_path / "4k.mp4")
    asked = [
        {"rungs": [2160, 144], "max_fps": 30},
        {"extends": "mp4", "max_width": 500, "max_height": 500},
    ]
    video = convert(service, tmp_path / "4k.mp4", asked)
    got = [
        media.tracks(url, "video")[0]
        for url in (*media.listed(video["hls_url"]), media.output_url(video, "mp4.video.mp4"))
    ]
    assert [(t["width"], t["height"], t["r_frame_rate"]) for t in got] == [
        (3840, 2160, "25/1"),
        (256, 144, "25/1"),
        (500, 282, "50/1"),
    ]


@pytest.mark.long
def test_quality_and_bitrate_options_steer_the_size(service, tmp_path):
    media.ffmpeg(
        f"{pattern('320x180', seconds=4)} -vf noise=alls=12:allf=t {X264}", tmp_path / "in.mp4"
    )
    options = {"low": {"quality": 1}, "high": {"quality": 5}, "capped": {"max_kbps": 100}}
    video = convert(
        service,
        tmp_path / "in.mp4",
        [{"extends": "mp4", "name": n, **o} for n, o in options.items()],
    )
    kbps = {o["profile"]: o["bytes"] / 125 / 4 for o in video["outputs"] if o["role"] == "media"}
    assert kbps["high"] > 2 * kbps["low"]
    assert kbps["capped"] < 125


def test_a_clip_is_exact_to_the_frame(service, marked_clip):
    video = convert(service, marked_clip("open-gop"), {"clip_start": 3.1, "clip_seconds": 8})
    frames, peaks = marked.read(video["mp4_url"], 0)
    assert [number for number, _ in frames] == list(range(93, 333))
    assert marked.ticks(peaks)[0] == pytest.approx(0.4, abs=0.015)


def test_a_watermark_comes_from_the_file_or_inline(service, fade_in):
    inline = {
        "extends": "mp4",
        "watermark": {"image": base64.b64encode(logo()).decode(), "opacity": 0.5},
    }
    video = convert(service, fade_in, ["branded", inline])
    first, second = (
        media.frame(media.output_url(video, name), size=(320, 180))
        for name in ("video.mp4", "mp4.video.mp4")
    )
    assert near(first.getpixel((40, 20)), (0, 255, 0))
    assert near(first.getpixel((100, 20)), (0, 0, 0))
    assert near(second.getpixel((290, 165)), (0, 128, 0))


def test_loudness_is_met(service, tmp_path):
    media.ffmpeg(f"{tone(4)} -af volume=0.2", tmp_path / "quiet.wav")
    video = service.convert(tmp_path / "quiet.wav", profile="podcast")
    assert media.loudness(media.output_url(video, "audio.mp3")) == pytest.approx(-16, abs=0.7)


def test_the_poster_is_not_black_and_the_storyboard_follows_the_video(service, fade_in):
    video = convert(service, fade_in, {"stills": {"times": [1, 2.5], "max_width": 80}})

    def image(url):
        return Image.open(io.BytesIO(media.fetch(url).content)).convert("L")

    assert image(video["poster_url"]).getpixel((160, 90)) > 100
    stills = [image(media.output_url(video, f"frame_000{n}.jpg")) for n in (0, 1)]
    assert [(still.size, still.getpixel((9, 9)) > 100) for still in stills] == [
        ((80, 45), False),
        ((80, 45), True),
    ]
    tiles = re.findall(
        r"00:00:(\S+) --> .*\n(.+)#xywh=(\d+),(\d+),160,90",
        media.fetch(video["storyboard_url"]).text,
    )
    assert len(tiles) >= 8
    for start, sheet, x, y in tiles:
        level = image(video["storyboard_url"].replace("storyboard.vtt", sheet)).getpixel(
            (int(x) + 80, int(y) + 45)
        )
        assert (level > 100) == (float(start) >= 2)


def test_captions_and_a_profile_are_added_while_the_video_plays(service, clip):
    video = service.convert(clip)
    path = f"/api/videos/{video['id']}"
    srt = "1\r\n00:00:00,100 --> 00:00:00,900\r\n<i>Ça va</i> <script>\r\n".encode("utf-16")
    service.json(
        "POST",
        f"{path}/captions",
        files={"file": srt},
        data={"language": "fr", "label": 'Le "français"'},
    )
    assert 'NAME="Le  français ",LANGUAGE="fr"' in media.fetch(video["hls_url"]).text
    refused = service.call(
        "POST", f"{path}/captions", files={"file": b"notes"}, data={"language": "fr"}
    )
    assert refused.json()["error"]["code"] == "invalid_captions"

    during = service.json("POST", f"{path}/profiles", json={"profile": "webm"})
    assert (during["playable"], during["hls_url"], during["mp4_url"]) == (
        True,
        video["hls_url"],
        video["mp4_url"],
    )
    assert media.tracks(video["hls_url"], "video")
    after = service.finished(video["id"])
    service.until(lambda: not service.redis.zcard("reelq:unsaved"))
    assert codecs(media.output_url(after, "webm.video.webm")) == ["opus", "vp9"]
    assert codecs(after["mp4_url"]) == ["aac", "h264"]
    assert (
        "<i>Ça va</i> &lt;script&gt;"
        in media.fetch(media.output_url(after, "captions-fr.vtt")).text
    )


def test_the_example_step_finds_the_scenes(service, fade_in):
    chapters = media.fetch(
        media.output_url(service.convert(fade_in, profile="chaptered"), "chapters.vtt")
    ).text
    assert "00:00:02.000 --> 00:00:03.000\nScene 2" in chapters


def test_a_missing_encoder_is_named_at_submission_and_by_the_doctor(tmp_path, clip):
    lacking = tmp_path / "ffmpeg"
    lacking.write_text('#!/bin/sh\nffmpeg "$@" | grep -v -e libsvtav1 -e " yadif "\n')
    lacking.chmod(0o755)
    with Inline(tmp_path, workers=0, ffmpeg=lacking) as service:
        error = service.post_file(clip, profile="av1").json()["error"]
        doctor = service.cli("doctor")
    assert (error["code"], "libsvtav1" in error["message"]) == ("encoder_missing", True)
    assert doctor.returncode == 1
    assert re.findall(r"PROBLEM +\w+: missing: (\w+)", doctor.stdout) == ["libsvtav1", "yadif"]


def test_each_range_of_an_i_frame_playlist_is_its_segments_first_frame(
    service, marked_clip, tmp_path
):
    master = service.convert(marked_clip(seconds=7))["hls_url"]
    [(bandwidth, name)] = re.findall(
        r'I-FRAME-STREAM-INF:BANDWIDTH=(\d+).*URI="(.+)"', media.fetch(master).text
    )
    text = media.fetch(urljoin(master, name)).text
    assert "#EXT-X-I-FRAMES-ONLY" in text
    init = media.fetch(urljoin(master, re.search(r'MAP:URI="(.+)"', text)[1])).content
    entries, start = re.findall(r"EXTINF:(.+),\n#EXT-X-BYTERANGE:(\d+)@0\n(.+)", text), 0
    for seconds, size, path in entries:
        part = requests.get(urljoin(master, path), headers={"Range": f"bytes=0-{int(size) - 1}"})
        (tmp_path / "one.mp4").write_bytes(init + part.content)
        [packet] = media.probe(tmp_path / "one.mp4", "-show_packets")["packets"]
        assert (packet["flags"][:2], int(packet["pos"]) + int(packet["size"])) == (
            "K_",
            len(init) + int(size),
        )
        assert float(packet["pts_time"]) == pytest.approx(4 + start, abs=0.001)
        assert 8 * int(size) / float(seconds) <= int(bandwidth)
        start += float(seconds)
    assert (len(entries), round(start)) == (2, 7)
