"""Trims, clips and repairs take the segments that exist, and encode only the rest."""

import random

import pytest
import requests

from reelq.durability import integrity, records
from reelq.library import actions
from reelq.workflow import revisions
from tests.harness import marked, media
from tests.harness.cases import long
from tests.harness.coloured import Video, chapters_in, colours_in, with_text
from tests.harness.inline import Inline

TWO_RUNGS = '{"rungs": [90, 72]}'


@pytest.fixture(scope="module")
def service(tmp_path_factory, rigged):
    with Inline(tmp_path_factory.mktemp("service"), ffmpeg=rigged.path) as running:
        yield running


@pytest.fixture(scope="module")
def coloured(tmp_path_factory):
    return with_text(tmp_path_factory.mktemp("coloured"), "eng")


def encoded_seconds(service, video):
    return service.record(video.id)["tally"]["encoded_seconds"]


def clip_of(service, parent, start, end, **options):
    body = {"from": parent.id, "trim": {"start": start, "end": end}, **options}
    return Video(service, service.json("POST", "/api/videos", json=body)["id"])


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "seed"),
    [("ntsc", 1), *((k, 2) for k in ("ntsc", "web-ready", "film", "open-gop", "one-keyframe"))],
)
def test_random_trims_are_exact_and_encode_only_what_is_new(service, marked_clip, kind, seed):
    source, chance = marked_clip(kind, 36), random.Random(seed)
    video, earlier = Video.of(service, source, profile=TWO_RUNGS), (0, 36)
    for turn in range(4):
        most = 2 if turn % 2 else 8  # It is narrowed and widened in turn.
        start, end = (
            round(at, 3) for at in (chance.uniform(0, most), 36 - chance.uniform(0, most))
        )
        before = encoded_seconds(service, video)
        video.change("PUT", "/trim", json={"start": start, "end": end})
        assert marked.check_part(source, video["mp4_url"], start, end) == []
        shared = min(end, earlier[1]) - max(start, earlier[0])
        if turn or kind != "web-ready":  # A copied rung cannot be joined to encoded edges.
            assert encoded_seconds(service, video) - before < end - start - shared + 12
        assert (video["attempts"], len(video["checks"])) == (1, 6)
        earlier = start, end
    video.change("PUT", "/trim", json={})
    assert marked.check(source, video["hls_url"]) == []


def test_a_trim_encodes_what_has_gone_or_changed_in_storage(service, marked_clip):
    video = Video.of(service, marked_clip("ntsc", 36), profile=TWO_RUNGS)
    files = service.made(video.id, "chunk-*/90p-*.m4s")
    files[2].unlink()
    files[5].write_bytes(files[5].read_bytes()[:-9] + bytes(9))
    video.change("PUT", "/trim", json={"start": 1})
    assert marked.check_part(marked_clip("ntsc", 36), video["mp4_url"], 1, 99) == []


@pytest.mark.long
def test_a_wrong_earlier_output_fails_the_check_and_is_not_used_again(service, marked_clip):
    video = Video.of(service, marked_clip("ntsc", 36), profile=TWO_RUNGS)
    field = f"reelq:video:{video.id}", f"{service.output_id(video.id)}/plan"
    late = service.redis.hget(*field).replace('"start": 0.0,', '"start": 1.001,')
    service.redis.hset(*field, late)
    video.change("PUT", "/trim", json={"start": 3})
    assert video["attempts"] == 2
    assert marked.check_part(marked_clip("ntsc", 36), video["mp4_url"], 3, 99) == []


@pytest.mark.parametrize(("kind", "profile"), [long("ntsc", TWO_RUNGS), ("web-ready", "web")])
def test_a_repair_encodes_only_the_segment_that_is_missing(service, marked_clip, kind, profile):
    video = Video.of(service, marked_clip(kind, 36), profile=profile)
    service.made(video.id, "chunk-1-*/*-0.m4s")[0].unlink()
    before = encoded_seconds(service, video)
    service.run(actions.change, video.id, lambda record: revisions.repair(record, ["web"]))
    service.revised(video.id)
    assert 0 < encoded_seconds(service, video) - before < 6
    assert not integrity.inspect(records.find(video.id), read=True)
    assert marked.check(marked_clip(kind, 36), video["hls_url"]) == []


