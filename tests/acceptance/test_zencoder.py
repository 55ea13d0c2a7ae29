"""Zencoder's own clients, unmodified, against /api/v2/."""

import hashlib
import json
import re
import subprocess

import pytest
import requests
from PIL import Image
from zencoder import Zencoder

from tests.harness import marked, media
from tests.harness.cases import long
from tests.harness.servers import http_server, serving
from tests.harness.service import ROOT, SETTLED, TOKEN


@pytest.fixture
def client(service):
    client = Zencoder(TOKEN, base_url=f"{service.url}/api/v2/")
    client.service = service
    return client


@pytest.fixture
def source(marked_clip):
    with serving(marked_clip(seconds=5)) as server:
        yield f"{server.url}/in.mov"


@pytest.fixture
def site(tmp_path):
    """Takes files and notifications, but nothing under /broken."""

    def answer(exchange):
        if exchange.command == "PUT" and not exchange.path.startswith("/broken"):
            file = tmp_path / exchange.path.lstrip("/")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(exchange.body)
        exchange.reply(500 if exchange.path.startswith("/broken") else 200)

    with http_server(answer) as server:
        yield server


def ended(client, job_id):
    client.service.until(lambda: client.job.progress(job_id).body["state"] in SETTLED)
    return client.job.details(job_id).body["job"]


def assert_describes(shown, file):
    probed = media.probe(file)
    picture, sound = probed["streams"]
    assert (shown["format"], shown["frame_rate"], shown["channels"]) == ("mpeg4", 29.97, "1")
    assert shown["audio_sample_rate"] == int(sound["sample_rate"])
    assert shown["md5_checksum"] == hashlib.md5(file.read_bytes()).hexdigest()
    assert shown["file_size_in_bytes"] == file.stat().st_size
    for kind, part in (("video", picture), ("audio", sound), ("total", probed["format"])):
        assert shown[f"{kind}_bitrate_in_kbps"] == pytest.approx(
            int(part["bit_rate"]) / 1000, abs=2
        )


def test_a_job_from_creation_to_its_notifications(client, source, site, tmp_path, marked_clip):
    thumbnails = {"label": "strip", "number": 2, "size": "80x80", "base_url": f"{site.url}/thumbs"}
    square = {
        **thumbnails,
        "label": "square",
        "number": 1,
        "aspect_mode": "crop",
        "filename": "s-{{size}}",
    }
    outputs = [
        {
            "label": "small",
            "size": "160x160",
            "video_bitrate": 200,
            "base_url": site.url,
            "filename": "a.mp4",
            "thumbnails": [thumbnails, square],
        },
        {
            "label": "cut",
            "url": f"{site.url}/broken/b.webm",
            "secondary_url": f"{site.url}/b.webm",
            "start_clip": "00:00:01.0",
            "clip_length": 2,
            "notifications": [
                {"url": f"{site.url}/output", "format": "json", "headers": {"X-Site": "1"}}
            ],
        },
    ]
    created = client.job.create(
        source,
        outputs=outputs,
        options={"pass_through": "42", "notifications": [f"{site.url}/job"]},
    )
    assert created.code == 201
    assert [output["label"] for output in created.body["outputs"]] == ["small", "cut"]
    job = ended(client, created.body["id"])
    small, cut = job["output_media_files"]
    assert (job["state"], job["pass_through"], job["input_media_file"]["width"]) == (
        "finished",
        "42",
        320,
    )
    assert (small["url"], small["width"], small["height"]) == (f"{site.url}/a.mp4", 160, 90)
    assert small["file_size_bytes"] == (tmp_path / "a.mp4").stat().st_size
    assert (cut["url"], cut["backup_server_used"], cut["video_codec"]) == (
        f"{site.url}/b.webm",
        True,
        "vp9",
    )
    assert [number for number, _ in marked.read(str(tmp_path / "b.webm"), 0)[0]] == list(
        range(30, 90)
    )
    stills = {"frame_0000.png": (80, 45), "frame_0001.png": (80, 45), "s-80x80.png": (80, 80)}
    for still, (name, size) in zip(job["thumbnails"], stills.items(), strict=True):
        assert (still["url"], still["width"], still["height"]) == (
            f"{site.url}/thumbs/{name}",
            *size,
        )
        with Image.open(tmp_path / "thumbs" / name) as image:
            assert (image.format, image.size) == ("PNG", size)
    assert len({still["id"] for still in job["thumbnails"]}) == 3
    for shown, file in (
        (small, tmp_path / "a.mp4"),
        (job["input_media_file"], marked_clip(seconds=5)),
    ):
        assert_describes(shown, file)
    assert client.output.details(cut["id"]).body == cut
    assert client.output.progress(cut["id"]).body == {"state": "finished", "progress": 100}
    assert client.input.progress(job["input_media_file"]["id"]).body == {"state": "finished"}
    assert client.job.list().body[0] == {"job": job}
    assert client.job.cancel(job["id"]).code == client.job.resubmit(job["id"]).code == 409

    client.service.until(lambda: len([e for e in site.seen if e.command == "POST"]) == 2)
    told = {e.path: (json.loads(e.body), e.headers) for e in site.seen if e.command == "POST"}
    assert (told["/job"][0]["job"]["pass_through"], len(told["/job"][0]["outputs"])) == ("42", 2)
    groups = told["/job"][0]["outputs"][0]["thumbnails"]
    assert [(group["label"], len(group["images"])) for group in groups] == [
        ("strip", 2),
        ("square", 1),
    ]
    assert (told["/output"][0]["output"], told["/output"][1]["X-Site"]) == (cut, "1")


