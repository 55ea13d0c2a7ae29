"""Who may do what: tokens, scopes, sessions, signed URLs and rate limits."""

import re
import subprocess
import sys
import time

import jwt
import pytest
import requests
from playwright.sync_api import expect

from tests.harness import media, viewer
from tests.harness.inline import Inline
from tests.harness.servers import serving
from tests.harness.service import ROOT, TOKEN, Deployment, at, error_of


@pytest.fixture(scope="module")
def video(service, clip):
    return service.convert(clip)


@pytest.mark.parametrize(
    "path", ["/", "/status", "/rq/", "/metrics", "/api/videos", "/api/openapi.json", "/api/v2/jobs"]
)
def test_a_token_guards_everything_else(service, path):
    assert requests.get(service.url + path).status_code == 401
    assert service.call("GET", path).status_code == 200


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


def test_a_token_is_not_stored_if_the_command_cannot_reach_reelq(tmp_path):
    elsewhere = Deployment(tmp_path)
    for arguments in (("token", "create", "site"), ("key", "create")):
        assert "in the same folder" in elsewhere.cli(*arguments).stderr
    assert elsewhere.files() == []


def test_a_site_signs_its_own_links_with_keys_that_rotate(service, clip):
    video = service.convert(clip, private="true")
    old, new = (
        [line.split("=")[1] for line in service.cli("key", "create").stdout.split()] for _ in "12"
    )

    def url(key, name="master.m3u8", algorithm="HS256", **claims):
        claims = {"sub": video["id"], "exp": int(time.time()) + 600} | claims
        return f"{service.url}/play/{jwt.encode(claims, key[1], algorithm, {'kid': key[0]})}/{name}"

    segment = media.first_segment(url(old))
    assert media.fetch(segment).headers["Cache-Control"].startswith("private")
    assert requests.get(url(new, "video.mp4", download=True)).ok
    streaming = service.json("GET", at(video, "?download=false"))
    assert (streaming["mp4_url"], requests.get(media.first_segment(streaming["hls_url"])).ok) == (
        None,
        True,
    )
    as_file = streaming["hls_url"].replace("master.m3u8", "video.mp4")
    refused = {
        url(new, "video.mp4"): "streaming_only",
        as_file: "streaming_only",
        as_file.replace("s.", ".", 1): "bad_signature",
        url(new, exp=1): "link_expired",
        url(new, exp=1000 * time.time()): "bad_signature",
        url([new[0], old[1]]): "bad_signature",
        url([new[0], None], algorithm="none"): "bad_signature",
    }
    assert {each: error_of(requests.get(each)) for each in refused} == {
        u: (403, c) for u, c in refused.items()
    }
    service.cli("key", "revoke", old[0])
    service.until(lambda: requests.get(segment).status_code == 403)
    assert requests.get(url(new)).ok


def test_only_named_sites_may_embed_it(browser, service, clip):
    video = service.convert(clip, embed_sites="example.com")
    with viewer.site_with(video["embed_html"]) as site, browser.new_page() as page:
        page.goto(site.url)
        assert page.frame_locator("iframe").locator("video").count() == 0
        service.json("PATCH", at(video), json={"embed_sites": ["example.com", site.url]})
        page.reload()
        expect(page.frame_locator("iframe").locator("video")).to_be_visible()


def test_a_token_does_only_what_its_scopes_allow(service, clip):
    video = service.convert(clip)
    with serving(clip) as server:
        asked = {
            "read": ("GET", at(video), None),
            "upload": ("POST", "/api/videos", {"url": server.url, "profile": "audio"}),
            "change": ("PATCH", at(video), {"name": "x"}),
            "replace": ("POST", "/api/tickets", {"replaces": video["id"]}),
        }
        allowed = {}
        for scope in ("read", "upload", "manage"):
            token = service.cli("token", "create", scope, "--scope", scope).stdout.strip()
            headers = {"Authorization": f"Bearer {token}"}
            allowed[scope] = [
                n
                for n, (m, p, b) in asked.items()
                if service.call(m, p, json=b, headers=headers).status_code != 403
            ]
    assert allowed == {"read": ["read"], "upload": ["upload"], "manage": list(asked)}


@pytest.mark.parametrize("language", ["python", "js"])
def test_the_manuals_lines_sign_a_working_link(service, clip, language):
    video = service.convert(clip, profile='{"extends": "audio", "hls": true}', private="true")
    lines = re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/playback.md").read_text(), re.S)[1]
    program, show = {
        "python": ([sys.executable, "-c"], "print"),
        "js": (["node", "-e"], "console.log"),
    }[language]
    env = service.env | dict(
        line.split("=") for line in service.cli("key", "create").stdout.split()
    )
    script = f"{lines}\n{show}(sign('{video['id']}'))"
    token = subprocess.check_output(
        [*program, script], env=env, cwd=ROOT / "tests/clients", text=True
    )
    assert requests.get(f"{service.url}/play/{token.strip()}/master.m3u8").ok
