"""What each earlier release stored opens whole. That release is run to write it."""

import json
import re
import shutil
import signal
from types import SimpleNamespace

import pytest
import requests

from tests.harness import coloured, marked, media
from tests.harness.cases import long
from tests.harness.release import unpack_release
from tests.harness.rigged import RiggedFfmpeg
from tests.harness.servers import http_server, serving
from tests.harness.service import Service, send, until

TUS = {"Tus-Resumable": "1.0.0", "Content-Type": "application/offset+octet-stream"}


def everything_served(video):
    """Each playlist, segment and file that the video's URLs lead to."""
    urls = [output["url"] for output in video["outputs"]] + [video["dash_url"]]
    for master in video["streams"].values():
        playlists = [*media.listed(master), master.replace("master", "sound0")]
        urls += [master, *playlists, *(url for each in playlists for url in media.listed(each))]
    return {url: media.fetch(url).content for url in urls if url}


@pytest.fixture(scope="module", params=[long(1), 2], ids="format {}".format)
def old(request, tmp_path_factory, clip, marked_clip):
    folder = tmp_path_factory.mktemp("old")
    unpack_release(request.param, folder)
    media.ffmpeg(f"{media.pattern()} {media.X264}", silent := folder / "silent.mp4")
    (bad := folder / "bad.mp4").write_text("not a video")
    rigged, status = RiggedFfmpeg(folder), [500]
    settings = {"ffmpeg": rigged.path, "allow_hosts": "127.0.0.1"}
    with http_server(lambda exchange: exchange.reply(status[0])) as site, serving(clip) as origin:
        with Service(folder / "service", PYTHONPATH=folder, **settings) as service:
            profiles = '[{"dash": true}, "gif", "audio"]'
            rich = service.convert(
                clip, profile=profiles, webhook_url=site.url, metadata='{"a": 1}'
            )["id"]
            service.add_captions(rich, "fr")
            keyed = service.post_file(
                clip, headers={"Idempotency-Key": "k"}, private="true"
            ).json()["id"]
            job = service.json(
                "POST", "/api/v2/jobs", json={"input": origin.url, "pass_through": "p"}
            )["id"]
            spoiled = service.convert(silent)["id"]
            service.json("POST", f"/api/videos/{spoiled}/profiles", json={"profile": "audio"})
            failed = service.upload(bad)
            until(
                lambda: (
                    {v["state"] for v in service.json("GET", "/api/videos")["videos"]}
                    == {"finished", "failed"}
                )
            )
            rigged.hold_later_chunks()
            half_av1 = service.upload(marked_clip(), profile='{"extends": "av1", "rungs": [180]}')
            service.when(half_av1, lambda video: video["progress"] > 0.2)
            service.json("POST", f"/api/videos/{half_av1}/cancel")
            halves = [service.upload(marked_clip()) for _ in range(2)]
            service.when(halves[0], lambda video: video["playable"])
            service.json("POST", f"/api/videos/{halves[0]}/cancel")
            service.when(halves[1], lambda video: video["playable"])
            upload = service.call(
                "POST", "/api/uploads", headers=TUS | {"Upload-Length": str(clip.stat().st_size)}
            )
            upload = upload.headers["Location"].removeprefix(service.url)
            service.call(
                "PATCH", upload, data=clip.read_bytes()[:9000], headers=TUS | {"Upload-Offset": "0"}
            )
            written = SimpleNamespace(
                format=request.param, settings=settings, rigged=rigged, site=site, service=service, upload=upload,
                rich=rich, keyed=keyed, spoiled=spoiled, failed=failed, halves=halves, half_av1=half_av1,
                token=service.cli("token", "create", "site").stdout.strip(),
                ticket=service.json("POST", "/api/tickets", json={})["url"],
                job=service.json("GET", f"/api/v2/jobs/{job}"),
                videos={each: service.get(each) for each in (rich, keyed, failed)},
                events=service.events(rich),
            )  # fmt: skip
            written.served = everything_served(written.videos[rich]) | everything_served(
                written.videos[keyed]
            )
            service.wait_until_saved()
            assert service.redis.hget(f"reelq:video:{rich}", "format") == str(request.param)
        status[0] = 200
        yield written


def as_known_to(old, new):
    """Without the fields that have been added since."""
    if isinstance(old, dict):
        return {name: as_known_to(old[name], new[name]) for name in old}
    if isinstance(old, list):
        return [as_known_to(*pair) for pair in zip(old, new, strict=True)]
    return new


