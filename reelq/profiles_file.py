"""The operator's own profiles, in TOML."""

import base64
import tomllib
from pathlib import Path
from typing import Any

from reelq.base.errors import BadInput
from reelq.planning.catalog import BUILT_IN, Catalog, define


def read_profiles(path: Path) -> Catalog:
    known = dict(BUILT_IN)
    try:
        for name, options in tomllib.loads(path.read_text("utf-8-sig")).items():
            if not isinstance(options, dict):
                raise ValueError(f"{name} must stand under a [profile-name] heading")
            options = _with_image(options, path.parent) | {"name": name}
            # An option that is not given must stay so, as a video may then keep its own.
            known[name] = define(options, known, name).model_dump(exclude_unset=True)
    except (OSError, ValueError, BadInput) as error:
        raise SystemExit(f"reelq cannot use {path}: {error}") from None
    return known


def _with_image(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """In the operator's file, a watermark's image is a path."""
    match options:
        case {"watermark": {"image": str(name)} as watermark}:
            image = base64.b64encode((folder / name).read_bytes()).decode()
            return options | {"watermark": {**watermark, "image": image}}
    return options
