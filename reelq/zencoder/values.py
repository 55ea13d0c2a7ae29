"""Pydantic types for the forms in which Zencoder clients write values."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from reelq.base.errors import BadInput
from reelq.base.record import Options


class Fields(Options):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Drop null and empty fields. Many clients send every field they know, set or not."""
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value not in (None, "")}


def listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _seconds(value: Any) -> Any:
    """Convert a time code such as 00:01:30.5 to seconds. A number passes through."""
    if isinstance(value, str):
        if not re.fullmatch(r"(\d+:){0,2}\d*\.?\d+", value.strip()):
            raise ValueError("must be seconds, or a time such as 00:01:30.5")
        parts = reversed(value.split(":", maxsplit=2))
        return sum(float(part) * 60**place for place, part in enumerate(parts))
    return value


def _only_off(is_on: bool) -> bool:
    if is_on:
        raise ValueError("is not supported, so it may only be false")
    return is_on


def _splits(url: str) -> str:
    urlsplit(url)  # Raises a descriptive ValueError for a malformed URL.
    return url


def is_email(target: str) -> bool:
    return bool(re.fullmatch(r"(mailto:)?[^\s/:@]+@[^\s/:@]+", target.strip()))


def refusal(field: str, why: str) -> BadInput:
    return BadInput("invalid_request", f"{field}: {why}")


Seconds = Annotated[float, BeforeValidator(_seconds)]
Off = Annotated[bool, AfterValidator(_only_off)]
Text = Annotated[str, Field(max_length=2000, coerce_numbers_to_str=True)]
Url = Annotated[Text, AfterValidator(_splits)]
Size = Annotated[str, Field(pattern=r"^\d{1,4}[xX]\d{1,4}$")]
Grade = Annotated[int, Field(ge=1, le=5)]
Positive = Annotated[float, Field(gt=0, le=10**9)]
Headers = Annotated[
    dict[
        Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$", max_length=200)],
        Annotated[
            str, Field(pattern=r"^[!-~][ -~]*$", max_length=2000, coerce_numbers_to_str=True)
        ],
    ],
    Field(max_length=100),
]
