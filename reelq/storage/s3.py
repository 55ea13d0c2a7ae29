"""Storage in an S3 bucket, or one that speaks its protocol."""

import errno
import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from urllib3.exceptions import HTTPError

from reelq.base.errors import NoSuchKey, StorageError
from reelq.base.mime import content_type
from reelq.storage import loopback
from reelq.storage.base import READ_BYTES, Storage

PART_BYTES = 16 * 2**20  # S3 refuses parts under 5 MiB.
MOST_PARTS = 10_000
MOST_DELETES = 1000
MOST_SMALL_REQUESTS = 32  # At once.
_SESSION = boto3.Session()  # Shared, so that a forked job need not load S3's description again.


@cache
def _client(_process: int) -> Any:
    """One for each process: connections must not be shared across a fork."""
    config = Config(
        signature_version="s3v4",
        connect_timeout=5,
        read_timeout=30,
        max_pool_connections=64,
        retries={"max_attempts": 2, "mode": "standard"},
        # Many stores that speak S3 reject the checksum trailers which are boto3's default.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return _SESSION.client("s3", config=config)


@contextmanager
def _s3() -> Iterator[Any]:
    try:
        yield _client(os.getpid())
    except ClientError as error:
        code = error.response["Error"].get("Code")
        if code in ("404", "NoSuchKey"):
            raise NoSuchKey(errno.ENOENT, f"S3 said {code}") from None
        raise StorageError(errno.EIO, f"S3 said {code}") from None
    except (BotoCoreError, HTTPError) as error:
        raise StorageError(errno.EIO, f"S3 cannot be reached ({type(error).__name__})") from None


def _side_by_side(work: Callable[[str], None], keys: Iterable[str], width: int = 8) -> None:
    _client(os.getpid())  # Made here, because making a client is not safe across threads.
    with ThreadPoolExecutor(width) as pool:
        list(pool.map(work, keys))


def part_size(size: int) -> int:
    return max(PART_BYTES, -(-size // MOST_PARTS))


def _regrouped(content: Iterable[bytes], size: int) -> Iterator[bytes]:
    held = io.BytesIO()
    for data in content:
        if held.write(data) and held.tell() >= size:
            yield held.getvalue()
            held = io.BytesIO()
    if held.tell():
        yield held.getvalue()


class S3Storage(Storage):
    block_bytes = 32 * 2**20

    def __init__(self, url: str) -> None:
        self.bucket, _, prefix = url.partition("://")[2].partition("/")
        self.prefix = f"{prefix.strip('/')}/".lstrip("/")

    @classmethod
    def holding(cls, url: str) -> tuple["S3Storage", str]:
        """The bucket of an s3:// URL, and the key in it."""
        bucket, _, key = url.partition("://")[2].partition("/")
        return cls(f"s3://{bucket}"), key

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self.prefix + key}

    def upload(self, key: str, content: Iterable[bytes], size: int) -> None:
        """Holds one part in memory at a time, and nothing on disk."""
        at, kind = self._at(key), content_type(key)
        with _s3() as s3:
            if size <= PART_BYTES:
                s3.put_object(**at, Body=b"".join(content), ContentType=kind)
                return
            at["UploadId"] = s3.create_multipart_upload(**at, ContentType=kind)["UploadId"]
            try:
                parts = [
                    {"PartNumber": n, "ETag": s3.upload_part(**at, PartNumber=n, Body=data)["ETag"]}
                    for n, data in enumerate(_regrouped(content, part_size(size)), start=1)
                ]
                s3.complete_multipart_upload(**at, MultipartUpload={"Parts": parts})
            except BaseException:
                s3.abort_multipart_upload(**at)
                raise

    def put(self, files: Mapping[str, Path]) -> None:
        def send(key: str) -> None:
            with files[key].open("rb") as file:
                self.upload(
                    key, iter(lambda: file.read(READ_BYTES), b""), files[key].stat().st_size
                )

        if len(files) == 1:  # It stays on this thread, where a signal can end a long upload.
            send(*files)
            return
        _side_by_side(send, files)

    def write(self, key: str, data: bytes) -> None:
        self.upload(key, [data], len(data))

    def write_many(self, files: Mapping[str, bytes]) -> None:
        _side_by_side(lambda key: self.write(key, files[key]), files, MOST_SMALL_REQUESTS)

    def copy(self, keys: Mapping[str, str]) -> None:
        def copy_one(key: str) -> None:
            target = self._at(keys[key])
            with suppress(NoSuchKey), _s3() as s3:
                if key.endswith(".m4s"):  # It is surely below the 5 GB that one request can copy.
                    s3.copy_object(**target, CopySource=self._at(key))
                else:
                    kind = {"ContentType": content_type(key), "MetadataDirective": "REPLACE"}
                    s3.copy(self._at(key), target["Bucket"], target["Key"], kind)

        _side_by_side(copy_one, keys, MOST_SMALL_REQUESTS)

    def put_growing(self, key: str, file: Path) -> bool:
        self.put({key: file})
        return False

    def join(self, parts: Mapping[str, int], key: str) -> None:
        streams = (self.stream(part, 0, size) for part, size in parts.items() if size)
        self.upload(key, itertools.chain.from_iterable(streams), sum(parts.values()))

    def stream(self, key: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        wanted = (
            {"Range": f"bytes={start}-{'' if end is None else end - 1}"} if start or end else {}
        )
        with _s3() as s3, closing(s3.get_object(**self._at(key), **wanted)["Body"]) as body:
            yield from body.iter_chunks(READ_BYTES)

    def size(self, key: str) -> int:
        return self.size_and_version(key)[0]

    def size_and_version(self, key: str) -> tuple[int, str]:
        with _s3() as s3:
            head = s3.head_object(**self._at(key))
        return head["ContentLength"], head["ETag"]

    def _pages(self, prefix: str, **options: str) -> Iterator[Any]:
        with _s3() as s3:
            listing = s3.get_paginator("list_objects_v2")
            yield from listing.paginate(Bucket=self.bucket, Prefix=self.prefix + prefix, **options)

    def _files(self, prefix: str) -> Iterator[tuple[str, int]]:
        for page in self._pages(prefix):
            for entry in page.get("Contents", []):
                yield entry["Key"].removeprefix(self.prefix), entry["Size"]

    def keys(self, prefix: str) -> Iterator[str]:
        return (key for key, _ in self._files(prefix))

    def sizes(self, prefix: str) -> dict[str, int]:
        return dict(self._files(prefix))

    def folders(self, prefix: str) -> Iterator[str]:
        for page in self._pages(prefix, Delimiter="/"):
            yield from (entry["Prefix"].split("/")[-2] for entry in page.get("CommonPrefixes", []))

    def delete(self, *keys: str) -> None:
        doomed = (
            found for key in keys for found in (self.keys(key) if key.endswith("/") else [key])
        )
        while batch := [
            {"Key": self.prefix + key} for key in itertools.islice(doomed, MOST_DELETES)
        ]:
            with _s3() as s3:
                reply = s3.delete_objects(
                    Bucket=self.bucket, Delete={"Objects": batch, "Quiet": True}
                )
            for refusal in reply.get("Errors", []):
                raise StorageError(errno.EIO, f"S3 said {refusal['Code']}")

    def readable(self, key: str) -> AbstractContextManager[str]:
        return loopback.serve(self.size(key), lambda start, end: self.read(key, start, end))

    def locate(self, key: str, seconds: int, download_as: str | None = None) -> str:
        options = self._at(key)
        if download_as:
            options["ResponseContentDisposition"] = (
                f"attachment; filename*=UTF-8''{quote(download_as)}"
            )
        with _s3() as s3:
            return str(s3.generate_presigned_url("get_object", options, ExpiresIn=seconds))

    def free_bytes(self) -> float:
        return float("inf")