@pytest.mark.parametrize(
    ("kind", "is_excerpt"),
    [
        ("ntsc", True),
        *(long(kind, True) for kind in ("film", "web-ready", "open-gop", "one-keyframe")),
        *(long(kind, False) for kind in ("broadcast", "camcorder", "recorder")),
    ],
)
def test_a_clip_is_exact_and_outlives_its_parent(service, marked_clip, kind, is_excerpt):
    source = marked_clip(kind, 36)
    parent = Video.of(service, source, profile=TWO_RUNGS, trim='{"start": 2}')
    zero = marked.read_source(str(source), 0)[0][0][1]
    first, second = (clip_of(service, parent, 15.3, 29.1) for _ in range(2))
    service.when(first.id, lambda video: video["state"] == "finished")
    assert encoded_seconds(service, first) < 11
    third = clip_of(service, parent, 20, 22)
    assert parent.ask("DELETE").ok
    for clip, span in ((first, (17.3, 31.1)), (second, (17.3, 31.1)), (third, (22, 24))):
        video = service.finished(clip.id)
        assert marked.check_part(source, video["mp4_url"], *(zero + t for t in span)) == []
        assert (video["source_bytes"] < source.stat().st_size, video["attempts"]) == (is_excerpt, 1)
    first.change("PUT", "/trim", json={"end": 20})
    assert first["trim"] == {"start": 17.3, "end": 20}
    assert marked.check_part(source, first["mp4_url"], zero + 17.3, zero + 20) == []


def test_a_clip_has_its_ranges_text_and_nothing_else_of_its_parent(service, coloured):
    parent = Video.of(service, coloured, private="true", name="Talk", external_id="a")
    parent.correct(1, "corrected")
    parent.change("PUT", "/poster", json={"time": 0.5})
    assert clip_of(service, parent, 1, 2)["private"]
    clip = clip_of(service, parent, 1, 2, private=False)
    service.finished(clip.id)
    assert (clip["name"], clip["external_id"], clip.poster) == ("Talk", None, "lime")
    assert parent.ask("DELETE").ok
    for method, path, body in (
        ("PUT", "/trim", {}),
        ("PUT", "/profiles", {"profile": ["web", "gif"]}),
    ):
        clip.change(method, path, json=body)
        assert {c for file in clip.files("media") for c in colours_in(file["url"])} == {"lime"}
        assert (clip.cues(), clip.cues("chapters.vtt")) == ([(0.1, "corrected")], [(0, "inlime")])
    assert [clip.is_found_by(word) for word in ("corrected", "engred")] == [True, False]
    assert "has only the source from 1 s to 2 s" in clip.ask("PUT", "/trim", json={"start": 2}).text


def test_a_clip_has_no_text_that_was_removed_from_its_parent(service, coloured):
    parent = Video.of(service, coloured)
    parent.change("DELETE", "/captions/subtitles-0.vtt", json=None)
    parent.change("PUT", "/chapters", json={"chapters": []})
    clip = clip_of(service, parent, 1, 2)
    video = service.finished(clip.id)
    assert (clip.files("captions"), clip.files("chapters")) == ([], [])
    assert chapters_in(video["mp4_url"]) == []


@pytest.mark.long
def test_a_clip_of_a_clip_and_of_sound_alone(service, marked_clip, tmp_path):
    source = marked_clip("ntsc", 36)
    outer = clip_of(service, Video.of(service, source, profile="on_demand"), 20, 34, profile="mp4")
    service.finished(outer.id)
    for start in (9, 0):  # The longer one takes all of the outer clip's excerpt.
        inner = service.finished(clip_of(service, outer, start, 11).id)
        assert marked.check_part(source, inner["mp4_url"], 20 + start, 31) == []
    media.ffmpeg(f"-i {source} -vn", tmp_path / "in.m4a")
    sound = service.finished(clip_of(service, Video.of(service, tmp_path / "in.m4a"), 20.2, 23).id)
    assert sound["duration"] == pytest.approx(2.8, abs=0.01)


def test_what_cannot_be_clipped_is_refused_with_its_reason(service, coloured):
    def code(parent_id, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        body = {"from": parent_id, **options}
        return service.call("POST", "/api/videos", json=body, headers=headers).json()["error"][
            "code"
        ]

    parent = service.upload(coloured)
    assert (code(parent), code("0" * 20)) == ("wrong_state", "not_found")
    service.finished(parent)
    assert code(parent, trim={"start": 3}) == code(parent, url="http://a") == "invalid_request"
    token = service.cli("token", "create", "uploader", "--scope", "upload").stdout.split()[-1]
    assert code(parent, token) == "missing_scope"


def test_a_repeated_request_gives_the_same_clip(service, coloured):
    parent = Video.of(service, coloured)
    request = {"json": {"from": parent.id, "trim": {"end": 1}}, "headers": {"Idempotency-Key": "a"}}
    first = service.json("POST", "/api/videos", **request)
    assert parent.ask("DELETE").ok
    assert service.json("POST", "/api/videos", **request)["id"] == first["id"]
    assert requests.get(service.finished(first["id"])["mp4_url"]).ok