def comparable(video):
    """A private video's signatures change with the time. Captions are now named in words."""
    for name in ("outputs", "checks", "renditions"):
        video[name].sort(key=lambda each: [str(each.get(n)) for n in ("profile", "name", "width")])
    text = json.dumps(video).replace('"label": "fr"', '"label": "French"')
    return json.loads(re.sub(r"[ipts]?\.\d{10}\.\w{32}", "", text))


def comparable_file(content):
    """Outputs have other ids. Format 1 had none, no languages in words and no captions in DASH."""
    content = re.sub(rb'<AdaptationSet mimeType="text/vtt".*?</AdaptationSet>', b"", content)
    content = content.replace(b",CLOSED-CAPTIONS=NONE", b"")
    content = re.sub(rb'(?<=[\n"])[0-9a-f]{8,16}~', b"", content)
    return re.sub(rb'NAME="[^"]+",LANGUAGE=("\w+")', rb"NAME=\1,LANGUAGE=\1", content)


@pytest.mark.parametrize("kept", ["redis and storage", long("storage alone")])
def test_everything_opens_and_goes_on(old, tmp_path, clip, marked_clip, kept):
    service = Service(tmp_path, port=old.service.port, **old.settings)
    shutil.copytree(old.service.data, service.data)
    if kept == "storage alone":
        shutil.rmtree(service.data / "redis")
    old.rigged.reset()
    old.site.seen.clear()
    with service:
        send(service.processes("scheduler", "web", "redis"), signal.SIGKILL)  # In mid-upgrade.
        service.wait_until_healthy()
        for video_id, before in old.videos.items():
            now, before = comparable(service.get(video_id)), comparable(before)
            assert as_known_to(before, now) == before
        until(lambda: len(service.json("GET", "/api/videos?search=ilent")["videos"]) == 1)
        assert service.events(old.rich) == old.events
        job = until(lambda: service.call("GET", f"/api/v2/jobs/{old.job['job']['id']}")).json()
        assert job["job"]["input_media_file"]["format"] == "mpeg4"
        if old.format == 1:
            job["job"]["input_media_file"]["format"] = "mov"  # It was ffprobe's name for it.
        assert as_known_to(old.job, job) == old.job
        assert service.call("GET", "/status", headers={"Authorization": f"Bearer {old.token}"}).ok
        assert (
            service.post_file(clip, headers={"Idempotency-Key": "k"}, private="true").json()["id"]
            == old.keyed
        )
        spoiled = service.get(old.spoiled)
        assert (spoiled["state"], spoiled["profile_states"]["audio"]["error"]["code"]) == (
            "finished",
            "no_sound",
        )

        service.json("POST", f"/api/videos/{old.halves[0]}/retry")
        for video_id in old.halves:
            assert marked.check(marked_clip(), service.finished(video_id)["hls_url"]) == []
        assert len(old.rigged.starts) == 4, "the first chunks were kept"
        service.json("POST", f"/api/videos/{old.half_av1}/retry")
        assert marked.check(marked_clip(), service.finished(old.half_av1)["mp4_url"]) == []
        starts_again = old.rigged.starts[4:].count("PTS-(-3337)")
        assert starts_again == (old.format == 1), "format 1's AV1 chunks do not join today's"

        if kept == "redis and storage":
            until(lambda: any(b"video.finished" in exchange.body for exchange in old.site.seen))
            assert requests.post(old.ticket, files={"file": clip.read_bytes()}).status_code == 201
            rest = service.call(
                "PATCH",
                old.upload,
                data=clip.read_bytes()[9000:],
                headers=TUS | {"Upload-Offset": "9000"},
            )
            service.finished(rest.headers["Reelq-Video-Id"])
            until(lambda: not service.redis.keys("rq:queue:*"))

        until(lambda: not service.traces_of("video.json"))
        service.roll_redis_back(None)
        for url, content in old.served.items():
            assert comparable_file(media.fetch(url).content) == comparable_file(content)
        assert service.cli("verify", "--read").returncode == 0
    assert (service.data / "storage/format").read_text() == "3\n"


