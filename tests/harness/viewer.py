"""Watch a video as a player would: by its segments, or in a browser."""

import itertools
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.harness import media
from tests.harness.servers import http_server
from tests.harness.service import ROOT, until

CLIENTS = ROOT / "tests/clients/node_modules"
expect.set_options(timeout=60_000)

# Notes each position that was shown, and each time that playing stopped for want of data.
RECORDER = """video => {
  window.seen = { positions: [], stalls: 0 };
  video.addEventListener("timeupdate", () => seen.positions.push(video.currentTime));
  video.addEventListener("waiting", () => (seen.stalls += !video.seeking));
}"""


def segment_at(playlist_url, second):
    lengths = map(float, re.findall(r"EXTINF:([\d.]+)", media.fetch(playlist_url).text))
    ends = zip(media.listed(playlist_url), itertools.accumulate(lengths), strict=True)
    return next(url for url, end in ends if end > second)


def start_of_segment(playlist_url, second):
    """A moment just after the start of the first segment that starts after this second."""
    lengths = map(float, re.findall(r"EXTINF:([\d.]+)", media.fetch(playlist_url).text))
    return next(end for end in itertools.accumulate(lengths) if end > second) + 0.01


def needed_at(hls_url, second):
    """The URLs of the top rung's segment and of the sound's."""
    top, *_, sound = media.playlists(hls_url)
    return [segment_at(playlist, second) for playlist in (top, sound)]


def fetch_together(urls):
    with ThreadPoolExecutor(len(urls)) as pool:
        return list(pool.map(media.fetch, urls))


@contextmanager
def chromium():
    quiet = ["--disable-background-networking", "--autoplay-policy=no-user-gesture-required"]
    path = shutil.which("chromium")
    which = {"executable_path": path} if path else {"channel": "chrome"}
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(args=quiet, **which) as browser,
    ):
        yield browser


@contextmanager
def watched_page(browser, **options):
    """Fails the test on a script error or a refusal by the content security policy."""
    problems = []
    with browser.new_context(**options) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on(
            "console",
            lambda line: "Content Security Policy" in line.text and problems.append(line.text),
        )
        yield page
    assert not problems, problems


def site_with(html):
    """Another site, which withholds its address from what it embeds."""
    head = (
        '<!doctype html><meta name="viewport" content="width=device-width"><body style="margin:0">'
    )
    headers = {"Content-Type": "text/html", "Referrer-Policy": "no-referrer"}
    return http_server(lambda exchange: exchange.reply(200, (head + html).encode(), headers))


@contextmanager
def in_shaka_player(page, url, start):
    """On another site. The page's `player` is Shaka's."""
    load = """async ([url, start]) => {
      window.player = new shaka.Player();
      await player.attach(document.querySelector("video"));
      await player.load(url, start);
    }"""
    with site_with("<video></video>") as site:
        page.goto(site.url)
        page.add_script_tag(path=CLIENTS / "shaka-player/dist/shaka-player.compiled.js")
        page.evaluate(load, [url, start])
        yield


def delay_requests(page, milliseconds):
    devtools = page.context.new_cdp_session(page)
    speeds = {"downloadThroughput": -1, "uploadThroughput": -1}
    devtools.send("Network.enable")
    devtools.send(
        "Network.emulateNetworkConditions", {"offline": False, "latency": milliseconds, **speeds}
    )


def violations(page):
    page.evaluate((CLIENTS / "axe-core/axe.min.js").read_text() + ";0")
    return [(v["id"], v["nodes"][0]["html"]) for v in page.evaluate("axe.run()")["violations"]]


def press_play(page):
    page.locator("media-control-bar media-play-button").click()


def choose(page, menu, label):
    page.locator("media-settings-menu-button").click()
    page.get_by_role("menuitem", name=menu).click()
    page.get_by_role("menuitemradio", name=label, exact=True).click()
    expect(page.locator("media-settings-menu")).to_be_hidden()


def plays_past(page, seconds):
    """It starts the video, in a page or a frame."""
    script = "v => (v.muted = true, v.play().catch(() => {}), [v.currentTime, v.error, v.seeking])"

    def is_past():
        position, error, is_seeking = page.locator("video").evaluate(script)
        assert error is None
        return position > seconds and not is_seeking

    until(is_past, pause=0.2)


def jump(page, second):
    page.locator("video").evaluate("(video, second) => (video.currentTime = second)", second)


def wait_until_past(page, second, timeout=60):
    page.wait_for_function(
        "second => { const v = document.querySelector('video'); "
        "return !v.seeking && v.currentTime > second }",
        arg=second,
        polling=100,
        timeout=1000 * timeout,
    )
