"""The trim and the tracks belong to the video, whatever is made of it."""

import json
import re
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.harness import marked, media
from tests.harness.cases import long
from tests.harness.coloured import COLOURS, Video, chapters_in, colours_in, with_text

MIDDLE = {"start": 1, "end": 2}
SMALL = {"extends": "mp4", "name": "small"}


@pytest.fixture(scope="module")
def english(tmp_path_factory):
    return with_text(tmp_path_factory.mktemp("english"), "eng")


@pytest.fixture(scope="module")
def german(tmp_path_factory):
    return with_text(tmp_path_factory.mktemp("german"), "ger")


@pytest.mark.parametrize(
    "given",
    [{"trim": json.dumps(MIDDLE)}, {"profile": '{"clip_start": 1, "clip_seconds": 1}'}],
    ids=["trim", "clip"],
)
def test_no_later_output_shows_what_was_cut(service, english, given):
    video = Video.of(service, english, **given)
    video.change("POST", "/profiles", json={"profile": ["gif", SMALL]})
    assert [colours_in(file["url"]) for file in video.files("media")] == [["lime"]] * 3
    for profile in ("gif", "web"):
        video.change("PUT", "/profiles", json={"profile": profile})
    assert (video["trim"], colours_in(video["hls_url"])) == (MIDDLE, ["lime"])
    assert (video.cues(), video.cues("chapters.vtt")) == ([(0.1, "englime")], [(0, "inlime")])
    assert [video.is_found_by(word) for word in ("engred", "englime")] == [False, True]
    assert [
        each["tags"]["title"]
        for each in media.probe(video["mp4_url"], "-show_chapters")["chapters"]
    ] == ["inlime"]


def test_a_persons_tracks_follow_a_trim_and_come_back_when_it_is_undone(service, english):
    video = Video.of(service, english)
    video.correct(0, "corrected")
    video.change("PUT", "/poster", json={"time": 0.5})
    video.change(
        "PUT", "/chapters", json={"chapters": [{"time": n, "title": f"own{n}"} for n in (0, 2)]}
    )

    video.change("PUT", "/trim", json={"start": 1})
    assert video.cues() == [(0.1, "englime"), (1.1, "engblue")]
    assert video.cues("chapters.vtt") == [(0, "own0"), (1, "own2")]
    assert (video.poster != "red", video.is_found_by("corrected")) == (True, False)
    assert "corrected" not in media.fetch(video["transcript_url"]).text
    video.correct(1, "again")

    video.change("PUT", "/trim", json={})
    assert video.cues() == [(0.1, "corrected"), (1.1, "englime"), (2.1, "again")]
    assert (video.poster, colours_in(video["mp4_url"]), video["warnings"]) == (
        "red",
        list(COLOURS),
        [],
    )
    video.change("PUT", "/poster", json={"time": 2.5})
    video.change("DELETE", "/poster")
    assert video.poster != "blue"


def test_no_name_leads_to_what_was_cut(service, english):
    video = Video.of(service, english)
    [playlist] = media.listed(video["hls_url"])
    guessable = f"{zlib.crc32(b'web'):08x}~video.mp4"
    known = [
        playlist,
        *media.listed(playlist),
        *map(video.url, (guessable, f"{service.output_id(video.id)}~video.mp4")),
    ]
    [segment, *_] = service.made(video.id, "chunk-*/*.m4s")
    video.change("PUT", "/trim", json=MIDDLE)
    assert {requests.get(url).status_code for url in known} == {410}
    assert not segment.exists()


def test_a_replacement_is_whole_and_has_its_own_tracks_beside_a_persons(service, english, german):
    video = Video.of(service, english, trim=json.dumps({"start": 1}))
    video.correct(0, "corrected")
    video.replace(german)
    assert (video["trim"], colours_in(video["mp4_url"])) == (
        {"start": 0, "end": None},
        list(COLOURS),
    )
    cues = {file["language"]: video.cues(file["name"]) for file in video.files("captions")}
    assert cues["en"] == [(0.1, "corrected"), (1.1, "engblue")]
    assert [text for _, text in cues["de"]] == ["gerred", "gerlime", "gerblue"]
    assert "Check that they still fit" in video["warnings"][0]
    video.change("DELETE", "/notice")
    assert video["warnings"] == []
    video.replace(german, trim=json.dumps(MIDDLE))
    assert colours_in(video["mp4_url"]) == ["lime"]


