"""JSON from a request, refused early if it would be costly to parse or validate."""

from typing import Any

from pydantic_core import from_json

from reelq.base.errors import BadInput

# The most JSON values that a request may hold. A video with the most metadata allowed, and 16
# encoding profiles that set every option, stays well below this.
MOST_VALUES = 30_000


def require_few_values(text: bytes) -> bytes:
    """Return `text`, or raise BadInput if it may hold more than `MOST_VALUES` JSON values.

    Each value can cost a kilobyte of memory to validate, so values are counted before parsing. The
    count is of the characters `,`, `[` and `{`, as every value but the outermost follows one. It
    also includes those inside strings, so the limit is generous.
    """
    if sum(text.count(mark) for mark in b",[{") > MOST_VALUES:
        raise BadInput("invalid_request", f"The JSON has more than {MOST_VALUES:,} values.")
    return text


def parse(text: bytes) -> Any:
    """Parse JSON. Nesting past 200 levels raises ValueError, before the stack can run out."""
    return from_json(require_few_values(text))
