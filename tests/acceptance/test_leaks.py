"""With default settings, nobody gets more than they were given, and nothing is lost."""

import io
import os
import re
import threading
import time
from unittest import mock

import jwt
import pytest
import requests
from PIL import Image

from jobs.chores import retention
from reelq.packaging import captions
from reelq.playback import tracks
from reelq.state import keys, timers
from reelq.storage import offload
from tests.harness import media
from tests.harness.inline import Inline
from tests.harness.servers import http_server, s3_server

IMAGES = ("poster.jpg", "frame_0000.jpg", "gif.preview.gif")
STREAM = (
    *IMAGES,
    "master.m3u8",
    "storyboard.vtt",
    "storyboard-0.jpg",
    "captions-de.vtt",
    "transcript.txt",
)
EVERYTHING = (*STREAM, "video.mp4")


@pytest.fixture(scope="module")
def private(service, clip):
    video = service.convert(clip, private="true", profile='[{"stills": [{"count": 1}]}, "gif"]')
    return service.add_captions(video["id"], "de").json()


def opened_by(url):
    """The files that the URL's token gives."""
    base = url.rpartition("/")[0].replace("/embed", "/play/" + url.rpartition("/")[2])
    return {name for name in EVERYTHING if requests.get(f"{base}/{name}").ok}


@pytest.mark.parametrize(
    ("field", "opens"),
    [
        ("poster_url", IMAGES),
        ("storyboard_url", ("storyboard.vtt", "storyboard-0.jpg")),
        ("transcript_url", ("captions-de.vtt", "transcript.txt")),
        ("hls_url", STREAM),
        ("embed_url", STREAM),
        ("mp4_url", EVERYTHING),
    ],
)
def test_each_url_of_a_private_video_grants_only_what_it_is_for(private, field, opens):
    assert opened_by(private[field]) == set(opens)


def test_a_link_for_images_opens_no_segment_and_no_player(service, private):
    token, segment = (
        private["poster_url"].split("/")[-2],
        media.listed(media.listed(private["hls_url"])[0])[0],
    )
    urls = (
        segment.replace(private["hls_url"].split("/")[-2], token),
        f"{service.url}/embed/{token}/source.json",
    )
    assert [requests.get(url).json()["error"]["code"] for url in urls] == ["images_only"] * 2
    assert opened_by(private["poster_url"].replace("i.", ".", 1)) == set()


def test_a_site_signs_for_images_only(service, private):
    key_id, secret = (line.split("=")[1] for line in service.cli("key", "create").stdout.split())
    claims = {
        "sub": private["id"],
        "exp": int(time.time()) + 600,
        "only": "images",
        "download": True,
    }
    assert opened_by(
        f"{service.url}/play/{jwt.encode(claims, secret, headers={'kid': key_id})}/"
    ) == set(IMAGES)


def test_a_list_signs_as_it_is_asked_to(service, private):
    [video] = service.json(
        "GET", f"/api/videos?download=false&expires_in=60&search={private['id']}"
    )["videos"]
    urls = [video["hls_url"], video["embed_url"], *(file["url"] for file in video["outputs"])]
    assert (video["mp4_url"], set().union(*map(opened_by, urls))) == (None, set(STREAM))
    assert {url.rpartition("/")[2] for url in urls} > set(IMAGES)
    assert all(int(re.search(r"\.(\d{10})\.", url)[1]) <= time.time() + 61 for url in urls)


@pytest.mark.parametrize("query", ["tenant=acme", "externalId=1", "state=failed&state=finished"])
def test_an_unknown_or_repeated_filter_is_refused_by_name(service, private, query):
    for path in ("/api/videos", f"/api/videos/{private['id']}"):
        reply = service.call("GET", f"{path}?{query}")
        assert (reply.status_code, query.split("=")[0] in reply.json()["error"]["message"]) == (
            400,
            True,
        )


def test_a_drones_position_is_not_published(service, tmp_path):
    reading = "F/2.8, SS 500.00, ISO 100, EV 0, GPS (-30.1234, 12.6543, 19), D 4.20m, H 15.30m"
    (tmp_path / "a.srt").write_text(f"1\n00:00:00,000 --> 00:00:01,000\n{reading}\n")
    media.ffmpeg(
        f"{media.pattern()} -i {tmp_path}/a.srt {media.X264} -c:s mov_text", tmp_path / "drone.mp4"
    )
    video = service.convert(tmp_path / "drone.mp4")
    assert (video["transcript_url"], "captions" in str(video["outputs"])) == (None, False)
    assert (
        "holds data" in video["warnings"][0],
        b"30.1234" in media.fetch(video["mp4_url"]).content,
    ) == (True, False)


def test_cues_come_back_as_they_were_sent(service, clip):
    video = service.convert(clip, profile="audio", name="lengthy")
    service.add_captions(video["id"], "de")
    path = f"/api/videos/{video['id']}/captions"
    service.json(
        "PUT",
        f"{path}/captions-de.vtt",
        json={"cues": [{"start": 0, "end": 1, "text": "if a<c and b>d"}]},
    )
    assert service.json("GET", f"{path}/captions-de.vtt")["cues"][0]["text"] == "if a<c and b>d"
    srt = b"1\n00:00:00,100 --> 999:99:00,000\nEndless\n"
    added = service.json("POST", path, files={"file": srt}, data={"language": "de"})
    service.work()
    assert media.fetch(added["transcript_url"]).text == "Endless\n"
    assert service.json("GET", "/api/videos?search=endless")["videos"][0]["said"]["time"] == 0.1


