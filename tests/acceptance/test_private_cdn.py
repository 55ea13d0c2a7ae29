"""A private video's segments through a pull CDN, with nginx as the cache."""

import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from email.utils import parsedate_to_datetime

import jwt
import pytest
import requests

from reelq.auth import links, tokens
from tests.harness import media, viewer
from tests.harness.cases import long
from tests.harness.hosts import nginx
from tests.harness.inline import Inline
from tests.harness.servers import http_server, s3_server
from tests.harness.service import ROOT, free_port


@pytest.fixture(scope="module", params=["folder", long("s3")])
def service(request, tmp_path_factory):
    """Its `origin` is what the CDN pulls from."""
    folder, port = tmp_path_factory.mktemp("service"), free_port()
    [block] = re.findall(
        r"```nginx\n(proxy_cache_path.*?)```", (ROOT / "docs/operating.md").read_text(), re.S
    )
    with ExitStack() as stack:
        settings = {"private_cdn_url": f"http://127.0.0.1:{port}"}
        if request.param == "s3":
            endpoint = stack.enter_context(s3_server("videos")).meta.endpoint_url
            settings |= {"storage": "s3://videos", "AWS_ENDPOINT_URL": endpoint}
        running = stack.enter_context(Inline(folder, **settings))
        running.origin = stack.enter_context(http_server(running._pass_on))
        ours = {
            "/var/cache/reelq": folder / "cache",
            "listen 80": f"listen 127.0.0.1:{port}",
            "http://127.0.0.1:8000": running.origin.url,
        }
        for theirs, value in ours.items():
            assert theirs in block
            block = block.replace(theirs, str(value))
        stack.enter_context(nginx(folder, block))
        yield running


@pytest.fixture(scope="module")
def video(service, marked_clip):
    return service.convert(marked_clip(), private="true")


@pytest.fixture(scope="module")
def link(service, video):
    key_id = service.run(tokens.create_signing_key)
    secret = tokens.signing_secret(key_id)

    def sign(expires):
        token = jwt.encode({"sub": video["id"], "exp": expires}, secret, headers={"kid": key_id})
        return f"{service.url}/play/{token}/master.m3u8"

    return sign


def segments_of(master):
    return [url for playlist in media.playlists(master) for url in media.listed(playlist)]


@pytest.mark.long
def test_a_hundred_links_fetch_each_segment_from_the_origin_once(service, link):
    hour = 3600 * (int(time.time()) // 3600 + 3)
    playlists = [link(hour + 1 + 30 * n) for n in range(100)]
    with ThreadPoolExecutor(10) as threads:
        watched = list(
            threads.map(
                lambda master: [media.fetch(url).content for url in segments_of(master)], playlists
            )
        )
    pulls = Counter(exchange.path for exchange in service.origin.seen)
    assert (len(pulls), set(pulls.values())) == (len(watched[0]), {1})
    assert all(each == watched[0] for each in watched)


@pytest.mark.parametrize("ahead", [60, 1800, 3599, 7200])
def test_no_url_or_cached_copy_outlasts_its_link_by_an_hour(link, ahead):
    expires = int(time.time()) + ahead
    url = segments_of(link(expires))[-1]
    reply, ends = media.fetch(url), int(url.split("/")[4].split(".")[1])
    assert expires <= ends < expires + 3600
    assert parsedate_to_datetime(reply.headers["Expires"]).timestamp() == ends
    fetched_at = parsedate_to_datetime(reply.headers["Date"]).timestamp()
    assert (
        int(re.search(r"public, max-age=(\d+)", reply.headers["Cache-Control"])[1])
        < ends - fetched_at + 600
    )


def test_the_shared_token_gives_only_segments_and_only_until_it_ends(service, video):
    url = segments_of(video["hls_url"])[-1]
    _, _, _, _, token, name = url.split("/", 5)
    subject, ends, signature = token.split(".")

    def status(path):
        return requests.get(service.url + path).status_code

    others = ["master.m3u8", "video.mp4", "poster.jpg", "thumbnail.jpg?time=1", "storyboard.vtt"]
    assert {
        status(path) for path in (f"/embed/{token}", *(f"/play/{token}/{each}" for each in others))
    } == {403}
    forged = [
        subject,
        f"{subject}.{int(ends) + 3600}.{signature}",
        links.signed(subject, int(time.time()) - 1),
    ]
    assert {status(f"/play/{each}/{name}") for each in forged} == {403}
    part = requests.get(f"{service.url}/play/{token}/{name}", headers={"Range": "bytes=4-11"})
    assert (part.status_code, part.content) == (206, media.fetch(url).content[4:12])


@pytest.mark.long
def test_the_player_plays_from_the_cdn_and_reports_its_view(service, page, video):
    page.goto(video["embed_url"])
    with page.expect_response(lambda reply: reply.url.endswith("/views") and reply.ok):
        viewer.plays_past(page, 1)
    loaded = page.evaluate("performance.getEntriesByType('resource').map((each) => each.name)")
    assert {url.split("/play/")[0] for url in loaded if url.endswith(".m4s")} == {
        service.env["REELQ_PRIVATE_CDN_URL"]
    }
    assert service.json("GET", f"/api/videos/{video['id']}/views")["views"] == 1
