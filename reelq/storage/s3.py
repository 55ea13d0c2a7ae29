"""Storage in a bucket of Amazon S3 or an S3-compatible store."""

import errno
import io
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError
from s3transfer.utils import ReadFileChunk

from reelq.base.errors import NoSuchKey, StorageError
from reelq.base.mime import content_type
from reelq.storage import layout, loopback, s3_client, s3_urls
from reelq.storage.base import FOR_EVER, READ_BYTES, Storage
from reelq.storage.s3_client import calling

PART_BYTES = 8 * 2**20  # S3 refuses a multipart upload's parts under 5 MiB, except the last.
MOST_PARTS = 10_000
MOST_DELETES = 1000
LARGEST_COPY_BYTES = 5 * 10**9  # Amazon's limit for one CopyObject.
# The most S3 requests that one bulk write, copy or delete runs concurrently.
MOST_SMALL_REQUESTS = 32
# Limits how many upload requests (files, or parts of multipart uploads) this process has in flight
# to S3, across all its threads.
_sending = threading.BoundedSemaphore(MOST_SMALL_REQUESTS)


def _side_by_side(work: Callable[[str], None], keys: Iterable[str], width: int = 8) -> None:
    s3_client.client()
    with ThreadPoolExecutor(width) as pool:
        list(pool.map(work, keys))


