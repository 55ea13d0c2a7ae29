"""The options that come with a new video."""

import json
from typing import Annotated, Any

from pydantic import Field, field_validator

from reelq.base import bounded_json
from reelq.planning.profile import Options
from reelq.workflow.video import Priority

MAX_METADATA_BYTES = 16_384
MAX_METADATA_DEPTH = 20
Choices = str | dict[str, Any] | Annotated[list[str | dict[str, Any]], Field(fail_fast=True)]


class Order(Options):
    """What to do with a source, however it arrives."""

    name: str | None = Field(None, max_length=500, description="Defaults to the file's name.")
    profile: Choices = Field("web", description="A name, options, or a list of either.")
    priority: Priority = "normal"
    private: bool = Field(False, description="Playback then needs a signed URL, which expires.")
    external_id: str | None = Field(None, min_length=1, max_length=255)
    metadata: dict[str, Any] = Field(default_factory=dict)
    webhook_url: str | None = Field(None, max_length=2000)
    destination: str | None = Field(None, max_length=2000)
    secondary_destination: str | None = Field(None, max_length=2000)

    @field_validator("profile", "metadata", mode="before")
    @classmethod
    def _json_in_a_form(cls, value: Any) -> Any:
        is_json = isinstance(value, str) and value.lstrip().startswith(("{", "["))
        return bounded_json.parse(value.encode()) if is_json else value

    @field_validator("metadata")
    @classmethod
    def _small(cls, metadata: dict[str, Any]) -> dict[str, Any]:
        text = json.dumps(metadata, ensure_ascii=False, allow_nan=False)
        if len(text.encode()) > MAX_METADATA_BYTES or _depth(metadata) > MAX_METADATA_DEPTH:
            raise ValueError(
                f"may hold {MAX_METADATA_BYTES} bytes of JSON, {MAX_METADATA_DEPTH} levels deep"
            )
        return metadata


def _depth(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, inner), default=0)
