"""Thumbnails and animated previews, made on request."""

import io
import time
from unittest import mock

import jwt
import pytest
import requests
from PIL import Image, ImageSequence

from reelq.playback import limits
from reelq.settings import settings
from tests.harness import marked, media
from tests.harness.cases import long
from tests.harness.coloured import Video, name_of, with_text
from tests.harness.service import Service

RATE = 30000 / 1001
ON_DEMAND = '{"extends": "on_demand", "rungs": [180, 90]}'


@pytest.fixture(autouse=True)
def _with_full_allowances(service):
    for key in service.redis.keys("reelq:allowance:*"):
        service.redis.delete(key)


@pytest.fixture(scope="module")
def video(service, marked_clip):
    return service.convert(marked_clip(), profile='{"rungs": [180, 90]}')


@pytest.fixture(scope="module")
def coloured(tmp_path_factory):
    return with_text(tmp_path_factory.mktemp("coloured"), "eng")


def url(video, name):
    return f"{video['thumbnail_url'].rpartition('/')[0]}/{name}"


def image(address):
    return Image.open(io.BytesIO(media.fetch(address).content))


def numbers_in(address):
    return [marked.number_in(frame) for frame in ImageSequence.Iterator(image(address))]


def stored(service, video):
    folder = service.data / "storage/media" / service.record(video["id"])["play_key"]
    return list(folder.glob("*-images/*"))


@pytest.mark.parametrize(
    "profile",
    [
        "web",
        ON_DEMAND,
        "mp4",
        long("webm"),
        long("flv"),
        long('{"extends": "mp4", "format": "ts"}'),
    ],
)
def test_a_time_gives_the_frame_that_plays_then(service, marked_clip, profile):
    video = service.convert(marked_clip(), profile=profile, trim='{"start": 1.001, "end": 13}')
    frames = (0, 119, 120, 301, 359)
    times = (f"{frame / RATE:.3f}" for frame in frames)
    assert [numbers_in(url(video, f"thumbnail.png?time={t}"))[0] - 30 for t in times] == [*frames]
    assert numbers_in(url(video, f"thumbnail.jpg?time={video['duration']}")) == [389]
    assert numbers_in(url(video, "animated.webp?start=7.1&end=9&fps=5")) == [*range(242, 300, 6)]


@pytest.mark.parametrize(
    ("name", "kind", "size"),
    [
        ("thumbnail.jpg?time=1", "JPEG", (320, 180)),
        ("thumbnail.webp?time=1&width=64", "WEBP", (64, 36)),
        ("thumbnail.png?time=1&height=45&width=900", "PNG", (80, 45)),
        ("thumbnail.jpg?time=1&width=900", "JPEG", (320, 180)),
        ("thumbnail.jpg?time=1&width=50&height=50&fit=crop", "JPEG", (50, 50)),
        ("thumbnail.jpg?time=1&width=50&height=70&fit=pad", "JPEG", (50, 70)),
        ("thumbnail.png?width=1", "PNG", (1, 1)),
        ("thumbnail.webp?height=90", "WEBP", (160, 90)),
        ("animated.gif?width=160&end=1", "GIF", (160, 90)),
    ],
)
def test_formats_and_sizes(video, name, kind, size):
    reply = media.fetch(url(video, name))
    found = Image.open(io.BytesIO(reply.content))
    assert (found.format, found.size) == (kind, size)
    assert reply.headers["Content-Type"] == f"image/{kind.lower()}"


