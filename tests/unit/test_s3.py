"""What real stores insist on, and moto does not. `bench.ceph` tries it on one that checks."""

import base64
import hashlib
import time
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import boto3
import pytest
from botocore.config import Config
from hypothesis import given
from hypothesis import strategies as st

from reelq.storage import s3, s3_client, s3_urls, storage
from tests.harness.servers import http_server


@given(st.lists(st.binary(max_size=12), max_size=8), st.integers(1, 9))
def test_every_part_but_the_last_has_the_same_size(pieces, size):
    *equal, last = [part.getvalue() for part in s3.equal_parts(pieces, size)]
    assert b"".join([*equal, last]) == b"".join(pieces)
    assert {len(part) for part in equal} <= {size}
    assert len(last) <= size
    assert last or not equal


def test_deletes_have_a_content_md5_and_only_public_files_may_be_kept_by_a_cdn(configure):
    with http_server(lambda e: e.reply(200, b"<DeleteResult/>", {"ETag": '"1"'})) as server:
        configure(storage="s3://videos", AWS_ENDPOINT_URL=server.url)
        storage().delete("a")
        storage().write("media/a", b"")
        storage().write("private/a", b"")
    delete, public, private = server.seen
    assert base64.b64decode(delete.headers["Content-MD5"]) == hashlib.md5(delete.body).digest()
    assert "Expect" not in public.headers
    assert not [name for name in delete.headers if "checksum" in name.lower()]
    assert ("immutable" in public.headers["Cache-Control"], private.headers["Cache-Control"]) == (
        True,
        "private",
    )


def test_a_url_names_the_region_that_the_bucket_is_really_in(configure):
    configure(storage="s3://videos", AWS_IGNORE_CONFIGURED_ENDPOINT_URLS="true")
    answer = {"ResponseMetadata": {"HTTPHeaders": {"x-amz-bucket-region": "eu-south-2"}}}
    with mock.patch.object(s3_client.client(), "head_bucket", return_value=answer):
        url = urlsplit(storage().locate("media/a"))
    assert url.netloc == "videos.s3.eu-south-2.amazonaws.com"
    assert "/eu-south-2/s3/" in parse_qs(url.query)["X-Amz-Credential"][0]


def test_a_url_is_signed_for_the_public_address_just_as_boto3_would(configure):
    configure(storage="s3://videos", s3_public_url="https://files.example")
    url = urlsplit(storage().locate("media/a b+ä.mp4"))
    query = parse_qs(url.query)
    theirs = boto3.Session().client(
        "s3", endpoint_url="https://files.example", config=Config(signature_version="s3v4")
    )
    asked = {
        "Bucket": "videos",
        "Key": "media/a b+ä.mp4",
        "ResponseCacheControl": query["response-cache-control"][0],
    }
    with mock.patch("botocore.auth.get_current_datetime") as now:
        now().strftime.return_value = query["X-Amz-Date"][0]
        wanted = urlsplit(
            theirs.generate_presigned_url("get_object", asked, int(query["X-Amz-Expires"][0]))
        )
    assert (url[:3], query) == (wanted[:3], parse_qs(wanted.query))


@pytest.mark.parametrize(("left", "lasts"), [(None, 12 * 3600), (20_000, 20_000)])
def test_a_url_stays_the_same_for_hours_and_ends_with_the_viewers_link(configure, left, lasts):
    configure(storage="s3://videos")
    start, urls = 1000 * s3_urls.WINDOW_SECONDS, set()
    for later in (0, 1, 5 * 3600):
        with mock.patch.object(time, "time", return_value=start + later):
            urls.add(storage().locate("media/a", left and left - later))
    [url] = urls
    assert parse_qs(urlsplit(url).query)["X-Amz-Expires"] == [str(lasts)]
