"""The video routes, playback, and who may use them."""

import json
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests

from tests.harness import media
from tests.harness.inline import Inline
from tests.harness.servers import serving
from tests.harness.service import AUTH, BIN, ROOT, TOKEN, Deployment, Service


@pytest.fixture(scope="module")
def video(service, clip):
    return service.convert(clip, external_id="007", metadata='{"user": 5}')


@pytest.fixture
def idle(tmp_path):
    """No job runs here, so no URL that a test sends is ever fetched."""
    with Inline(tmp_path, workers=0, proxies=1, sign_in_limit="1000/minute") as running:
        yield running


def test_a_video_has_the_documented_fields(video, service):
    assert (video["state"], video["progress"], video["playable"], video["error"]) == (
        "finished",
        1,
        True,
        None,
    )
    assert (video["external_id"], video["metadata"], video["attempts"]) == ("007", {"user": 5}, 1)
    assert {check["name"] for check in video["checks"]} == {
        "frames",
        "length",
        "picture",
        "source",
        "sound",
        "file",
    }
    for output in video["outputs"]:
        assert output["url"].startswith(service.url)
        assert len(media.fetch(output["url"]).content) == output["bytes"]
    states = [event["state"] for event in service.events(video["id"]) if event["state"]]
    assert states == ["pending", "submitting", "transcoding", "finished"]
    stored = service.redis.hgetall(f"reelq:video:{video['id']}")
    assert (stored["format"], stored["lock_version"]) == ("3", str(video["lock_version"]))


@pytest.mark.parametrize(
    "path", ["/", "/status", "/rq/", "/metrics", "/api/videos", "/api/openapi.json", "/api/v2/jobs"]
)
def test_a_token_guards_everything_else(service, path):
    assert requests.get(service.url + path).status_code == 401
    assert service.call("GET", path).status_code == 200


def test_playback_suits_browsers_and_cdns(video):
    [rung] = media.listed(video["hls_url"])
    for url, kind, caching in [
        (video["hls_url"], "application/vnd.apple.mpegurl", "public, max-age=60"),
        (media.listed(rung)[0], "video/iso.segment", "public, max-age=31536000, immutable"),
        (video["mp4_url"], "video/mp4", "public, max-age=60"),
    ]:
        headers = media.fetch(url).headers
        assert (headers["Content-Type"].split(";")[0], headers["Cache-Control"]) == (kind, caching)
        assert (headers["Access-Control-Allow-Origin"], headers.get("Vary")) == ("*", None)
    part = requests.get(video["mp4_url"], headers={"Range": "bytes=4-7"})
    assert (part.status_code, part.content) == (206, b"ftyp")


def test_a_play_key_reaches_nothing_but_outputs(service, video):
    base = video["hls_url"].removesuffix("master.m3u8")
    assert video["id"] not in base
    for url in (
        f"{base}..%2f..%2fvideos/{video['id']}/upload/source",
        f"{service.url}/play/{video['id']}/video.mp4",
        f"{service.url}/source/{video['id']}",
    ):
        assert requests.get(url).status_code == 404


def test_a_private_video_needs_a_signature_that_has_not_expired(service, clip):
    video = service.convert(clip, private="true")
    segment = media.listed(media.listed(video["hls_url"])[0])[0]
    assert media.fetch(segment).headers["Cache-Control"].startswith("private")
    key, expires, _ = video["mp4_url"].split("/")[-2].split(".")
    for url in (video["hls_url"], video["mp4_url"], video["embed_url"], segment):
        assert requests.get(url).ok
        assert requests.get(re.sub(rf"\.{expires}\.\w+", "", url)).status_code == 403
        assert requests.get(url.replace(expires, str(int(expires) + 1))).status_code == 403
    assert set(re.findall(rf"{key}s\.(\d+)", media.fetch(video["embed_url"]).text)) == {expires}
    brief = service.json("GET", f"/api/videos/{video['id']}?expires_in=1")["hls_url"]
    service.until(lambda: requests.get(brief).status_code == 403)
    assert requests.get(brief).json()["error"]["code"] == "link_expired"


def test_delete_leaves_no_file_and_no_key(service, clip):
    video = service.convert(clip, external_id="gone", name="unique-name")
    assert service.call("DELETE", f"/api/videos/{video['id']}").status_code == 204
    assert requests.get(video["mp4_url"]).status_code == 404
    play_key = video["mp4_url"].split("/")[-2]
    service.until(lambda: service.traces_of(video["id"], play_key) == ["deleted", "remains"], 10)
    assert service.redis.keys(f"reelq:*{video['id']}*") == []
    for query in ("external_id=gone", "search=unique"):
        assert service.json("GET", f"/api/videos?{query}")["videos"] == []