def test_one_bad_video_fails_no_list_and_no_chore_for_others(service, clip):
    bad, good = (service.convert(clip, profile="audio")["id"] for _ in range(2))
    for video_id in (bad, good):
        service.add_captions(video_id, "sv")
    with mock.patch(
        "reelq.playback.tracks.stored",
        side_effect=[RuntimeError, b"WEBVTT\n\n00:00:00.000 --> 00:00:01.000\nsv\n"],
    ):
        service.run(retention.changed_videos)
    assert [video["id"] for video in service.json("GET", "/api/videos?search=sv")["videos"]] == [
        good
    ]
    [file] = (service.data / "storage/videos" / good).glob("captions-*/*")
    file.write_bytes(b"WEBVTT\n\n\xff")
    tracks._results.clear()
    [found] = service.json("GET", "/api/videos?search=sv")["videos"]
    assert (found["id"], found["said"]) == (good, None)


def test_no_request_parses_a_long_track_on_the_event_loop(service, clip):
    """bench/event_loop.py times the loop. Here, nothing that grows with the cues may run on it."""
    video_id = service.convert(clip, profile="audio")["id"]
    path, on_the_loop, beside = f"/api/videos/{video_id}/captions", [], threading.local()
    srt = "".join(f"{n}\n00:00:00,{n:03} --> 00:00:00,{n + 1:03}\nword{n}\n\n" for n in range(900))

    def runner(work):
        with mock.patch.object(beside, "is_it", True, create=True):
            return work()

    def noting(cls, *values, make=captions.Cue.__new__, **named):
        on_the_loop.extend(() if hasattr(beside, "is_it") else [values])
        return make(cls, *values, **named)

    with (
        mock.patch.object(offload.compute, "runner", runner),
        mock.patch.object(captions.Cue, "__new__", noting),
    ):
        video = service.json("POST", path, files={"file": srt}, data={"language": "fi"})
        service.json(
            "PUT", f"{path}/captions-fi.vtt", json=service.json("GET", f"{path}/captions-fi.vtt")
        )
        service.work()
        for url in (video["transcript_url"], media.output_url(video, "captions-fi.vtt")):
            assert "word899" in media.fetch(url).text
        assert service.json("GET", "/api/videos?search=word899")["videos"][0]["said"]
        assert "word899" in service.call("GET", "/?search=word899").text
    assert on_the_loop == []


def test_a_huge_poster_is_decoded_alone_and_never_copied_whole(service, clip):
    """bench/event_loop.py measures the memory."""
    video_id, content, sizes = service.convert(clip, profile="audio")["id"], io.BytesIO(), []
    Image.new("1", (8000, 8000), 1).save(content, "PNG")

    def noting(image, made, new=Image.Image._new):
        sizes.append(made.size[0] * made.size[1])
        return new(image, made)

    with (
        mock.patch.object(
            offload.decode_image, "runner", side_effect=lambda work: work()
        ) as runner,
        mock.patch.object(Image.Image, "_new", noting),
    ):
        video = service.json(
            "PUT", f"/api/videos/{video_id}/poster", files={"file": content.getvalue()}
        )
    poster = Image.open(io.BytesIO(media.fetch(video["poster_url"]).content))
    assert (poster.size, poster.getpixel((9, 9))) == ((1920, 1920), (255, 255, 255))
    assert (runner.call_count, offload.decode_image.count, max(sizes) <= 2 * 2000 * 2000) == (
        1,
        1,
        True,
    )


@pytest.mark.long
def test_a_store_that_cannot_copy_in_parts_makes_a_video_private_and_a_failure_shows(
    tmp_path, clip
):
    """Google Cloud Storage lacks UploadPartCopy, which boto3 would use from 8 MiB."""

    def relay(exchange):
        if "x-amz-copy-source" in exchange.headers and (
            "partNumber" in exchange.path or store.refuses
        ):
            return exchange.reply(400, b"<Error><Code>NotImplemented</Code></Error>")
        reply = exchange.forward(s3.meta.endpoint_url)
        return exchange.reply(
            reply.status_code, reply.content, {k.title(): v for k, v in reply.headers.items()}
        )

    def public_files():
        return s3.list_objects_v2(Bucket="videos", Prefix="media/")["KeyCount"]

    with (
        s3_server("videos") as s3,
        http_server(relay) as store,
        Inline(tmp_path, storage="s3://videos", AWS_ENDPOINT_URL=store.url) as service,
    ):
        store.refuses = True
        video = service.convert(clip, profile="mp4", name="exposed")
        [key] = (
            o["Key"]
            for o in s3.list_objects_v2(Bucket="videos")["Contents"]
            if o["Key"].endswith("video.mp4")
        )
        s3.put_object(Bucket="videos", Key=key, Body=(large := os.urandom(9 * 2**20)))
        service.json("PATCH", f"/api/videos/{video['id']}", json={"private": True})
        assert (
            "cannot be moved"
            in service.when(video["id"], lambda video: video["warnings"])["warnings"][0]
        )
        assert re.search("not complete.*exposed", service.call("GET", "/status").text, re.DOTALL)

        store.refuses = False
        timers.start(keys.MOVING, video["id"], 0)
        video = service.when(video["id"], lambda video: not video["warnings"])
        assert (public_files(), media.fetch(video["mp4_url"]).content == large) == (0, True)
