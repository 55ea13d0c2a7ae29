"""One row of an import, validated and ready to become a video."""

import hashlib
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from reelq.base import bounded_json, text, urls
from reelq.base.errors import BadInput
from reelq.cli.importing import caption_files
from reelq.cli.importing.caption_files import CaptionFile
from reelq.cli.importing.sheet import Row, path_in
from reelq.ingest.options import UploadOptions
from reelq.settings import settings

BY_PLACE = "import-source:"
_SAMPLE_BYTES = 2**18


@dataclass(frozen=True)
class Entry:
    row: Row
    key: str  # The idempotency key, by which a later import finds the video that this row created.
    url: str | None
    file: Path | None
    options: UploadOptions
    created_at: float | None
    # A digest of each value in the row. The keys are "file" or "url" for the source, and the names
    # of the row's options. A later import compares its digests with those saved on the video and
    # applies only what differs, so edits made through the API or the dashboard survive.
    digests: dict[str, str]
    captions: list[CaptionFile]
    captions_beside: list[CaptionFile]

    @classmethod
    def of(cls, row: Row, listing: Path, defaults: dict[str, Any], *, is_sheet: bool) -> "Entry":
        if row.problem:
            raise BadInput("invalid_csv", row.problem)
        url = (
            urls.check(row.source, "url", settings().allow_buckets) if "://" in row.source else None
        )
        file = None if url else path_in(row.source, listing.parent)
        if file and not file.is_file():
            raise BadInput("not_found", f"there is no file {click.format_filename(file)}")
        given = _options(row)
        digests = {name: digest(repr(value)) for name, value in given.items()}
        digests |= {"private": "yes"} if row.private else {}
        return cls(
            row=row,
            key=key_of(row, listing, is_sheet=is_sheet),
            created_at=_time_in(cell) if (cell := row.options.get("created_at")) else None,
            url=url,
            file=file,
            options=UploadOptions(
                external_id=row.id or None, private=row.private, **defaults | given
            ),
            digests=digests
            | ({"file": fingerprint(file)} if file else {"url": digest(urls.unsigned(url or ""))}),
            captions=list(caption_files.in_cells(row.options, listing.parent)),
            captions_beside=caption_files.beside(file) if file else [],
        )

    @property
    def key_without_owner(self) -> str:
        return self.key if self.key.startswith(BY_PLACE) else self.key.partition("\n")[0]

    @property
    def source_digest(self) -> dict[str, str]:
        return {name: self.digests[name] for name in ("url", "file") if name in self.digests}

    @property
    def source(self) -> str:
        """The path or URL for display, without credentials."""
        return click.format_filename(self.file) if self.file else urls.redacted(self.url or "")


def key_of(row: Row, listing: Path, *, is_sheet: bool) -> str:
    """The idempotency key by which a later import finds the video that this row created.

    It is made from the row's id and owner if a CSV gives an id, or else from the path or URL. The
    owner (the user or customer whose video it is) is included because two owners may use one id.
    """
    if row.id and is_sheet:
        return f"import:{row.id}\n{row.options.get('owner', '')}".rstrip("\n")
    if "://" in row.source:
        return BY_PLACE + text.digest(_unsigned(row.source.strip()))
    return BY_PLACE + click.format_filename(path_in(row.source, listing.parent).resolve())


def _unsigned(url: str) -> str:
    """The URL without the query parameters that sign it.

    A malformed URL is returned unchanged. Its row will be refused, but the URL is still needed to
    look up any video that an earlier import made from that row.
    """
    with suppress(ValueError):
        return urls.unsigned(url)
    return url


def digest(given: str) -> str:
    return text.digest(given)[:16]


def fingerprint(file: Path) -> str:
    """The file's size and a digest of its start, middle and end.

    Hashing every file of a library in full would take hours.
    """
    size, sampled = file.stat().st_size, hashlib.sha256()
    with file.open("rb") as content:
        for start in (0, size // 2, max(0, size - _SAMPLE_BYTES)):
            content.seek(start)
            sampled.update(content.read(_SAMPLE_BYTES))
    return f"{size}-{sampled.hexdigest()[:20]}"


def _options(row: Row) -> dict[str, Any]:
    given: dict[str, Any] = {"name": row.name} if row.name else {}
    keyed = {}
    for role, cell in row.options.items():
        column, _, key = role.partition(".")
        if column == "metadata" and key:
            keyed[key] = cell
        elif column not in ("captions", "created_at"):
            given[role] = cell.lower() if role == "priority" else cell
    if not given.get("profile", "{").startswith(("{", "[")):
        given["profile"] = re.findall(r"[^\s,;|]+", given["profile"])
    if keyed:
        given["metadata"] = _json_object(given.get("metadata", "{}")) | keyed
    return given


def _time_in(cell: str) -> float:
    """Parse ISO 8601 (UTC by default), or seconds or milliseconds since 1970, into Unix time."""
    if re.fullmatch(r"(\d{9,10}|\d{12,13})(\.\d+)?", cell, re.ASCII):
        seconds = float(cell) / (1000 if float(cell) > 10**11 else 1)
    else:
        try:
            moment = datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$| (?=[+-]\d)", "", cell))
        except ValueError:
            message = f"created_at: write {cell!r:.40} with the year first, as 2021-03-04 15:30"
            raise BadInput("invalid_csv", message) from None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    # A local time written without its offset is read as UTC, so it may seem to be in the future.
    # Allow a day for that.
    if not 0 <= seconds <= time.time() + 24 * 3600:
        raise BadInput("invalid_csv", f"created_at: {cell!r:.40} is not between 1970 and today")
    return round(seconds, 3)


def _json_object(cell: str) -> dict[str, Any]:
    try:
        return dict(**bounded_json.parse(cell.encode()))
    except (ValueError, TypeError):
        raise BadInput("invalid_csv", "metadata: must be a JSON object") from None
