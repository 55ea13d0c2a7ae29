"""Who is told about a video, and who is sent its files."""

from typing import Literal

from pydantic import Field

from reelq.base.record import Record

Part = Literal["all", "media", "hls", "playlist", "still", "source"]


class Webhook(Record):
    url: str
    style: Literal["standard", "zencoder"] = "standard"
    profile: str = ""
    headers: dict[str, str] = Field(default_factory=dict)


class Destination(Record):
    """Where outputs are copied: all of them under a prefix, or one profile's to one place."""

    url: str
    secondary_url: str | None = None
    profile: str = ""
    part: Part = "all"
    headers: dict[str, str] = Field(default_factory=dict)  # For S3, such as `x-amz-acl`.
    stills: str = ""  # The prefix of the group that goes here, if not every group does.
    still_name: str = ""  # What to call each there, with Zencoder's {{placeholders}}.
    delivered_to: Literal["primary", "secondary"] | None = None