def part_size(size: int) -> int:
    return max(PART_BYTES, -(-size // MOST_PARTS))


def equal_parts(content: Iterable[bytes], size: int) -> Iterator[io.BytesIO]:
    """Cut the content into parts of `size` bytes. Empty content gives one empty part.

    Only the last part may be smaller, as Cloudflare R2 demands.
    """
    part = io.BytesIO()
    for data in content:
        rest = memoryview(data)
        while len(rest) > (room := size - part.tell()):
            part.write(rest[:room])
            yield part
            part, rest = io.BytesIO(), rest[room:]
        part.write(rest)
    yield part


def _parts_of(file: Path, size: int) -> Iterator[ReadFileChunk]:
    """The file's parts for an upload, each read from the disk only as it is sent."""
    for start in range(0, size or 1, part_size(size)):
        with ReadFileChunk.from_filename(file, start, part_size(size)) as part:
            yield part


def _traits(key: str) -> dict[str, Any]:
    """The Content-Type and Cache-Control to store with the object `key`, as PutObject parameters.

    A video's files are not rewritten, so a CDN may cache the public ones for a year.
    """
    caching = FOR_EVER if key.startswith(layout.PUBLIC) else "private"
    return {"ContentType": content_type(key), "CacheControl": caching}


class S3Storage(Storage):
    block_bytes = 32 * 2**20

    def __init__(self, url: str) -> None:
        self.bucket, _, prefix = url.partition("://")[2].partition("/")
        self.prefix = f"{prefix.strip('/')}/".lstrip("/")

    @classmethod
    def holding(cls, url: str) -> tuple["S3Storage", str]:
        """Split an s3:// URL into a storage for its bucket, and the object's key in that bucket."""
        bucket, _, key = url.partition("://")[2].partition("/")
        return cls(f"s3://{bucket}"), key

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self.prefix + key}

    def upload(
        self, key: str, content: Iterable[bytes], size: int, traits: Mapping[str, Any] | None = None
    ) -> None:
        """Upload a stream, with one part in memory at a time. `traits` are PutObject parameters."""
        self._send(key, equal_parts(content, part_size(size)), size, traits or _traits(key))

    def _send(self, key: str, parts: Iterator[Any], size: int, traits: Mapping[str, Any]) -> None:
        def send(call: Callable[..., Any], part: Any, **options: Any) -> str:
            part.seek(0)
            with _sending:
                return str(call(**at, **options, Body=part)["ETag"])

        at = self._at(key)
        with calling() as s3:
            if size <= PART_BYTES:
                for whole in parts:
                    send(s3.put_object, whole, **traits)
                return
            at["UploadId"] = s3.create_multipart_upload(**at, **traits)["UploadId"]
            try:
                sent = [
                    {"PartNumber": number, "ETag": send(s3.upload_part, part, PartNumber=number)}
                    for number, part in enumerate(parts, start=1)
                ]
                s3.complete_multipart_upload(**at, MultipartUpload={"Parts": sent})
            except BaseException:
                s3.abort_multipart_upload(**at)
                raise

    def put(self, files: Mapping[str, Path]) -> None:
        def send(key: str) -> None:
            size = files[key].stat().st_size
            self._send(key, _parts_of(files[key], size), size, _traits(key))

        if len(files) == 1:  # Stay on this thread, where a signal can interrupt a long upload.
            send(*files)
            return
        _side_by_side(send, files)

    def write(self, key: str, data: bytes) -> None:
        self.upload(key, [data], len(data))

    def write_many(self, files: Mapping[str, bytes]) -> None:
        _side_by_side(lambda key: self.write(key, files[key]), files, MOST_SMALL_REQUESTS)

    def copy(self, keys: Mapping[str, str]) -> None:
        """Copy with CopyObject, or by uploading again if the file is too large for that.

        UploadPartCopy is not used, because Google Cloud Storage lacks it.
        """

        def copy_one(key: str) -> None:
            with suppress(NoSuchKey):
                # Skip the HEAD request for a segment, which is far below CopyObject's size limit.
                size = 0 if key.endswith(".m4s") else self.size(key)
                if size > LARGEST_COPY_BYTES:
                    self.upload(keys[key], self.stream(key), size)
                    return
                traits = _traits(keys[key]) | {"MetadataDirective": "REPLACE"}
                with calling() as s3:
                    s3.copy_object(**self._at(keys[key]), **traits, CopySource=self._at(key))

        _side_by_side(copy_one, keys, MOST_SMALL_REQUESTS)

    def put_growing(self, key: str, file: Path) -> bool:
        self.put({key: file})
        return False

    def join(self, parts: Mapping[str, int], key: str) -> None:
        streams = (self.stream(part, 0, size) for part, size in parts.items())
        self.upload(key, itertools.chain.from_iterable(streams), sum(parts.values()))

    def stream(
        self, key: str, start: int = 0, end: int | None = None, *, at_once: int = READ_BYTES
    ) -> Iterator[bytes]:
        if start == end:  # HTTP has no empty range.
            return
        wanted = (
            {"Range": f"bytes={start}-{'' if end is None else end - 1}"} if start or end else {}
        )
        with calling() as s3, closing(s3.get_object(**self._at(key), **wanted)["Body"]) as body:
            yield from body.iter_chunks(at_once)

    def size_and_version(self, key: str) -> tuple[int, str]:
        with calling() as s3:
            head = s3.head_object(**self._at(key))
        return head["ContentLength"], head["ETag"]

    def _pages(self, prefix: str, **options: str) -> Iterator[Any]:
        with calling() as s3:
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
        while batch := list(itertools.islice(doomed, MOST_DELETES)):
            if not self._deletes_together(batch):
                _side_by_side(self._delete_one, batch, MOST_SMALL_REQUESTS)

    def _deletes_together(self, keys: list[str]) -> bool:
        """Delete the keys in one request. False if the store does not support DeleteObjects.

        Google Cloud Storage, for one, lacked it for a long time.
        """
        objects = [{"Key": self.prefix + key} for key in keys]
        with calling() as s3:
            try:
                reply = s3.delete_objects(
                    Bucket=self.bucket, Delete={"Objects": objects, "Quiet": True}
                )
            except ClientError as error:
                if error.response["Error"].get("Code") in ("NotImplemented", "InvalidArgument"):
                    return False
                raise
        for refusal in reply.get("Errors", []):
            raise StorageError(errno.EIO, f"S3 said {refusal['Code']}")
        return True

    def _delete_one(self, key: str) -> None:
        with suppress(NoSuchKey), calling() as s3:
            s3.delete_object(**self._at(key))

    def readable(self, key: str) -> AbstractContextManager[str]:
        return loopback.serve(self.size(key), lambda start, end: self.read(key, start, end))

    def locate(self, key: str, left: int | None = None, download_as: str | None = None) -> str:
        return s3_urls.presigned(self.bucket, self.prefix + key, left, download_as)

    def has_short_lived_urls(self) -> bool:
        """True if the AWS credentials are temporary, as an IAM role's are.

        A presigned URL stops working when the credentials that signed it expire.
        """
        with calling():
            keys = s3_client.SESSION.get_credentials()
            return bool(keys and keys.token)

    def free_bytes(self) -> float:
        return float("inf")