@pytest.fixture(scope="module")
def edited(tmp_path_factory, marked_clip):
    """Format 2's videos in the states that it kept in other ways than format 3 does."""
    folder = tmp_path_factory.mktemp("edited")
    unpack_release(2, folder)
    source, rigged = coloured.with_text(folder, "eng"), RiggedFfmpeg(folder)
    with Service(folder / "service", PYTHONPATH=folder, ffmpeg=rigged.path) as service:

        def call(name, method, path, **request):
            return service.json(method, f"/api/videos/{ids[name]}{path}", **request)

        clipped = '{"clip_start": 1}'
        ids = {name: service.upload(source, profile=clipped) for name in ("clipped", "redacted")}
        ids |= {
            name: service.upload(source) for name in ("emptied", "replaced", "failed", "revising")
        }
        ids["watched"] = service.upload(marked_clip(seconds=20), profile="on_demand")
        videos = {name: service.finished(video_id) for name, video_id in ids.items()}
        call(
            "redacted",
            "PUT",
            "/captions/subtitles-0.vtt",
            json={"cues": [{"start": 1.1, "end": 1.9, "text": "own"}]},
        )
        call("redacted", "PUT", "/poster", json={"time": 1.5})
        call("redacted", "PUT", "/chapters", json={"chapters": [{"time": 1, "title": "mine"}]})
        call("emptied", "DELETE", "/captions/subtitles-0.vtt")
        call("emptied", "PUT", "/chapters", json={"chapters": []})
        call("replaced", "PUT", "/source", files={"file": source.read_bytes()})
        call("failed", "PUT", "/source", files={"file": b"no video"})
        for name in ("replaced", "failed"):
            service.revised(ids[name])
        media.fetch(media.listed(media.listed(videos["watched"]["hls_url"])[0])[-2])
        until(lambda: not service.record(ids["watched"])["slots"])
        rigged.hold_later_chunks()
        call("revising", "PUT", "/source", files={"file": marked_clip().read_bytes()})
        service.when(ids["revising"], lambda video: video["revision"]["progress"] > 0.1)
        videos = {name: service.get(video_id) for name, video_id in ids.items()}
        served = {
            name: everything_served(videos[name])
            for name in ("clipped", "redacted", "emptied", "replaced")
        }
        service.wait_until_saved()
    return SimpleNamespace(service=service, videos=videos, served=served)


@pytest.mark.long
def test_clips_tracks_revisions_and_watched_segments_are_taken_over(edited, tmp_path, marked_clip):
    service = Service(tmp_path, port=edited.service.port)
    shutil.copytree(edited.service.data, service.data)
    with service:
        video = {name: coloured.Video(service, old["id"]) for name, old in edited.videos.items()}
        for name, served in edited.served.items():
            for field in ("duration", "warnings", "chapters_url", "poster_url", "transcript_url"):
                assert video[name][field] == edited.videos[name][field]
            if name in ("redacted", "emptied"):  # Format 2 left the source's chapters in the MP4.
                url, before = video[name]["mp4_url"], served.pop(video[name]["mp4_url"])
                assert b"inlime" in before
                until(lambda url=url: b"inlime" not in media.fetch(url).content)
                assert media.packets(media.fetch(url).content) == media.packets(before)
            for url, content in served.items():
                assert comparable_file(media.fetch(url).content) == comparable_file(content), url
        assert video["clipped"]["trim"] == {"start": 1, "end": None}
        assert video["failed"]["revision"]["error"] == edited.videos["failed"]["revision"]["error"]
        assert marked.check(marked_clip(), service.revised(video["revising"].id)["hls_url"]) == []
        assert marked.check(marked_clip(seconds=20), video["watched"]["hls_url"]) == []
        video["watched"].change("POST", "/complete")
        whole = service.when(video["watched"].id, lambda video: video["mp4_url"])
        assert marked.check(marked_clip(seconds=20), whole["mp4_url"]) == []

        for name in ("clipped", "redacted"):
            video[name].change("PUT", "/trim", json={})
        video["emptied"].change("PUT", "/trim", json={"start": 1})
        assert [text for _, text in video["clipped"].cues()] == ["engred", "englime", "engblue"]
        assert (video["redacted"].cues(), video["redacted"].cues("chapters.vtt")) == (
            [(2.1, "own")],
            [(2, "mine")],
        )
        assert (video["redacted"].poster, len(video["redacted"].files("captions"))) == ("blue", 1)
        assert (video["emptied"].files("captions"), video["emptied"]["chapters_url"]) == ([], None)
        assert service.cli("verify", "--read").returncode == 0
