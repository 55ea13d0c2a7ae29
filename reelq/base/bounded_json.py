"""JSON from a request, refused early if it would be costly to parse or validate."""

from typing import Any

from pydantic_core import from_json

from reelq.base.errors import BadInput

# Full metadata and 16 profiles with every option stay well below this.
MOST_VALUES = 30_000


def require_few_values(text: bytes) -> bytes:
    """Return `text`, or raise BadInput if it may hold more than `MOST_VALUES` JSON values.

    Each value can cost a kilobyte to validate, so they are counted before parsing. Every value but
    the outermost follows `,`, `[` or `{`. The limit allows for such characters inside strings.
    """
    if sum(text.count(mark) for mark in b",[{") > MOST_VALUES:
        raise BadInput("invalid_request", f"The JSON has more than {MOST_VALUES:,} values.")
    return text


def parse(text: bytes) -> Any:
    """Parse JSON. Nesting past 200 levels raises ValueError, before the stack can run out."""
    return from_json(require_few_values(text))
