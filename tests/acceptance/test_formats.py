"""Files for old devices and other programs, and pictures of another shape."""

import json

import pytest

from tests.harness import marked, media, viewer

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    ("options", "codecs"),
    [
        ({"format": "ogg"}, ["theora", "vorbis"]),
        ({"format": "webm", "codec": "vp8", "audio_codec": "vorbis"}, ["vp8", "vorbis"]),
        ({"format": "webm", "audio_codec": "vorbis", "sample_rate": 22050}, ["vp9", "vorbis"]),
        ({"format": "wmv"}, ["wmv2", "wmav2"]),
        (
            {"format": "3gp", "codec": "mpeg4", "sample_rate": 8000, "audio_kbps": 16},
            ["mpeg4", "aac"],
        ),
        ({"format": "mov", "h264_profile": "main", "b_frames": 1}, ["h264", "aac"]),
        ({"format": "mkv", "audio_codec": "opus"}, ["h264", "opus"]),
        ({"format": "ts", "audio_codec": "mp3"}, ["h264", "mp3"]),
        ({"format": "flv", "audio_codec": "mp3", "sample_rate": 22050}, ["h264", "mp3"]),
        ({"audio_codec": "mp3"}, ["h264", "mp3"]),
    ],
    ids=str,
)
def test_every_frame_is_kept_in_step_with_the_sound(
    service_of_each_ffmpeg, marked_clip, options, codecs
):
    video = service_of_each_ffmpeg.convert(
        marked_clip(), profile=json.dumps({"extends": "mp4", **options})
    )
    url = video["outputs"][0]["url"]
    assert [track["codec_name"] for track in media.probe(url)["streams"]] == codecs
    assert marked.check(marked_clip(), url) == []


@pytest.mark.parametrize(
    ("options", "name", "codec"),
    [
        ({"format": "ogg", "video": False}, "audio.ogg", "vorbis"),
        ({"format": "ts", "video": False}, "audio.ts", "aac"),
        ({"format": "aac"}, "audio.aac", "aac"),
        ({"format": "mp3", "sample_rate": 16000}, "audio.mp3", "mp3"),
        ({"audio": False}, "video.mp4", "h264"),
    ],
    ids=str,
)
def test_one_track_alone(service_of_each_ffmpeg, marked_clip, options, name, codec):
    video = service_of_each_ffmpeg.convert(
        marked_clip(), profile=json.dumps({"extends": "mp4", **options})
    )
    probed = media.probe(media.output_url(video, name))
    assert [track["codec_name"] for track in probed["streams"]] == [codec]
    assert float(probed["format"]["duration"]) == pytest.approx(14, abs=0.7)


def test_theora_keeps_the_length_of_a_picture_that_stands_still(service_of_each_ffmpeg, tmp_path):
    media.ffmpeg(f"-f lavfi -i color=gray:s=160x90:d=3 {media.X264}", tmp_path / "still.mp4")
    video = service_of_each_ffmpeg.convert(
        tmp_path / "still.mp4", profile='{"extends": "mp4", "format": "ogg"}'
    )
    assert float(media.probe(video["outputs"][0]["url"])["format"]["duration"]) == pytest.approx(
        3, abs=0.1
    )


@pytest.mark.parametrize(
    ("fit", "colours"), [("pad", "krkgb"), ("crop", "ggggg"), ("stretch", "grggb")]
)
def test_a_picture_fills_a_box_of_another_shape(service_of_each_ffmpeg, tmp_path, fit, colours):
    """The source is green, with a red edge on the left and a blue one on the right."""
    edges = (
        "color=lime:s=320x180:d=1,drawbox=0:0:40:180:red:t=fill,drawbox=280:0:40:180:blue:t=fill"
    )
    media.ffmpeg(f"-f lavfi -i {edges} {media.X264}", tmp_path / "wide.mp4")
    profile = {"extends": "mp4", "max_width": 400, "max_height": 400, "fit": fit, "upscale": True}
    video = service_of_each_ffmpeg.convert(tmp_path / "wide.mp4", profile=json.dumps(profile))
    [track] = media.tracks(video["mp4_url"], "video")
    assert (track["width"], track["height"], track.get("sample_aspect_ratio", "1:1")) == (
        400,
        400,
        "1:1",
    )
    frame, names = (
        media.frame(video["mp4_url"], 0, (100, 100)),
        {"k": (0, 0, 0), "r": (255, 0, 0), "g": (0, 255, 0), "b": (0, 0, 255)},
    )
    top, left, bottom, middle, right = (
        frame.getpixel(at) for at in ((50, 5), (5, 50), (50, 95), (50, 50), (95, 50))
    )
    for seen, name in zip((top, left, bottom, middle, right), colours, strict=True):
        assert media.near(seen, names[name], 20)


def test_a_transport_stream_plays_in_the_embed(page, service_of_each_ffmpeg, marked_clip):
    video = service_of_each_ffmpeg.convert(
        marked_clip(), profile='{"extends": "mp4", "format": "ts"}'
    )
    page.goto(video["embed_url"] + "?t=9")
    viewer.plays_past(page, 10)


@pytest.mark.parametrize(
    "options", [{"format": "ogg"}, {"format": "wmv"}, {"format": "webm", "codec": "vp8"}], ids=str
)
def test_old_codecs_keep_the_colours_of_a_bt709_source(service_of_each_ffmpeg, tmp_path, options):
    coding = "-vf scale=out_color_matrix=bt709,format=yuv420p -colorspace bt709"
    media.ffmpeg(
        f"-f lavfi -i color=0x28c850:s=160x90:d=1,format=rgb24 {coding} {media.X264}",
        tmp_path / "in.mp4",
    )
    video = service_of_each_ffmpeg.convert(
        tmp_path / "in.mp4", profile=json.dumps({"extends": "mp4", **options})
    )
    assert media.near(
        media.frame(video["outputs"][0]["url"]).getpixel((80, 45)), (0x28, 0xC8, 0x50), 6
    )
