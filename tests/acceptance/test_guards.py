"""No request or other server leaks a secret, fills the disk or holds the service."""

import base64
import json
import shutil
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import requests

from tests.harness.servers import http_server
from tests.harness.service import AUTH, Service, until
from tests.harness.slow import trickle

TUS = {"Tus-Resumable": "1.0.0"}
BYTES = TUS | {"Content-Type": "application/offset+octet-stream"}
JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "multipart/form-data; boundary=cut"}
FILE_PART = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
URL = "http://127.0.0.1:9/never-fetched.mp4"
MEGABYTE = bytes(2**20)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = {"allow_hosts": "127.0.0.1", "proxies": 1, "backoff_seconds": 0.1}
    impatient = {"http_timeout_seconds": 1, "min_bytes_per_second": 100_000}
    with Service(tmp_path_factory.mktemp("service"), **settings, **impatient) as running:
        yield running


@pytest.fixture(scope="module")
def trickled_webhook(service, clip):
    """Its 15 s pass while the other tests run."""
    start = b"HTTP/1.1 200 OK\r\nSlow: "
    with http_server(lambda exchange: trickle(exchange.connection, start)) as receiver:
        yield service.upload(clip, profile="audio", webhook_url=receiver.url)


pytestmark = pytest.mark.usefixtures("trickled_webhook")