@pytest.mark.parametrize(
    ("format", "delivered"),
    [
        ("ts", True),
        long("mp4", True),
        long("ts", False),
        long("mp4", False),
    ],
)
def test_segmented_outputs_and_their_playlist(
    client, source, site, tmp_path, marked_clip, format, delivered
):
    def place(path):
        return {"url": f"{site.url}/{path}"} if delivered else {"filename": path}

    segmented = {"type": "segmented", "format": format, "keyframe_interval": 20}
    segmented |= {"segment_seconds": 2.5} if format == "ts" else {}
    streams = [
        {"path": path, "bandwidth": 500} for path in ("high/index.m3u8", "low.m3u8", "hd.m3u8")
    ]
    outputs = [
        {"type": "playlist", "streams": streams, **place("all.m3u8")},
        {**segmented, **place("high/index.m3u8")},
        {**segmented, "width": 192, **place("low.m3u8")},
        {**segmented, "skip": {"min_size": "1280x720"}, **place("hd.m3u8")},
    ]
    made = ended(client, client.job.create(source, outputs=outputs).body["id"])[
        "output_media_files"
    ]
    assert [output["state"] for output in made] == ["finished"] * 3 + ["skipped"]
    playlist = tmp_path / "all.m3u8" if delivered else made[0]["url"]
    assert [track["width"] for track in media.tracks(playlist, "video")] == [320, 192]
    assert marked.check(marked_clip(seconds=5), playlist) == []
    if (format, delivered) == ("ts", True):
        assert re.findall(r"EXTINF:(.*),\n(.*)", (tmp_path / "low.m3u8").read_text())[1] == (
            "2.002000",
            "low-00002.ts",
        )
        assert [number for number, _ in marked.read(str(tmp_path / "low-00002.ts"), 0)[0]] == list(
            range(60, 120)
        )
    elif delivered:  # Nothing else has a name that the next job's files could take.
        folder = r"[0-9a-f]{20}-output3"
        assert [
            n for n in sorted(f.name for f in tmp_path.iterdir()) if not re.fullmatch(folder, n)
        ] == ["all.m3u8", "high", "low.m3u8"]


