"""Viewers who jump about in the newest videos while bench.chaos breaks things under them."""

import random
import threading
import time
from collections import Counter
from contextlib import contextmanager

import requests

from reelq.packaging import fmp4
from tests.harness import media

VIEWERS = 3
# A video may be deleted, cancelled, made private or planned anew, and Redis or the encoder may be
# away.
EXPECTED = {"served", "cut off", "nothing to watch", 403, 404, 410, 503}


def _watch_a_segment(service, video_id, chance):
    try:
        track = chance.choice(media.playlists(service.get(video_id)["hls_url"]))
        url = chance.choice(media.listed(track))
    except (AssertionError, requests.RequestException):
        return "nothing to watch"
    try:
        reply = requests.get(url, headers={"User-Agent": f"viewer {chance.random()}"}, timeout=60)
    except requests.Timeout:
        return "left hanging"
    except requests.RequestException:
        return "cut off"
    if not reply.ok:
        return reply.status_code
    return "served" if fmp4.count(reply.content) else "empty"


@contextmanager
def watching(service, video_ids, seed):
    """Gives a count of how the requests ended. `video_ids` grows meanwhile."""
    endings, is_over = Counter(), threading.Event()

    def watch(chance):
        while not is_over.is_set():
            time.sleep(0.3)
            if newest := list(video_ids)[-6:]:
                endings[_watch_a_segment(service, chance.choice(newest), chance)] += 1

    chances = [random.Random(f"{seed} {n}") for n in range(VIEWERS)]
    threads = [threading.Thread(target=watch, args=[chance]) for chance in chances]
    for thread in threads:
        thread.start()
    try:
        yield endings
    finally:
        is_over.set()
        for thread in threads:
            thread.join()