def test_repeats_with_one_key_make_one_video(idle, clip):
    def post(**fields):
        return idle.post_file(clip, headers={"Idempotency-Key": "k"}, external_id="once", **fields)

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: post(), range(6)))
    assert len({reply.json()["id"] for reply in replies}) == 1
    assert len(idle.json("GET", "/api/videos?external_id=once")["videos"]) == 1
    assert len([file for file in idle.files() if file.name == "source"]) == 1
    assert (post(priority="high").status_code, post(priority="high").json()["error"]["code"]) == (
        409,
        "key_reused",
    )


def test_pages_follow_each_other_without_gaps(idle, clip):
    made = [idle.upload(clip, external_id="paged", name=f"Ünï film {n}") for n in range(5)]
    for query in ("external_id=paged", "external_id=paged&state=pending", "search=ÜNÏ+fil"):
        seen, cursor = [], ""
        while cursor is not None:
            page = idle.json(
                "GET", f"/api/videos?{query}&limit=2" + (cursor and f"&cursor={cursor}")
            )
            seen, cursor = seen + [video["id"] for video in page["videos"]], page["next"]
        assert seen == made[::-1]
    assert idle.json("GET", "/api/videos?external_id=paged&state=failed")["videos"] == []


@pytest.mark.long
def test_higher_priority_goes_first_and_oldest_first_within_each(tmp_path, clip):
    with Service(tmp_path, workers=0) as service:
        ids = [
            service.upload(clip, priority=p, profile="audio")
            for p in ("low", "normal", "normal", "high")
        ]
        assert [service.get(video_id)["queue_position"] for video_id in ids] == [4, 2, 3, 1]
        # The README's plain worker
        command = [BIN / "rq", "worker", "-c", "worker", "-w", "worker.Worker", "--burst"]
        subprocess.run(command, env=service.env, cwd=tmp_path, check=True, capture_output=True)
        ends = [service.finished(video_id)["finished_at"] for video_id in ids]
        assert ends[3] < ends[1] < ends[2] < ends[0]


def test_a_waiting_video_has_an_eta(service, video, clip):
    assert service.post_file(clip).json()["eta_seconds"] is not None


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"url": "file:///etc/passwd"}, "url"),
        ({"url": "s3://not-allowed/a.mp4"}, "REELQ_ALLOW_BUCKETS"),
        ({"url": "http://127.0.0.1/a", "priority": "urgent"}, "priority"),
        ({"url": "http://127.0.0.1/a", "colour": "red"}, "colour"),
        ({"url": "http://127.0.0.1/a", "profile": {"rungs": [9000]}}, "profile.rungs.0"),
        ({"url": "http://127.0.0.1/a", "profile": {"steps": ["os:system"]}}, "profile.steps"),
    ],
)
def test_a_wrong_request_names_its_field(idle, body, named):
    response = idle.call("POST", "/api/videos", json=body)
    assert response.status_code == 400
    assert named in response.json()["error"]["message"]


@pytest.mark.parametrize("proxies", [0, 1])
def test_urls_are_right_behind_a_proxy_that_is_trusted(tmp_path, proxies):
    forwarded = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "videos.example"}
    with Inline(tmp_path, proxies=proxies) as service:
        url = service.json("POST", "/api/tickets", headers=forwarded, json={})["url"]
    assert url.startswith("https://videos.example/" if proxies else service.url)


def test_a_cookie_acts_only_from_our_own_pages(service, video):
    browser = requests.Session()
    assert browser.get(f"{service.url}/?token={TOKEN}").url == f"{service.url}/"
    for path in ("/api/retry-failed", "/rq/requeue/reelq-normal"):
        for foreign in ({}, {"Origin": "http://other.example"}, {"Sec-Fetch-Site": "same-site"}):
            assert browser.post(service.url + path, headers=foreign).status_code == 403
        assert browser.post(service.url + path, headers={"Origin": service.url}).ok
    assert browser.get(f"{service.url}/rq/requeue/reelq-normal").status_code == 405
    reply = browser.post(
        f"{service.url}/sign-in", {"token": TOKEN, "then": "//other.example"}, allow_redirects=False
    )
    assert reply.headers["Location"] == "/"


