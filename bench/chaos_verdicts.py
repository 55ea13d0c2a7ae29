"""What became of each video under `chaos.py`, and what is left over."""

import json
import math
import sys
from collections import Counter
from contextlib import suppress

import requests

from reelq.durability import snapshots
from reelq.state.records import fields, videos
from reelq.storage import layout, storage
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
    is_revised = video_id in chaos.sources or video_id in chaos.trims
    if video_id in chaos.cancelled and is_revised:
        added = added & {*video["profiles"]}  # A revision leaves out one that was cancelled.
    if lacking := (wanted - served) | ({"web", *added} - finished):
        chaos.miss(video_id, f"lacks {lacking}, and has {video['profile_states']}")
        return "lost"
    source = service.call("GET", f"/api/videos/{video_id}/source").content
    possible = chaos.sources.get(video_id, [chaos.videos[video_id]])
    if video_id in chaos.cancelled:
        possible = [chaos.videos[video_id], *chaos.ever_sent[video_id]]
    elif video_id not in chaos.sources and video["trim"] not in chaos.trims[video_id]:
        chaos.miss(video_id, "has lost its trim")
        return "lost"
    if not (clip := next((clip for clip in possible if clip.read_bytes() == source), None)):
        chaos.miss(video_id, "has lost its replacement")
        return "lost"
    if any(video["trim"].values()):
        return "right" if _shows_its_trim(clip, video) else "wrong"
    faults = [fault for url in ("hls_url", "mp4_url") for fault in marked.check(clip, video[url])]
    return "wrong" if faults else "right"


def _is_all_made(video):
    """A finished video's profiles may still be at work, and `mp4_url` may be that of its sound."""
    return all(each["state"] in SETTLED for each in video["profile_states"].values())


def _at_rest(chaos, video_id):
    chaos.service.when(
        video_id, lambda v: not v["revision"] or v["revision"]["state"] == "failed", 300
    )
    if video_id in chaos.cancelled:
        chaos.retry(video_id)
    return chaos.service.settled(video_id)


def _shows_its_trim(clip, video):
    """Whether it has exactly the frames that lie within its trim."""
    frames, _ = marked.read_source(str(clip), 0)
    zero = 0 if "late-picture" in clip.name else frames[0][1]
    start, end = video["trim"]["start"], video["trim"]["end"] or math.inf
    wanted = [number for number, time in frames if start <= time - zero < end]
    shown = (marked.read(video[url], 0)[0] for url in ("hls_url", "mp4_url"))
    return all(list(dict.fromkeys(number for number, _ in each)) == wanted for each in shown)


def release_leftovers(video_ids):
    """Replaced outputs and announced files would be kept for hours."""
    for video_id in video_ids:
        videos.change(video_id, lambda video, _: changes.release_leftovers(video, math.inf))


def unheard(site, video_ids):
    """How many of these videos the site has not been told are finished."""
    events = [json.loads(exchange.body) for exchange in site.seen if exchange.body.endswith(b"}")]
    return len({*video_ids} - {e["data"]["id"] for e in events if e["type"] == "video.finished"})


def miscounted_owners(service):
    """How many owners' usage differs from a recount from storage, once all is at rest."""
    stored = Counter()
    for folder in snapshots.all_folders():
        video = None if folder.is_deleted else fields.video_in(snapshots.read(folder))
        if video and video.owner:
            cached = storage().sizes(layout.media(video)).items()
            stored[video.owner, "videos"] += 1
            stored[video.owner, "stored_bytes"] += video.stored_bytes + sum(
                size for key, size in cached if "-cache/" in key or "-images/" in key
            )

    def differences():
        owners = {each["name"]: each for each in service.json("GET", "/api/owners")["owners"]}
        names = owners.keys() | {owner for owner, _ in stored}
        return {
            (name, what): (shown, stored[name, what])
            for name in names
            for what in ("videos", "stored_bytes")
            if (shown := owners.get(name, {}).get(what)) != stored[name, what]
        }

    with suppress(AssertionError):  # The audit may still be mending what Redis has evicted.
        until(lambda: not differences(), 60)
    print("owners' usage:", dict(stored), "differs in:", found := differences())
    return len({name for name, _ in found})


def orphan_files(service, video_ids, deleted):
    """Files that no playlist, output, source, record or mark of deletion accounts for."""
    expected = 2 + deleted  # The storage's format and deployment.
    expected += len(service.files("storage/owners"))
    for video in map(service.get, video_ids):
        folder = service.data / "storage/media" / video["hls_url"].split("/")[-2]
        playlists = [video["hls_url"].replace("master", name) for name in ("180p", "sound0")]
        segments = sum(requests.get(url).text.count("EXTINF") + 1 for url in playlists)
        expected += segments + len(video["outputs"]) + len(list(folder.glob("*/storyboard-*"))) + 2
    return len(service.files()) + len(service.files("scratch")) - expected
