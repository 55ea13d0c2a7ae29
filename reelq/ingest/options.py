"""The options that come with a new video."""

import json
import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from reelq.base import bounded_json, owner_names
from reelq.base.record import Options
from reelq.planning.trim import WHOLE, Trim
from reelq.workflow.task import Priority

MAX_METADATA_BYTES = 16_384
MAX_METADATA_DEPTH = 20
Choices = str | dict[str, Any] | Annotated[list[str | dict[str, Any]], Field(fail_fast=True)]
OwnerName = Annotated[str, AfterValidator(owner_names.checked)]
_SITE = re.compile(r"(https?://)?(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*(:(\d{1,5}|\*))?")
_NAMED_ONLY_IF_SET = ("url", "embed_sites", "trim", "owner")


class Details(Options):
    """A video's properties that can be set at upload and changed later."""

    name: str | None = Field(None, max_length=500, description="Defaults to the file's name.")
    owner: OwnerName | None = Field(
        None, description="The video's owner: your own name for a user or customer."
    )
    priority: Priority = Field("normal", description="Higher priorities are encoded first.")
    private: bool = Field(False, description="If true, playback needs a signed URL, which expires.")
    external_id: str | None = Field(
        None,
        min_length=1,
        max_length=255,
        description="Your own id for the video. Lists can be filtered by it.",
    )
    metadata: dict[str, Any] = Field(
        default_factory=dict, description="Your own data: up to 16 kB of JSON."
    )
    webhook_url: str | None = Field(
        None, max_length=2000, description="The URL that receives the video's webhooks."
    )
    embed_sites: tuple[str, ...] = Field(
        (),
        max_length=50,
        description="If given, only these sites may embed the video: "
        "`example.com`, `https://*.example.com`.",
    )

    @field_validator(
        "profile", "trim", "metadata", "embed_sites", mode="before", check_fields=False
    )
    @classmethod
    def _json_in_a_form(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            return bounded_json.parse(value.encode())
        is_list_as_text = isinstance(value, str) and info.field_name == "embed_sites"
        return re.findall(r"[^\s,;]+", value) if is_list_as_text else value

    @field_validator("embed_sites")
    @classmethod
    def _only_hosts(cls, sites: tuple[str, ...]) -> tuple[str, ...]:
        """Normalise the sites that may embed the video.

        A site may consist only of a scheme, host name and port, because each site is copied into
        the Content-Security-Policy response header.
        """
        plain = tuple(dict.fromkeys(site.strip().lower().removesuffix("/") for site in sites))
        for site in plain:
            if len(site) > 100 or not _SITE.fullmatch(site):
                raise ValueError(f"{site!r:.60} is not a site such as example.com, without a path")
        return plain

    @field_validator("metadata")
    @classmethod
    def _small(cls, metadata: dict[str, Any]) -> dict[str, Any]:
        text = json.dumps(metadata, ensure_ascii=False, allow_nan=False)
        if len(text.encode()) > MAX_METADATA_BYTES or _depth(metadata) > MAX_METADATA_DEPTH:
            raise ValueError(
                f"may hold {MAX_METADATA_BYTES} bytes of JSON, {MAX_METADATA_DEPTH} levels deep"
            )
        return metadata


class UploadOptions(Details):
    """What to do with a source, however it arrives."""

    profile: Choices = Field(
        "web", description="A profile's name, its options, or a list of either."
    )
    trim: Trim | None = Field(None, description="The part of the source that viewers get.")
    destination: str | None = Field(
        None, max_length=2000, description="An s3 or HTTP prefix that the outputs are copied to."
    )
    secondary_destination: str | None = Field(
        None, max_length=2000, description="Where the outputs are copied if `destination` fails."
    )

    def described(self) -> str:
        """The options as text, used to check that a request is a true retry of an earlier one.

        A digest of this text is saved with the video, and compared with the digest of any later
        request that has the same idempotency key. So the text's format must never change.
        """
        names = ["name", "profile", "priority", "private", "external_id", "metadata", "webhook_url"]
        names += ["destination", "secondary_destination"]
        names += [name for name in _NAMED_ONLY_IF_SET if getattr(self, name, None)]
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{'UrlOrder' if 'url' in names else 'Order'}({fields})"


def _depth(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, inner), default=0)


class Replacement(Options):
    """The options that come with a replacement source."""

    trim: Trim = Field(WHOLE, description="The part of the new source that plays; by default, all.")

    @field_validator("trim", mode="before")
    @classmethod
    def _json_in_a_form(cls, value: Any) -> Any:
        return bounded_json.parse(value.encode()) if isinstance(value, str) else value or WHOLE