def test_an_animated_preview_is_silent_and_lasts_as_long_as_its_range(video):
    [track] = media.probe(url(video, "animated.mp4?start=2&end=12&fps=15"))["streams"]
    assert (track["codec_name"], float(track["duration"])) == ("h264", pytest.approx(10, abs=0.1))
    frames = ImageSequence.Iterator(image(video["animated_url"]))
    seconds = sum(frame.convert("RGB").info["duration"] for frame in frames) / 1000
    assert seconds == pytest.approx(5, abs=0.15)


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("thumbnail.jpg?time=15", "time: the video ends at"),
        ("thumbnail.jpg?time=-1", "time"),
        ("thumbnail.jpg?time=nan", "time"),
        ("thumbnail.jpg?width=99999", "width"),
        ("thumbnail.jpg?width=9&fit=crop", "fit"),
        ("thumbnail.jpg?widht=9", "widht"),
        ("thumbnail.bmp", "format"),
        ("animated.webp?start=0&end=11", "at most 10 s"),
        ("animated.webp?start=3&end=2", "end"),
        ("animated.webp?start=20", "start: the video ends at"),
        ("animated.gif?width=641", "width"),
    ],
)
def test_a_bad_parameter_is_named(video, name, named):
    reply = requests.get(url(video, name))
    assert (reply.status_code, named in reply.json()["error"]["message"]) == (400, True)


def test_an_image_is_made_once_and_counted_and_commits_nothing(service, clip):
    video = service.convert(clip)
    first, second = (media.fetch(url(video, f"thumbnail.jpg?time={t}")) for t in (0.401, 0.41))
    [file], after = stored(service, video), service.get(video["id"])
    assert first.content == second.content == file.read_bytes()
    assert after["lock_version"] == video["lock_version"]
    assert after["stored_bytes"] == video["stored_bytes"] + len(first.content)
    assert not requests.get(first.url, headers={"If-None-Match": first.headers["ETag"]}).content
    file.unlink()
    assert media.fetch(first.url).content == first.content
    service.wait_until_saved()
    service.redis.flushall()
    service.when(video["id"], lambda video: video["stored_bytes"] == after["stored_bytes"])


def test_a_new_poster_trim_or_source_shows_at_once(service, coloured, clip):
    video = Video.of(service, coloured)

    def colours():
        names = "thumbnail.png?width=16", "thumbnail.png?time=0.5"
        return [name_of(image(video.url(name)).getpixel((4, 4))) for name in names]

    video.change("PUT", "/poster", json={"time": 1.5})
    assert colours() == ["lime", "red"]
    before = video["thumbnail_url"]
    assert media.fetch(before).headers["Cache-Control"] == "public, max-age=3600"
    video.change("PUT", "/poster", json={"time": 2.5})
    assert colours() == ["blue", "red"]
    assert media.fetch(before).headers["Cache-Control"] == "public, max-age=0"
    video.change("PUT", "/trim", json={"start": 1})
    assert colours() == ["blue", "lime"]
    # Two sizes of the last poster and one frame are left. What was cut or replaced has gone.
    service.until(lambda: len(stored(service, video)) == 3, 20)
    video.replace(clip)
    assert requests.get(video.url("thumbnail.jpg?time=1.5")).status_code == 400


def test_images_outlast_the_source_and_follow_privacy(service, coloured):
    video = Video.of(service, coloured)
    with mock.patch.object(settings(), "keep_sources_days", 0):
        service.until(lambda: video.ask("GET", "/source").status_code == 410)
    public = video.url("thumbnail.png?time=2.5")
    assert name_of(image(public).getpixel((4, 4))) == "blue"
    assert video.ask("PATCH", json={"private": True}).ok
    service.until(lambda: not service.record(video.id)["move"])
    assert (requests.get(public).status_code, stored(service, video)) == (403, [])
    signed = video["hls_url"].replace("master.m3u8", "thumbnail.png?time=2.5")
    assert name_of(image(signed).getpixel((4, 4))) == "blue"


