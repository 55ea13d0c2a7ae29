"""Watch a video as a player would: by its segments, or in a browser."""

import itertools
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.harness import media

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


def jump(page, second):
    """Drag the position bar of reelq's player."""
    page.locator("[name=seek]").fill(str(second))


def wait_until_past(page, second, timeout=60):
    page.wait_for_function(
        "second => { const v = document.querySelector('video'); "
        "return !v.seeking && v.currentTime > second }",
        arg=second,
        polling=100,
        timeout=1000 * timeout,
    )