def test_signing_out_ends_every_copy_of_the_cookie_and_no_other(real_service):
    browser, other = requests.Session(), requests.Session()
    for each in (browser, other):
        assert each.get(f"{real_service.url}/?token={TOKEN}").ok
    saved = browser.cookies.get_dict()
    assert requests.get(real_service.url, cookies=saved).ok
    older = real_service.copy_redis()
    browser.post(f"{real_service.url}/sign-out", headers={"Origin": real_service.url})
    assert requests.get(real_service.url, cookies=saved).status_code == 401
    real_service.roll_redis_back(older)
    assert requests.get(real_service.url, cookies=saved).status_code == 401
    assert other.get(real_service.url).ok


def test_a_revoked_token_ends_its_sessions_and_was_never_stored(service):
    token = service.cli("token", "create", "site").stdout.strip()
    browser = requests.Session()
    assert browser.get(f"{service.url}/?token={token}").ok
    assert not [
        file for file in service.files("") if file.is_file() and token.encode() in file.read_bytes()
    ]
    assert service.cli("token", "list").stdout == "site\n"
    assert service.cli("token", "revoke", "site").returncode == 0
    assert browser.get(service.url).status_code == 401
    assert (
        service.call("GET", "/api/videos", headers={"Authorization": f"Bearer {token}"}).status_code
        == 401
    )


def test_rate_limits_say_when_to_come_back(tmp_path):
    service = Inline(tmp_path, workers=0, rate_limit="5/hour", sign_in_limit="2/hour")
    with service:
        replies = [service.call("GET", "/api/videos") for _ in range(6)]
        sign_ins = [requests.post(f"{service.url}/sign-in", {"token": "guess"}) for _ in range(3)]
        zencoder = service.call("GET", "/api/v2/jobs")
    assert [reply.status_code for reply in (replies[0], replies[-1], *sign_ins, zencoder)] == [
        200,
        429,
        401,
        401,
        429,
        403,
    ]
    assert all(
        int(reply.headers["Retry-After"]) > 0 for reply in (replies[-1], sign_ins[-1], zencoder)
    )


def test_retention_removes_only_what_it_is_told_to(tmp_path, clip):
    (tmp_path / "bad.mp4").write_text("not a video")
    with Inline(
        tmp_path, 1, keep_sources_days=0, keep_failed_days=0, keep_uploads_hours=0.0005
    ) as service:
        headers = {
            "Tus-Resumable": "1.0.0",
            "Upload-Offset": "0",
            "Content-Type": "application/offset+octet-stream",
        }
        upload = service.call(
            "POST", "/api/uploads", headers=headers | {"Upload-Length": "9"}
        ).headers["Location"]
        assert requests.patch(upload, b"half", headers=AUTH | headers).ok
        bad, good = service.upload(tmp_path / "bad.mp4"), service.convert(clip)
        service.until(lambda: not service.files("storage/videos"))
        assert service.call("GET", f"/api/videos/{bad}").status_code == 404
        assert requests.head(upload, headers=AUTH | headers).status_code == 404
        assert media.tracks(good["hls_url"], "video")
        more = service.call("POST", f"/api/videos/{good['id']}/profiles", json={"profile": "gif"})
        assert more.json()["error"]["code"] == "source_expired"


def test_metrics_count_what_happened(real_service, clip):
    real_service.convert(clip)
    lines = real_service.call("GET", "/metrics").text.splitlines()
    values = {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}
    assert values['reelq_videos{state="finished"}'] >= 1
    assert values["reelq_encoded_seconds_total"] >= 1
    assert (values["reelq_scheduler_up"], values["reelq_webhook_backlog"]) == (1, 0)


def test_health_tells_of_storage(idle):
    stamp = idle.data / "storage/format"
    stamp.rename(stamp.with_name("away"))
    reply = requests.get(f"{idle.url}/healthz")
    stamp.with_name("away").rename(stamp)
    assert (reply.status_code, reply.json()) == (
        503,
        {"ok": False, "redis": "ok", "storage": "failing"},
    )