def test_removed_text_stays_removed(service, english):
    deleted, redacted = Video.of(service, english), Video.of(service, english)
    deleted.change("DELETE", "/captions/subtitles-0.vtt")
    redacted.correct(0, "")
    for video in (deleted, redacted):
        video.change("PUT", "/chapters", json={"chapters": []})
        video.change("POST", "/profiles", json={"profile": SMALL})
        video.change("PUT", "/profiles", json={"profile": "quality"})
        assert (video["chapters_url"], video.is_found_by("engred")) == (None, False)
        assert chapters_in(video["mp4_url"]) == []
    assert (deleted.files("captions"), len(redacted.files("captions"))) == ([], 1)
    assert [text for _, text in redacted.cues()] == ["englime", "engblue"]


@pytest.mark.parametrize("taking_back", [("POST", "/cancel"), ("DELETE", "/revision")])
def test_a_replacement_that_was_taken_back_never_goes_live(service, english, clip, taking_back):
    video = Video.of(service, english, profile=json.dumps(SMALL))
    video.ask("POST", "/profiles", json={"profile": "audio"})
    video.ask("POST", "/profiles/audio/cancel")
    video.ask("PUT", "/source", files={"file": clip.read_bytes()})
    service.next_job()
    video.change(*taking_back)
    video.change("POST", "/retry")
    assert (video["revision"], video.ask("GET", "/source").content) == (None, english.read_bytes())
    assert service.traces_of(f"videos/{video.id}").count("source") == 1


def test_a_failed_revision_is_shown_retried_and_discarded(service, clip, tmp_path):
    (tmp_path / "bad").write_text("no video")
    video = Video.of(service, clip, name="unlucky", profile="audio")
    video.replace(tmp_path / "bad")
    assert (video["state"], video["revision"]["state"]) == ("finished", "failed")
    assert re.search(r"unlucky</a>.*Its revision failed", service.call("GET", "/status").text)
    assert service.json("POST", "/api/retry-failed") == {"retried": 1}
    service.work()
    video.change("DELETE", "/revision")
    assert (video["revision"], "unlucky" in service.call("GET", "/status").text) == (None, False)
    assert video.ask("DELETE", "/revision").status_code == 404


def test_an_on_demand_video_plays_through_a_new_encode_and_stays_complete(service, marked_clip):
    video = Video.of(service, marked_clip(), profile="on_demand")
    video.ask("PUT", "/profiles", json={"profile": {"extends": "on_demand", "crf": 30}})
    assert media.fetch(media.listed(media.listed(video["hls_url"])[0])[-1]).content
    assert video["revision"]["state"] == "pending"
    video.change("POST", "/complete")
    video.replace(marked_clip("film"))
    assert marked.check(marked_clip("film"), video["mp4_url"]) == []


@pytest.mark.parametrize(
    "kind", ["ntsc", "web-ready", long("broadcast"), long("late-picture"), long("open-gop")]
)
def test_a_trim_is_exact_to_the_frame(service, marked_clip, kind):
    video = Video.of(
        service, marked_clip(kind, 8), profile="mp4", trim='{"start": 2.01, "end": 6.51}'
    )
    frames, _ = marked.read_source(str(marked_clip(kind, 8)), 0)
    zero = 0 if kind == "late-picture" else frames[0][1]
    wanted = [number for number, time in frames if 2.01 <= time - zero < 6.51]
    assert [number for number, _ in marked.read(video["mp4_url"], 0)[0]] == wanted


@pytest.mark.parametrize(
    ("trim", "named"),
    [
        ({"start": 3}, "the source ends at 3"),
        ({"start": 2, "end": 1}, "end"),
        ({"from": 1}, "from"),
    ],
)
def test_a_wrong_trim_is_named_and_changes_nothing(service, english, trim, named):
    video = Video.of(service, english, profile="audio")
    reply = video.ask("PUT", "/trim", json=trim)
    assert (reply.status_code, named in reply.json()["error"]["message"], video["revision"]) == (
        400,
        True,
        None,
    )


