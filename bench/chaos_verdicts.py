"""What became of each video under `chaos.py`, and what is left over."""

import json
import math
import sys

import requests

from reelq.state.records import videos
from reelq.workflow import changes
from tests.harness import marked
from tests.harness.service import SETTLED, until


def outcome(chaos, video_id):
    service = chaos.service
    reply = service.call("GET", f"/api/videos/{video_id}")
    if video_id in chaos.deleted:
        return "deleted" if reply.status_code == 404 and video_id not in chaos.missed else "revived"
    if reply.status_code == 404 or video_id in chaos.missed:
        return "lost"
    try:
        if (video := _at_rest(chaos, video_id))["state"] == "finished":
            if video["private"] not in chaos.privacy[video_id]:
                chaos.miss(video_id, "has lost its privacy setting")
                return "lost"
            service.json("PATCH", f"/api/videos/{video_id}", json={"private": False})
            service.json("POST", f"/api/videos/{video_id}/complete")
            video = service.when(video_id, _is_all_made)
    except AssertionError:
        return "stuck"
    parts = (video, video["revision"] or video, *video["profile_states"].values())
    if errors := [each["error"] for each in parts if each["error"]]:
        print(errors, file=sys.stderr)
        return "failed"
    served = {output["name"] for output in video["outputs"] if requests.head(output["url"]).ok}
    finished = {
        name for name, each in video["profile_states"].items() if each["state"] == "finished"
    }
    wanted = {*chaos.captions[video_id], *(output["name"] for output in video["outputs"])}
    added = chaos.profiles[video_id]
    if video_id in chaos.cancelled and video_id in chaos.sources:
        added = added & {*video["profiles"]}  # A new source leaves out one that was cancelled.
    if lacking := (wanted - served) | ({"web", *added} - finished):
        chaos.miss(video_id, f"lacks {lacking}, and has {video['profile_states']}")
        return "lost"
    source = service.call("GET", f"/api/videos/{video_id}/source").content
    possible = chaos.sources.get(video_id, [chaos.videos[video_id]])
    if not (clip := next((clip for clip in possible if clip.read_bytes() == source), None)):
        chaos.miss(video_id, "has lost its replacement")
        return "lost"
    faults = [fault for url in ("hls_url", "mp4_url") for fault in marked.check(clip, video[url])]
    return "wrong" if faults else "right"


def _is_all_made(video):
    """A finished video's profiles may still be at work, and `mp4_url` may be that of its sound."""
    return all(each["state"] in SETTLED for each in video["profile_states"].values())


def _at_rest(chaos, video_id):
    def has_no_revision():
        revision = chaos.service.get(video_id)["revision"]
        if revision and revision["state"] == "cancelled":
            chaos.retry(video_id)
        return not revision or revision["state"] == "failed"

    until(has_no_revision, 300, pause=0.5)
    if video_id in chaos.cancelled:
        chaos.retry(video_id)
    return chaos.service.settled(video_id)


def release_leftovers(video_ids):
    """Replaced outputs and announced files would be kept for hours."""
    for video_id in video_ids:
        videos.change(video_id, lambda video, _: changes.release_leftovers(video, math.inf))


def unheard(site, video_ids):
    """How many of these videos the site has not been told are finished."""
    events = [json.loads(exchange.body) for exchange in site.seen if exchange.body.endswith(b"}")]
    return len({*video_ids} - {e["data"]["id"] for e in events if e["type"] == "video.finished"})


def orphan_files(service, video_ids, deleted):
    """Files that no playlist, output, source, record or mark of deletion accounts for."""
    expected = 2 + deleted  # The storage's format and deployment.
    for video in map(service.get, video_ids):
        folder = service.data / "storage/media" / video["hls_url"].split("/")[-2]
        playlists = [video["hls_url"].replace("master", name) for name in ("180p", "sound0")]
        segments = sum(requests.get(url).text.count("EXTINF") + 1 for url in playlists)
        expected += segments + len(video["outputs"]) + len(list(folder.glob("*/storyboard-*"))) + 2
    return len(service.files()) + len(service.files("scratch")) - expected
