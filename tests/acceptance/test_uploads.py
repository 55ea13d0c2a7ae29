"""Resumable uploads and tickets."""

import itertools
import signal
import socket
import subprocess

import pytest
import requests
from tusclient.client import TusClient

from tests.harness.service import AUTH, ROOT, TOKEN, Service, send, until

TUS = {"Tus-Resumable": "1.0.0"}
BYTES = TUS | {"Content-Type": "application/offset+octet-stream"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("service"), web_processes=2) as running:
        yield running


def begin(url, size, headers=AUTH):
    reply = requests.post(url, headers=headers | TUS | {"Upload-Length": str(size)})
    assert reply.status_code == 201, reply.text
    return reply.headers["Location"]


def patch(upload, offset, data, headers=AUTH):
    return requests.patch(upload, data, headers=headers | BYTES | {"Upload-Offset": str(offset)})


def head(upload):
    return requests.head(upload, headers=AUTH | TUS)


def sending(service, upload, size):
    """A connection on which a PATCH has begun."""
    headers = AUTH | BYTES | {"Upload-Offset": 0, "Content-Length": size, "Host": "x"}
    lines = [
        f"PATCH {upload.removeprefix(service.url)} HTTP/1.1",
        *(f"{k}: {v}" for k, v in headers.items()),
    ]
    connection = socket.create_connection(("127.0.0.1", service.port))
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


def stored_source(service, video_id):
    service.finished(video_id)
    [source] = (service.data / "storage/videos" / video_id).glob("*/source")
    return source.read_bytes()


def test_tuspy_resumes_across_a_restart(service, clip):
    client = TusClient(f"{service.url}/api/uploads", headers=AUTH)
    with clip.open("rb") as file:
        metadata = {"filename": "héllo.mp4", "external_id": "tuspy", "filetype": "video/mp4"}
        first = client.uploader(file_stream=file, chunk_size=9000, metadata=metadata)
        first.upload(stop_at=18000)
        send(service.processes("web"), signal.SIGKILL)
        service.wait_until_healthy()
        second = client.uploader(file_stream=file, chunk_size=9000, url=first.url)
        assert second.offset == 18000
        second.upload()
    [video] = service.json("GET", "/api/videos?external_id=tuspy")["videos"]
    assert (video["name"], video["id"]) == ("héllo.mp4", head(first.url).headers["Reelq-Video-Id"])
    assert stored_source(service, video["id"]) == clip.read_bytes()


def test_tus_js_client_uploads_with_a_ticket(service, clip):
    ticket = service.json("POST", "/api/tickets", json={"external_id": "js"})
    script = """
        const [endpoint, path] = process.argv.slice(1);
        const options = { endpoint, chunkSize: 20000, metadata: { external_id: "mine" }, onError(error) { throw error; } };
        new (require("tus-js-client").Upload)(require("fs").readFileSync(path), options).start();
    """
    subprocess.run(
        ["node", "-e", script, ticket["url"], clip], cwd=ROOT / "tests/clients", check=True
    )
    [video] = service.json("GET", "/api/videos?external_id=js")["videos"]
    assert stored_source(service, video["id"]) == clip.read_bytes()


def test_what_arrived_before_a_connection_dropped_is_kept(service, clip):
    data = clip.read_bytes()
    upload = begin(f"{service.url}/api/uploads", len(data))
    with sending(service, upload, len(data)) as connection:
        connection.sendall(data[:10_000])
    until(lambda: head(upload).headers["Upload-Offset"] == "10000")
    reply = patch(upload, 10_000, data[10_000:])
    assert stored_source(service, reply.headers["Reelq-Video-Id"]) == data


def test_a_killed_server_keeps_what_a_running_request_had_sent(service, clip):
    data = clip.read_bytes() + (2**20 + 8).to_bytes(4) + b"free" + bytes(2**20)
    upload = begin(f"{service.url}/api/uploads", len(data))
    with sending(service, upload, len(data)) as connection:
        for start in (0, 2**18):
            connection.sendall(data[start : start + 2**18])
            until(lambda end=start + 2**18: head(upload).headers["Upload-Offset"] == str(end), 20)
        send(service.processes("web"), signal.SIGKILL)
    service.wait_until_healthy()
    reply = patch(upload, 2**19, data[2**19 :])
    assert stored_source(service, reply.headers["Reelq-Video-Id"]) == data