def test_the_api_keeps_to_its_description(tmp_path, clip):
    """With no worker nothing is fetched; with no scheduler no webhook is sent."""
    with Service(tmp_path, workers=0) as service:
        [scheduler] = service.processes("scheduler")
        scheduler.suspend()
        video_id = service.upload(clip)
        (tmp_path / "schemathesis.toml").write_text(f'[parameters]\nvideo_id = "{video_id}"\n')
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        options = [
            "--checks",
            checks,
            "--max-examples",
            "15",
            "--seed",
            "1",
            "--phases",
            "fuzzing",
            "--exclude-method",
            "DELETE",
            "--exclude-operation-id",
            "append_to_upload",  # Schemathesis cannot write its media type.
        ]
        command = [BIN / "schemathesis", "run", f"{service.url}/api/openapi.json"]
        done = subprocess.run(
            [*command, "-H", f"Authorization: Bearer {TOKEN}", *options],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        scheduler.kill()
    assert done.returncode == 0, done.stdout


def test_clients_that_linger_hold_nobody_up(real_service):
    """Waited for one by one, they would outlast the timeout."""
    with ExitStack() as lingering:
        for _ in range(40):
            client = socket.create_connection(("127.0.0.1", real_service.port))
            lingering.enter_context(client).sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert client.recv(100)
        assert requests.get(f"{real_service.url}/healthz", timeout=20).ok


def test_the_description_explains_every_field_of_a_video_and_starts_with_uploads(service):
    document = service.json("GET", "/api/openapi.json")
    fields = document["components"]["schemas"]["VideoView"]["properties"]
    assert [name for name, field in fields.items() if not field.get("description")] == []
    assert (document["tags"][0]["name"], next(iter(document["paths"]))) == ("Upload", "/api/videos")
    assert {"/api/uploads/{upload_id}", "/api/tickets/{ticket}"} < document["paths"].keys()


@pytest.mark.parametrize("language", ["python", "typescript"])
def test_a_generated_client_takes_a_video_through_its_life(real_service, clip, tmp_path, language):
    def run(*command):
        env = real_service.env | {"PATH": f"{BIN}:{tools}:{real_service.env['PATH']}"}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done
        # The Python generator does not know tus's media type.
        assert set(re.findall(r"WARNING parsing (\w+ \S+)", done.stderr)) <= {
            "PATCH /api/uploads/{upload_id}"
        }
        return done.stdout

    clients = ROOT / "tests/clients"
    tools = clients / "node_modules/.bin"
    (tmp_path / "openapi.json").write_text(real_service.call("GET", "/api/openapi.json").text)
    if language == "python":
        run("openapi-python-client", "generate", "--path", "openapi.json", "--meta", "none")
        life = ["python", shutil.copy(clients / "life.py", tmp_path)]
    else:
        (tmp_path / "node_modules").symlink_to(clients / "node_modules")
        run("openapi-typescript", "openapi.json", "-o", "reelq.d.ts")
        shutil.copy(clients / "life.mts", tmp_path)
        run(
            "tsc",
            "--strict",
            "--skipLibCheck",
            "--module",
            "nodenext",
            "--types",
            "node",
            "life.mts",
        )
        life = ["node", "life.mjs"]
    assert json.loads(run(*life, real_service.url, TOKEN, clip)) == [
        "Renamed",
        True,
        ["small"],
        True,
        404,
    ]


def test_the_log_names_the_video_at_each_state(real_service, clip):
    video = real_service.convert(clip)
    assert re.search(f"event=finished .*video={video['id']}", real_service.log.read_text())


def test_every_example_in_the_api_docs_is_accepted(service, clip):
    described = service.json("GET", "/api/openapi.json")
    tried = []
    with serving(clip) as site:
        for path, methods in described["paths"].items():
            for method, operation in methods.items():
                body = isinstance(operation, dict) and operation.get("requestBody", {}).get(
                    "content", {}
                ).get("application/json")
                if not body:
                    continue
                example = described["components"]["schemas"][
                    body["schema"]["$ref"].rpartition("/")[2]
                ]["example"]
                video_id = service.convert(clip)["id"] if "{video_id}" in path else ""
                if "captions/" in path:
                    service.add_captions(video_id, "en")
                sent = json.dumps(example).replace("https://example.com", site.url)
                reply = service.call(
                    method,
                    path.format(video_id=video_id, name="captions-en.vtt"),
                    json=json.loads(sent),
                )
                # Only the speech model may be lacking here.
                assert reply.ok or "speech_model" in reply.text, (method, path, reply.text)
                service.call("DELETE", f"/api/videos/{video_id or reply.json().get('id')}")
                tried.append(path)
    assert len(tried) > 10


def test_a_token_is_not_stored_if_the_command_cannot_reach_reelq(tmp_path):
    elsewhere = Deployment(tmp_path)
    for arguments in (("token", "create", "site"), ("key", "create")):
        assert "in the same folder" in elsewhere.cli(*arguments).stderr
    assert elsewhere.files() == []