def head_of(line, headers):
    lines = [f"{line} HTTP/1.1", "Host: x", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
    return "\r\n".join(lines).encode()


def connect(service):
    return socket.create_connection(("127.0.0.1", service.port), timeout=30)


def test_an_empty_token_file_opens_nothing(tmp_path):
    service = Service(tmp_path, workers=0, token="")
    service.data.mkdir()
    (service.data / "token").touch()
    with service:
        url = service.url
        refusals = [
            requests.get(f"{url}/api/videos", headers={"Authorization": "Bearer"}),
            requests.get(f"{url}/?token="),
            requests.post(f"{url}/sign-in", data={"token": " "}),
            requests.get(f"{url}/api/v2/jobs?api_key=", headers={"Zencoder-Api-Key": ""}),
            requests.post(f"{url}/api/v2/jobs", json={"api_key": ""}),
        ]
        assert [reply.status_code for reply in refusals] == [401] * 5
        fresh = {"Authorization": f"Bearer {(service.data / 'token').read_text().strip()}"}
        assert service.call("GET", "/api/videos", headers=fresh).ok


def test_an_import_keeps_private_videos_private(service, clip, tmp_path):
    def run(*lines, options=()):
        (tmp_path / "list.csv").write_text("\n".join(["id,path,private,author", *lines]))
        done = service.cli("import", tmp_path / "list.csv", "--profile", "audio", *options)
        return done.stdout.splitlines()[0], [line for line in done.stderr.splitlines() if line]

    def privacy(name):
        found = service.json("GET", f"/api/videos?external_id={name}")["videos"]
        return [video["private"] for video in found]

    values = [("a", "TRUE"), ("b", "no"), ("c", "maybe"), ("d", ""), ("d", "x")]
    summary, said = run(*(f"{name},{clip},{value},ann" for name, value in values))
    assert summary == "3 imported, 0 already there, 2 refused."
    assert [line.split(":")[0] for line in said[1:]] == ["line 4", "line 5"]
    assert said[0] == "These columns are not used: author."
    summary, said = run(*(f"{name},{clip},no" for name in "abe"), options=["--private"])
    assert summary == "1 imported, 1 changed, 1 already there, 0 refused."
    run(*(f"{name},{clip},no" for name in "abe"))
    assert [privacy(name) for name in "abcde"] == [[True], [True], [], [True], [True]]


@pytest.mark.parametrize("by", ["form", "tus"])
def test_an_uploader_cannot_choose_the_host_in_webhooks(service, clip, by):
    ours = {"X-Forwarded-Host": "videos.example", "X-Forwarded-Proto": "https"}
    theirs = {"Host": "a.example", "X-Forwarded-Host": "b.example", "X-Forwarded-Proto": "http"}
    data = clip.read_bytes()
    with http_server(lambda exchange: exchange.reply(204)) as receiver:
        terms = {"webhook_url": receiver.url, "profile": "audio"}
        ticket = service.json("POST", "/api/tickets", json=terms, headers=ours)["url"]
        url = ticket.replace("https://videos.example", service.url)
        if by == "form":
            assert requests.post(url, files={"file": data}, headers=theirs).ok
        else:
            begun = requests.post(url, headers=theirs | TUS | {"Upload-Length": str(len(data))})
            url = begun.headers["Location"].replace("http://b.example", service.url)
            assert requests.patch(url, data, headers=theirs | BYTES | {"Upload-Offset": "0"}).ok
        [event] = until(lambda: [e for e in receiver.seen if b"video.finished" in e.body])
    assert json.loads(event.body)["data"]["mp4_url"].startswith("https://videos.example/play/")


@pytest.mark.long
def test_a_source_that_trickles_is_given_up_on_and_resumed(service, clip):
    data = clip.read_bytes()

    def answer(exchange):
        if "Range" not in exchange.headers:
            exchange.reply(200, data[:100], {"Content-Length": len(data), "ETag": '"1"'})
            for byte in data[100:400]:
                trickle(exchange.connection, b"", bytes([byte]), times=1)
        else:
            start = int(exchange.headers["Range"][6:-1])
            span = f"bytes {start}-{len(data) - 1}/{len(data)}"
            exchange.reply(206, data[start:], {"Content-Range": span, "ETag": '"1"'})

    with http_server(answer) as origin:
        order = {"url": origin.url, "profile": "audio"}
        video = service.finished(service.json("POST", "/api/videos", json=order)["id"])
    [failure] = [e["error"] for e in service.events(video["id"]) if e["type"] == "step_failed"]
    assert (failure["code"], video["source_bytes"]) == ("too_slow", len(data))
    assert int(origin.seen[1].headers["Range"][6:-1]) > 100


def test_captions_with_a_great_many_blank_lines_are_accepted(service, clip):
    srt = "1\n0:00,000 --> 0:02,000\nA" + "\n" * 200_000 + "B\n\n2\n0:03,000 --> 0:04,000\nC\n"
    path = f"/api/videos/{service.convert(clip, profile='audio')['id']}/captions"
    video = service.json("POST", path, files={"file": srt}, data={"language": "en"})
    [url] = [output["url"] for output in video["outputs"] if output["role"] == "captions"]
    assert "\nA\nB\n" in requests.get(url).text


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


def job(**output):
    return json.dumps({"input": URL, "outputs": [output]})


HOSTILE_JSON = {
    "a million profiles": ("/api/videos", json.dumps({"url": URL, "profile": [1] * 10**6})),
    "many profiles": ("/api/tickets", json.dumps({"profile": [1] * 20_000})),
    "many keys": ("/api/tickets", json.dumps(dict.fromkeys(map(str, range(20_000))))),
    "a huge key": ("/api/tickets", json.dumps({"k" * 10**6: 1})),
    "a huge profile name": ("/api/tickets", json.dumps({"profile": "p" * 10**6})),
    "many wrong rungs": ("/api/tickets", json.dumps({"profile": {"rungs": [1] * 20_000}})),
    "deep metadata": ("/api/tickets", f'{{"metadata": {nested(600)}}}'),
    "a deep job": ("/api/v2/jobs", nested(5000)),
    "a million streams": ("/api/v2/jobs", job(streams=[1] * 10**6)),
    "many times": ("/api/v2/jobs", job(thumbnails={"times": ["x"] * 20_000})),
    "a huge format": ("/api/v2/jobs", job(format="f" * 10**6)),
    "a huge time code": ("/api/v2/jobs", job(start_clip="1:" * 10**6 + "1")),
}


def assert_short_refusal(reply, *statuses):
    assert (reply.status_code in statuses, len(reply.content) < 1000) == (True, True), reply.text[
        :300
    ]


@pytest.mark.parametrize("kind", HOSTILE_JSON)
def test_huge_or_deep_json_gets_a_short_refusal(service, kind):
    path, body = HOSTILE_JSON[kind]
    assert_short_refusal(service.call("POST", path, data=body, headers=JSON), 400, 422)
    assert_short_refusal(requests.post(service.url + path, body, headers=JSON), 401, 422)


@pytest.mark.parametrize("field", ["profile", "metadata"])
@pytest.mark.parametrize("depth", [150, 600, 3000])
def test_deep_json_in_a_form_or_tus_metadata_gets_a_short_refusal(service, clip, field, depth):
    assert_short_refusal(service.post_file(clip, **{field: nested(depth)}), 400)
    metadata = f"{field} {base64.b64encode(nested(depth).encode()).decode()}"
    headers = TUS | {"Upload-Length": "1", "Upload-Metadata": metadata}
    assert_short_refusal(service.call("POST", "/api/uploads", headers=headers), 400)


def test_the_fields_of_a_form_are_limited_together(service, clip):
    fields = {f"field{number}": "x" * 2**20 for number in range(5)}
    assert_short_refusal(service.post_file(clip, **fields), 413)


@pytest.mark.parametrize(
    ("line", "headers", "start"),
    [
        ("POST /sign-in", {"Content-Type": "application/x-www-form-urlencoded"}, b"token="),
        ("POST /api/v2/jobs", JSON, b"{"),
        ("POST /api/videos/1/captions", AUTH | FORM, FILE_PART),
    ],
    ids=["sign-in", "zencoder", "captions"],
)
def test_a_client_that_stalls_in_its_body_gets_408(service, line, headers, start):
    with connect(service) as connection:
        connection.sendall(head_of(line, headers | {"Content-Length": 1000}) + start)
        assert b" 408 " in connection.recv(100)


def test_a_client_that_trickles_its_body_is_cut_off(service):
    start = head_of("POST /api/v2/jobs", JSON | {"Content-Length": 10**6})
    with connect(service) as connection, pytest.raises(ConnectionError):
        trickle(connection, start)


def send_until_answered(service, line, headers, start=b""):
    """The status of the reply to a chunked body that ends only when there is one, or at 2 GB."""
    answered = threading.Event()

    def send():
        with suppress(OSError):
            connection.sendall(head_of(line, AUTH | headers | {"Transfer-Encoding": "chunked"}))
            for piece in [start + MEGABYTE, *[MEGABYTE] * 2000, b""]:
                if not answered.is_set():
                    connection.sendall(b"%x\r\n%b\r\n" % (len(piece), piece))

    with connect(service) as connection:
        threading.Thread(target=send, daemon=True).start()
        status = int(connection.recv(100).split()[1])
        answered.set()
    return status


def test_no_upload_passes_the_reserve(tmp_path):
    def post_form(_):
        return send_until_answered(service, "POST /api/videos", FORM, FILE_PART)

    reserve = shutil.disk_usage(tmp_path).free - 300 * 2**20
    with Service(tmp_path, workers=0, min_free_bytes=reserve) as service:
        begun = service.call("POST", "/api/uploads", headers=TUS | {"Upload-Length": "9"})
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(post_form, range(3))) == [507] * 3
        until(lambda: service.files("scratch") == [])
        with tempfile.TemporaryFile(dir=tmp_path) as filler:
            while shutil.disk_usage(tmp_path).free > reserve - 100 * 2**20:
                filler.write(MEGABYTE)
            form = {"files": {"file": "1"}, "data": {"language": "en"}}
            captions = service.call("POST", "/api/videos/1/captions", **form)
            headers = AUTH | BYTES | {"Upload-Offset": "0"}
            patch = requests.patch(begun.headers["Location"], b"1234", headers=headers)
    assert (captions.status_code, patch.status_code) == (507, 507)


def test_a_receiver_that_trickles_its_headers_gets_15_seconds_in_all(service, trickled_webhook):
    path = f"/api/videos/{trickled_webhook}/webhooks"
    log = until(lambda: [d for d in service.json("GET", path)["deliveries"] if d["tries"]], 45)
    first = log[0]["tries"][0]
    assert (first["status"], first["error"]) == (None, "The server did not answer in 15 s.")