def test_a_patch_costs_redis_the_same_however_many_came_before(service):
    upload = begin(f"{service.url}/api/uploads", 1000)
    key = f"reelq:tus:{upload.rpartition('/')[2]}"

    def bytes_sent_to_redis(offset):
        with service.redis.monitor() as commands:
            assert patch(upload, offset, b"x").ok
            service.redis.echo("end")
            seen = itertools.takewhile(lambda c: c["command"] != "ECHO end", commands.listen())
            return sum(len(each["command"]) for each in seen if key in each["command"])

    first = bytes_sent_to_redis(0)
    assert all(patch(upload, offset, b"x").ok for offset in range(1, 100))
    assert 0 < bytes_sent_to_redis(100) < 1.1 * first


def test_a_dropped_form_upload_makes_no_video(service, clip):
    request = requests.Request(
        "POST", service.url, files={"file": clip.read_bytes()}, data={"external_id": "dropped"}
    ).prepare()
    headers = AUTH | dict(request.headers) | {"Host": "x"}
    lines = ["POST /api/videos HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items())]
    with socket.create_connection(("127.0.0.1", service.port)) as connection:
        connection.sendall("\r\n".join([*lines, "", ""]).encode() + request.body[:-2000])
        connection.shutdown(socket.SHUT_WR)
        assert b" 400 " in connection.recv(100)
    assert service.json("GET", "/api/videos?external_id=dropped")["videos"] == []


def test_the_protocol_is_held_to(service):
    options = requests.options(f"{service.url}/api/uploads").headers
    assert options["Tus-Extension"] == "creation,termination,expiration"
    upload = begin(f"{service.url}/api/uploads/", 10)
    assert patch(upload, 0, b"1234").headers["Upload-Offset"] == "4"
    assert "GMT" in head(upload).headers["Upload-Expires"]
    refusals = [
        patch(upload, 0, b"1234"),
        patch(upload, 4, b"too many bytes"),
        patch(upload, 4, b"56", headers={}),
        requests.patch(upload, b"56", headers=AUTH | TUS | {"Upload-Offset": "4"}),
        requests.head(upload, headers=AUTH),
    ]
    assert [reply.status_code for reply in refusals] == [409, 413, 401, 415, 412]
    video_id = head(upload).headers["Reelq-Video-Id"]
    assert requests.delete(upload, headers=AUTH | TUS).status_code == 204
    assert head(upload).status_code == 404
    assert not (service.data / "storage/videos" / video_id).exists()


def test_a_ticket_is_for_one_video_of_a_capped_size(service, clip):
    data = clip.read_bytes()
    url = service.json("POST", "/api/tickets", json={"max_bytes": len(data), "priority": "high"})[
        "url"
    ]
    assert TOKEN not in url
    assert requests.post(url, files={"file": data + b"!"}).status_code == 413
    assert (
        requests.post(url, headers=TUS | {"Upload-Length": str(len(data) + 1)}).status_code == 413
    )
    reply = requests.post(url, files={"file": data}, data={"priority": "low"})
    assert (list(reply.json()), reply.headers["Access-Control-Allow-Origin"]) == (["id"], "*")
    assert service.get(reply.json()["id"])["priority"] == "high"
    assert requests.post(url, files={"file": data}).status_code == 409
    service.call("DELETE", f"/api/videos/{reply.json()['id']}")
    assert requests.post(url, files={"file": data}).status_code == 404


def test_a_ticket_works_until_it_expires(service, clip):
    url = service.json("POST", "/api/tickets", json={"expires_in": 3})["url"]
    assert begin(url, clip.stat().st_size, headers={}).startswith(f"{service.url}/api/uploads/")
    # A post without a file does not use the ticket up, and gets 400 for as long as it is valid.
    until(lambda: requests.post(url).status_code != 400, pause=0.3)
    late = requests.post(url, files={"file": clip.read_bytes()})
    assert (late.status_code, "expired" in late.json()["error"]["message"]) == (404, True)