def test_an_output_for_an_old_phone(client, source, site, tmp_path):
    Image.new("RGB", (8, 8), "red").save(tmp_path / "logo.png")
    with serving(tmp_path / "logo.png") as logo:
        output = {
            "url": f"{site.url}/a.mp4",
            "size": "160x160",
            "aspect_mode": "pad",
            "h264_profile": "baseline",
            "h264_level": 1.3,
            "frame_rate": 15,
            "keyframe_interval": 20,
            "audio_sample_rate": 22050,
            "audio_channels": 2,
            "watermarks": [{"url": logo.url, "x": "-0", "y": 10, "width": "25%"}],
        }
        original = {"type": "transfer-only", "url": f"{site.url}/original.mov"}
        job = ended(client, client.job.create(source, outputs=[output, original]).body["id"])
    assert (job["state"], (tmp_path / "original.mov").read_bytes()) == (
        "finished",
        media.fetch(source).content,
    )
    probed = media.probe(tmp_path / "a.mp4", "-show_packets")
    picture, sound = probed["streams"]
    wanted = {
        "profile": "Constrained Baseline",
        "level": 13,
        "width": 160,
        "height": 160,
        "r_frame_rate": "15/1",
    }
    assert {name: picture[name] for name in wanted} == wanted
    assert (sound["sample_rate"], sound["channels"]) == ("22050", 2)
    flags = [packet["flags"] for packet in probed["packets"] if packet["stream_index"] == 0]
    assert [number for number, flag in enumerate(flags) if "K" in flag] == [0, 20, 40, 60]
    frame = media.frame(tmp_path / "a.mp4", 1, (160, 160))
    assert all(media.near(frame.getpixel((x, y)), (0, 0, 0)) for x in (5, 150) for y in (25, 135))
    assert all(media.near(frame.getpixel(at), (255, 0, 0), 25) for at in ((124, 49), (156, 80)))


def test_a_browser_may_ask_and_a_mock_makes_nothing(service):
    asking = {
        "Origin": "https://site.example",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "zencoder-api-key",
    }
    allowed = requests.options(f"{service.url}/api/v2/jobs", headers=asking).headers
    assert "zencoder-api-key" in allowed["Access-Control-Allow-Headers"].lower()
    before = service.json("GET", "/api/videos")["total"]
    request = {"api_key": TOKEN, "input": "http://127.0.0.1:9/a.mp4", "mock": True}
    for fields, status in (
        ({}, 201),
        ({"outputs": {"hint": True}}, 422),
        ({"api_key": "wrong"}, 401),
    ):
        reply = requests.post(f"{service.url}/api/v2/jobs", data=json.dumps(request | fields))
        assert (reply.status_code, reply.headers["Access-Control-Allow-Origin"]) == (status, "*")
        assert reply.json().get("id") is None
    assert service.json("GET", "/api/videos")["total"] == before


def test_a_failed_job_says_why_and_can_be_resubmitted(client, clip):
    with http_server(
        lambda e: e.reply(404) if len(e.server.seen) == 1 else e.reply(200, clip.read_bytes())
    ) as server:
        job = ended(client, client.job.create(server.url).body["id"])
        assert (job["state"], job["input_media_file"]["error_class"]) == (
            "failed",
            "SourceNotFoundError",
        )
        assert client.job.resubmit(job["id"]).code == 204
        assert media.tracks(ended(client, job["id"])["output_media_files"][0]["url"], "video")


def test_the_node_client(service):
    script = """
        const [key, base] = process.argv.slice(1);
        const client = new (require("zencoder"))(key, base);
        (async () => {
          const { data: { id, outputs } } = await client.Job.create({ input: "http://127.0.0.1:9/a.mp4" });
          await client.Job.cancel(id);
          const input = (await client.Job.details(id)).data.job.input_media_file;
          const replies = await Promise.all([client.Job.progress(id), client.Output.details(outputs[0].id), client.Input.details(input.id)]);
          const missing = await client.Job.details(1).catch((error) => error.code);
          console.log(JSON.stringify([...replies.map(({ data }) => data.state), (await client.Job.list()).data[0].job.id === id, missing]));
        })();
    """
    said = subprocess.check_output(
        ["node", "-e", script, TOKEN, f"{service.url}/api/v2"], cwd=ROOT / "tests/clients"
    )
    assert json.loads(said) == ["cancelled", "cancelled", "cancelled", True, 404]
