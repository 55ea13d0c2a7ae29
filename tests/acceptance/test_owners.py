"""An owner's token reaches only that owner's videos, and each owner's usage is known."""

import base64
import csv
import re
import time
from datetime import UTC, datetime

import jwt
import pytest
import requests

from reelq.auth import tokens
from reelq.durability import counts
from tests.harness import media, viewer
from tests.harness.inline import Inline
from tests.harness.servers import serving

TUS = {"Tus-Resumable": "1.0.0"}
URL = "https://example.invalid/a.mp4"
# The routes that name no video, and still answer an owner's token. The tests below try each.
FOR_OWNERS = {
    *("pages.home", "docs.page", "docs.description", "tus.create"),
    *("zencoder.create_job", "zencoder.list_jobs", "api.retry_failed", "api.create_ticket"),
    *("api.create_video", "api.list_videos", "api.list_owners", "api.get_owner"),
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Inline(
        tmp_path_factory.mktemp("service"), allow_hosts="127.0.0.1", allow_buckets="ours"
    ) as running:
        yield running


@pytest.fixture(scope="module")
def ann(service):
    token = service.cli("token", "create", "for ann", "--owner", "ann").stdout.strip()
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def bob(service):
    return {"Authorization": f"Bearer {service.run(tokens.create, 'for bob', (), 'bob')}"}


@pytest.fixture(scope="module")
def bobs(service, clip, bob):
    """A private video that came through Zencoder's API, so that it has both kinds of id."""
    with serving(clip) as server:
        number = service.json(
            "POST", "/api/v2/jobs", json={"input": f"{server.url}/secret.mp4"}, headers=bob
        )["id"]
        service.work()
    [video] = service.json("GET", "/api/videos?owner=bob")["videos"]
    service.add_captions(video["id"], "en")
    service.work()
    return service.json("PATCH", f"/api/videos/{video['id']}", json={"private": True}) | {
        "number": number
    }


def tus_metadata(**values):
    pairs = (f"{key} {base64.b64encode(value.encode()).decode()}" for key, value in values.items())
    return TUS | {"Upload-Length": "10", "Upload-Metadata": ",".join(pairs)}


def code_of(reply):
    return reply.status_code, reply.json()["error"]["code"]


def test_on_every_route_anothers_video_is_like_none_and_the_rest_is_closed(service, ann, bobs):
    app, opened, tried = service.flask.application, set(), 0
    for rule in app.url_map.iter_rules():
        if rule.endpoint == "static" or hasattr(app.view_functions[rule.endpoint], "is_public"):
            continue

        def call(method, video_id, number, rule=rule):
            values = {"video_id": video_id, "number": number + ("outputs" in rule.rule)}
            path = re.sub(
                r"<(?:\w+:)?(\w+)>", lambda found: str(values.get(found[1], 1)), rule.rule
            )
            reply = service.call(method, path, headers=ann, allow_redirects=False)
            return reply.status_code, reply.text

        for method in rule.methods - {"OPTIONS", "HEAD"}:
            status, text = call(method, bobs["id"], bobs["number"])
            assert bobs["id"] not in text
            if rule.arguments & {"video_id", "number"}:
                assert (404, text) == call(method, "f" * 20, 32_000) == (status, text), rule
                tried += 1
            elif status != 403:
                opened.add(rule.endpoint)
    assert (opened, tried > 40) == (FOR_OWNERS, True)
    assert service.get(bobs["id"])["lock_version"] >= bobs["lock_version"]


def test_an_owner_reaches_its_own(service, bob, bobs):
    paths = [f"/api/videos/{bobs['id']}{part}" for part in ("", "/source", "/views")]
    paths += [
        f"/videos/{bobs['id']}",
        f"/api/v2/jobs/{bobs['number']}",
        f"/api/v2/outputs/{bobs['number'] + 1}",
    ]
    assert {service.call("GET", path, headers=bob).status_code for path in paths} == {200}
    assert len(service.json("GET", "/api/v2/jobs", headers=bob)) == 1
    assert "Status" not in service.call("GET", "/", headers=bob).text


def test_no_list_or_search_finds_anothers_video(service, ann, bob, bobs):
    for search in ("", "secret", "in en", bobs["id"], service.record(bobs["id"])["play_key"]):

        def ids(headers, search=search):
            page = service.json("GET", "/api/videos", params={"search": search}, headers=headers)
            return [video["id"] for video in page["videos"]]

        assert bobs["id"] not in ids(ann)
        assert bobs["id"] in ids(bob)
    assert service.json("GET", "/api/v2/jobs", headers=ann) == []
    assert [each["name"] for each in service.json("GET", "/api/owners", headers=ann)["owners"]] == [
        "ann"
    ]
    assert service.call("GET", "/api/owners/bob", headers=ann).status_code == 404


def test_anothers_video_is_no_parent_and_cannot_be_replaced(service, ann, bob, bobs):
    upload = service.call("POST", "/api/uploads", headers=bob | tus_metadata()).headers["Location"]
    replies = [
        service.call("POST", "/api/videos", json={"from": bobs["id"]}, headers=ann),
        service.call("POST", "/api/tickets", json={"replaces": bobs["id"]}, headers=ann),
        service.call("POST", "/api/uploads", headers=ann | tus_metadata(replaces=bobs["id"])),
        requests.delete(upload, headers=ann | TUS),
    ]
    assert {code_of(reply) for reply in replies} == {(404, "not_found")}
    assert requests.delete(upload, headers=bob | TUS).status_code == 204


def test_a_token_names_no_other_owner_and_no_bucket(service, ann, clip):
    own = f"/api/videos/{service.post_file(clip, headers=ann).json()['id']}"
    replies = [
        service.post_file(clip, headers=ann, owner="bob"),
        service.call("POST", "/api/videos", json={"url": URL, "owner": "bob"}, headers=ann),
        service.call("POST", "/api/tickets", json={"owner": "bob"}, headers=ann),
        service.call("POST", "/api/uploads", headers=ann | tus_metadata(owner="bob")),
        service.call("GET", "/api/videos?owner=bob", headers=ann),
        *(
            service.call("PATCH", own, json={"owner": owner}, headers=ann)
            for owner in ("bob", None)
        ),
    ]
    assert {code_of(reply) for reply in replies} == {(403, "wrong_owner")}
    in_a_bucket = [{"url": "s3://ours/bob.mp4"}, {"url": URL, "destination": "s3://ours/bob"}]
    replies = [service.call("POST", "/api/videos", json=body, headers=ann) for body in in_a_bucket]
    assert {code_of(reply) for reply in replies} == {(400, "bucket_not_allowed")}
    assert service.call("POST", "/api/tickets", json={"destination": "s3://ours/a"}).ok
    service.call("DELETE", own)


def test_every_way_in_gives_the_video_its_owner(service, ann, clip):
    ticket = service.json("POST", "/api/tickets", json={}, headers=ann)["url"]
    by_ticket = requests.post(
        ticket, files={"file": clip.read_bytes()}, data={"owner": "bob"}
    ).json()["id"]
    service.finished(by_ticket)
    upload = service.call("POST", "/api/uploads", headers=ann | tus_metadata()).headers["Location"]
    sending = ann | TUS | {"Upload-Offset": "0", "Content-Type": "application/offset+octet-stream"}
    by_tus = requests.patch(upload, b"0123456789", headers=sending).headers["Reelq-Video-Id"]
    as_clip = service.json("POST", "/api/videos", json={"from": by_ticket})["id"]
    assert {service.get(each)["owner"] for each in (by_ticket, by_tus, as_clip)} == {"ann"}
    others = service.settled(service.upload(__file__, owner="bob"))
    assert service.json("POST", "/api/retry-failed", headers=ann) == {"retried": 1}
    assert service.get(others["id"])["attempts"] == others["attempts"]
    service.call("DELETE", f"/api/videos/{others['id']}")


def test_idempotency_keys_do_not_collide_or_follow_a_video_to_its_new_owner(service, ann, clip):
    key = {"Idempotency-Key": "1"}
    first, again = (service.post_file(clip, headers=ann | key).json()["id"] for _ in range(2))
    other = service.post_file(clip, headers=key, owner="cy").json()["id"]
    assert first == again != other
    service.json("PATCH", f"/api/videos/{first}", json={"owner": "cy"})
    assert code_of(service.post_file(clip, headers=ann | key)) == (404, "not_found")


def test_an_owners_key_signs_only_for_that_owners_videos(service, bobs):
    def status(*options):
        key = dict(
            line.split("=") for line in service.cli("key", "create", *options).stdout.split()
        )
        claims, header = {"sub": bobs["id"], "exp": time.time() + 600}, {"kid": key["REELQ_KEY_ID"]}
        return requests.get(
            f"{service.url}/embed/{jwt.encode(claims, key['REELQ_KEY_SECRET'], headers=header)}"
        ).status_code

    assert [status("--owner", "ann"), status("--owner", "bob")] == [404, 200]


def usage_of(service, owner):
    listed = service.json("GET", "/api/videos", params={"owner": owner})["videos"]
    usage = service.json("GET", f"/api/owners/{requests.utils.quote(owner)}")
    assert (usage["videos"], usage["stored_bytes"]) == (
        len(listed),
        sum(v["stored_bytes"] for v in listed),
    )
    return usage["videos"], [
        (each["month"], round(each["encoded_seconds"])) for each in usage["months"]
    ]


def test_usage_follows_uploads_the_cache_a_new_owner_a_lost_redis_and_deletion(
    service, clip, marked_clip
):
    owner, month = "Zoë & co/1", f"{datetime.now(UTC):%Y-%m}"
    short = service.convert(clip, owner=owner)
    assert usage_of(service, owner) == (1, [(month, 1)])
    lazy = service.convert(marked_clip(), owner=owner, profile="on_demand")
    [(_, opening)] = usage_of(service, owner)[1]
    media.fetch(viewer.needed_at(lazy["hls_url"], 13)[0])
    service.work()
    before = usage_of(service, owner)
    assert before[1][0][1] > opening
    service.run(counts.save, f"owner {owner}")
    service.json("PATCH", f"/api/videos/{lazy['id']}", json={"owner": "dee"})
    assert (usage_of(service, "dee"), usage_of(service, owner)) == ((1, []), (1, before[1]))
    service.call("DELETE", f"/api/videos/{short['id']}")
    service.redis.flushall()
    service.work()
    assert (usage_of(service, "dee"), usage_of(service, owner)) == ((1, []), (0, before[1]))
    first = service.json("GET", "/api/owners?limit=1")
    rest = service.json("GET", "/api/owners", params={"cursor": first["next"]})
    assert [each["name"] for each in first["owners"]] == [owner]
    assert ("dee" in [each["name"] for each in rest["owners"]], rest["next"]) == (True, None)


def test_an_import_keeps_each_rows_date_and_each_owners_ids_apart(service, clip, tmp_path):
    def run(*rows, heading="id,path,owner,created_at"):
        (tmp_path / "list.csv").write_text("\n".join([heading, *rows]))
        service.cli("import", tmp_path / "list.csv", "--map", tmp_path / "map.csv")
        return [
            line["outcome"]
            for line in csv.DictReader((tmp_path / "map.csv").read_text("utf-8-sig").splitlines())
        ]

    def dates(query):
        return [
            video["created_at"] for video in service.json("GET", f"/api/videos?{query}")["videos"]
        ]

    assert run(f"1,{clip},2021-03-04", heading="id,path,created_at") == ["imported"]
    rows = [
        f"1,{clip},eve,2021-03-04",
        f"1,{clip},fay,1500000000",
        f"2,{clip},fay,2019-05-01 12:00:00 +0200",
    ]
    assert run(*rows, f"3,{clip},fay,3/4/2021") == ["changed", "imported", "imported", "refused"]
    assert run(*rows) == ["already there"] * 3
    assert dates("created_before=2022-01-01") == [
        "2021-03-04T00:00:00Z",
        "2019-05-01T10:00:00Z",
        "2017-07-14T02:40:00Z",
    ]
    assert dates("owner=fay&created_after=2019-05-01T12:00:00+02:00") == ["2019-05-01T10:00:00Z"]
    assert dates("owner=eve&private=true") == []
    waited = re.search(r'oldest_seconds{queue="low"} (.*)', service.call("GET", "/metrics").text)
    assert float(waited[1]) < 3600