def test_a_repair_extracts_lost_subtitles_and_chapters_again(service, english):
    video = Video.of(service, english, trim=json.dumps(MIDDLE))
    for file in service.files(f"storage/videos/{video.id}"):
        if file.suffix == ".vtt":
            file.unlink()
    with ThreadPoolExecutor(1) as pool:
        command = pool.submit(service.cli, "verify", video.id, "--repair")
        service.until(command.done)
    service.work()
    assert "web is being made again" in command.result().stdout
    assert (video.cues(), video.cues("chapters.vtt")) == ([(0.1, "englime")], [(0, "inlime")])
    assert service.cli("verify", video.id).returncode == 0


def test_mending_a_profile_that_starts_too_late_keeps_the_trim(service, english):
    profiles = json.dumps(["web", SMALL | {"clip_start": 900}])
    video = Video(service, service.upload(english, profile=profiles, trim='{"start": 1}'))
    assert service.settled(video.id)["error"]["code"] == "clip_past_end"
    video.change("PUT", "/profiles", json={"profile": "web"})
    assert (video["state"], colours_in(video["mp4_url"])) == ("finished", ["lime", "blue"])


@pytest.mark.parametrize("is_added", [True, False])
def test_a_teaser_costs_the_whole_video_none_of_its_cues(service, english, is_added):
    profiles = [SMALL, {"name": "teaser", "clip_start": 1, "clip_seconds": 1}]
    video = Video.of(service, english, profile=json.dumps(profiles[: 2 - is_added]))
    if is_added:
        video.change("POST", "/profiles", json={"profile": profiles[1]})
    video.correct(is_added, "corrected")
    duration = video["duration"]
    video.replace(english)
    assert video["duration"] == duration
    video.change("DELETE", "/profiles/teaser")
    [own] = (file["name"] for file in video.files("captions") if not file["profile"])
    assert video.cues(own) == [(0.1, "engred"), (1.1, "corrected"), (2.1, "engblue")]


def test_complete_goes_on_after_a_cancel(service, marked_clip):
    video = Video.of(service, marked_clip(), profile="on_demand")
    for path in ("/complete", "/cancel"):
        assert video.ask("POST", path).ok
    video.change("POST", "/complete")
    assert video["mp4_url"]


@pytest.mark.parametrize("in_one_request", [True, False])
def test_a_trim_of_a_replacement_ends_what_the_old_source_showed(service, english, in_one_request):
    video = Video.of(service, english)
    video.change("PUT", "/poster", json={"time": 0.5})
    [segment, *_] = media.listed(media.listed(video["hls_url"])[0])
    video.replace(english, **({"trim": json.dumps(MIDDLE)} if in_one_request else {}))
    if not in_one_request:
        assert (requests.get(segment).status_code, video.poster) == (200, "red")
        video.change("PUT", "/trim", json=MIDDLE)
    assert (requests.get(segment).status_code, video.poster) == (410, "lime")


def test_cues_past_the_end_of_a_shorter_source_are_hidden_but_kept(service, english, clip):
    video = Video.of(service, english)
    video.correct(0, "corrected")
    video.replace(clip)
    assert (video.cues(), video.is_found_by("engblue")) == ([(0.1, "corrected")], False)
    video.replace(english)
    [own] = (file["name"] for file in video.files("captions") if not file["profile"])
    assert len(video.cues(own)) == 3
    assert re.findall(r'SUBTITLES,.*NAME="(.*?)"', media.fetch(video["hls_url"]).text) == [
        "English",
        "English 2",
    ]


@pytest.mark.parametrize("is_known", [True, False], ids=["finished", "before-its-length-is-known"])
def test_captions_that_start_at_an_hour_are_moved_back_or_named(service, english, is_known):
    video = Video(service, service.convert(english)["id"] if is_known else service.upload(english))
    replies = [
        video.ask(
            "POST",
            "/captions",
            files={"file": f"1\n{time}:01,000 --> {time}:02,000\nlate\n".encode()},
            data={"language": language},
        )
        for time, language in (("01:00", "de"), ("00:30", "fr"))
    ]
    said = replies[1].text if is_known else " ".join(service.finished(video.id)["warnings"])
    assert [reply.status_code for reply in replies] == [201, 400 if is_known else 201]
    assert "No caption of French would show: the first starts at 1801 s" in said
    assert video.cues("captions-de.vtt") == [(1, "late")]