def test_a_link_for_images_gives_only_the_times_that_its_signer_has_fixed(service, marked_clip):
    video = service.convert(marked_clip(), private="true", profile=ON_DEMAND)
    key_id, secret = (line.split("=")[1] for line in service.cli("key", "create").stdout.split())
    names = ["thumbnail.jpg?width=99", "thumbnail.jpg?time=2", "thumbnail.jpg?time=2.1"]
    names += ["animated.webp", "animated.gif?start=4&end=5", "animated.webp?start=4&end=6"]

    def signed(**claims):
        claims |= {"sub": video["id"], "exp": int(time.time()) + 600, "only": "images"}
        return f"{service.url}/play/{jwt.encode(claims, secret, headers={'kid': key_id})}/"

    def opened(address):
        replies = [requests.get(f"{address.rpartition('/')[0]}/{name}") for name in names]
        assert {reply.status_code for reply in replies} <= {200, 403}
        return [number for number, reply in enumerate(replies) if reply.ok]

    assert opened(video["hls_url"]) == [0, 1, 2, 3, 4, 5]
    assert opened(video["thumbnail_url"]) == opened(signed()) == [0]
    assert opened(video["animated_url"]) == [3]
    assert (opened(signed(time=2)), opened(signed(start=4, end=5))) == ([0, 1], [0, 3, 4])
    assert numbers_in(signed(time=2) + "thumbnail.jpg") == [59]
    assert numbers_in(signed(start=4, end=5) + "animated.webp")[0] == 119
    assert opened(signed(time="2")) == []


def test_endless_variants_get_bounded_work_and_storage(service, clip):
    video = service.convert(clip)

    def ask(width, viewer="crawler"):
        address = url(video, f"thumbnail.jpg?time=0&width={width}")
        return requests.get(address, headers={"User-Agent": viewer})

    with (
        mock.patch("jobs.images.MOST_IMAGES", 3),
        mock.patch.object(limits, "IMAGES", limits.Allowance("images", burst=4.5, pace=0.01)),
    ):
        replies = [ask(width) for width in range(10, 17)]
        assert [reply.status_code for reply in replies] == [200] * 5 + [503] * 2
        assert replies[-1].headers["Retry-After"]
        assert (ask(14).ok, ask(20, "another").ok) == (True, True)
    assert sorted(Image.open(io.BytesIO(f.read_bytes())).width for f in stored(service, video)) == [
        13,
        14,
        20,
    ]


def test_sound_alone_has_no_images(service, tmp_path):
    media.ffmpeg(media.tone(), tmp_path / "in.wav")
    video = service.convert(tmp_path / "in.wav")
    assert (video["thumbnail_url"], video["animated_url"]) == (None, None)
    reply = requests.get(video["hls_url"].replace("master.m3u8", "thumbnail.jpg"))
    assert (reply.status_code, reply.json()["error"]["code"]) == (404, "no_picture")


def test_an_image_that_cannot_be_made_is_an_error_and_no_long_wait(service, clip):
    video = service.convert(clip, profile="mp4")
    service.made(video["id"], "assemble-*/video.mp4")[0].write_bytes(b"lost")
    assert (
        requests.get(url(video, "thumbnail.jpg?time=0")).json()["error"]["code"] == "image_failed"
    )


@pytest.mark.long
def test_an_image_job_that_is_killed_costs_neither_its_worker_nor_the_dashboard(tmp_path, clip):
    ffmpeg = tmp_path / "ffmpeg"
    kill_the_job = 'for last; do :; done; case "$last" in */frames) kill -9 $PPID ;; esac'
    ffmpeg.write_text(f'#!/bin/sh\n{kill_the_job}\nexec ffmpeg "$@"\n')
    ffmpeg.chmod(0o755)
    with Service(tmp_path, workers=1, ffmpeg=ffmpeg) as real:
        video, workers = real.convert(clip, profile="mp4"), real.processes("worker")
        with pytest.raises(requests.Timeout):
            requests.get(url(video, "thumbnail.jpg?time=0"), timeout=2)
        real.until(lambda: real.redis.exists("rq:failed:reelq-viewers-thumbnails"), 20)
        assert real.call("GET", "/rq/0/data/jobs/all/failed/9/asc/1.json").ok
        assert real.convert(clip)["playable"]
        assert real.processes("worker") == workers
