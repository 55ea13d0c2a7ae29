"""The manual's nginx configuration, with TLS, and reelq under a path."""

import re

import pytest
from playwright.sync_api import expect

from tests.harness import viewer
from tests.harness.hosts import nginx, self_signed
from tests.harness.service import AUTH, ROOT, TOKEN, Service, free_port, until


@pytest.mark.long
def test_everything_works_behind_the_manuals_nginx(browser, tmp_path, clip):
    [block] = re.findall(
        r"```nginx\n(server.*?)```", (ROOT / "docs/operating.md").read_text(), re.DOTALL
    )
    port, (key, certificate) = free_port(), self_signed(tmp_path)
    base = f"https://127.0.0.1:{port}/video"
    service = Service(tmp_path, 1, public_url=base, proxies=1)
    ours = {
        "listen 443": f"listen 127.0.0.1:{port}",
        "127.0.0.1:8000": f"127.0.0.1:{service.port}",
        "/etc/ssl/example.com/fullchain.pem": certificate,
        "/etc/ssl/example.com/privkey.pem": key,
    }
    for theirs, value in ours.items():
        assert theirs in block
        block = block.replace(theirs, str(value))
    large = tmp_path / "large.mp4"  # It is past nginx's usual limit.
    large.write_bytes(clip.read_bytes() + (3_000_008).to_bytes(4) + b"free" + bytes(3_000_000))

    replies = []
    with (
        nginx(tmp_path, block),
        service,
        viewer.watched_page(browser, ignore_https_errors=True) as page,
    ):
        page.on("response", lambda reply: replies.append((reply.url, reply.status)))
        page.goto(base)
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_label("Token").press("Enter")
        page.set_input_files("#files", large)
        page.locator(".card").get_by_role("link", name="large.mp4").click()
        expect(page.locator("#summary .badge")).to_have_text("Finished")
        [cookie] = page.context.cookies()
        assert (cookie["path"], cookie["secure"]) == ("/video", True)

        [video] = page.request.get(f"{base}/api/videos", headers=AUTH).json()["videos"]
        page.goto(video["embed_url"])
        viewer.plays_past(page, 0.5)
        described = page.request.get(page.locator("link[type*=oembed]").get_attribute("href"))
        assert video["embed_url"] in described.json()["html"]
        assert (
            page.request.get(f"{base}/api/openapi.json")
            .json()["servers"][0]["url"]
            .endswith("/video")
        )

        for path, words in (
            ("/status", "Workers"),
            ("/rq/", "reelq-normal"),
            ("/api/docs", "/api/videos"),
        ):
            page.goto(base + path)
            until(lambda words=words: words in page.locator("body").inner_text())
            links = page.locator("a[href]").evaluate_all("all => all.map((link) => link.href)")
            assert [url for url in links if "127.0.0.1" in url and not url.startswith(base)] == []
        page.goto(f"{base}/videos/{video['id']}")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
    fetched = [(url, status) for url, status in replies if url.startswith("http")]
    assert [url for url, status in fetched if not url.startswith(base) or status >= 404] == []
