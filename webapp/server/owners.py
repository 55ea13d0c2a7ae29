"""Restrict an owner's token to that owner's videos.

`confine` runs before every route that needs a token. If the URL names a video or a Zencoder job,
`confine` checks its owner. Any other route is refused unless it is marked `for_owners`, and a
marked route must check for itself: each owner in the request with `own`, and each video with
`reach`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from flask import g, request

from reelq.base import urls
from reelq.base.errors import Forbidden, no_such_video
from reelq.durability import records, restore
from reelq.workflow.video import Video
from reelq.zencoder import jobs

View = TypeVar("View", bound=Callable[..., Any])


def for_owners(view: View) -> View:
    view.__dict__["is_for_owners"] = True
    return view


def of_token() -> str | None:
    """The owner of the request's token. None for an operator's token, or if there is no token."""
    return g.token.owner if "token" in g else None


def confine(view: Callable[..., Any] | None) -> None:
    if not (of_token() and view):
        return
    urls.may_use_buckets.set(False)
    match request.view_args:
        case {"video_id": video_id}:
            find(video_id)
        case {"number": number}:
            restore.require_restored()
            reach(jobs.find(number - number % jobs.IDS_PER_JOB).video)
        case _ if not hasattr(view, "is_for_owners"):
            raise Forbidden(
                "owners_token", "An owner's token cannot use this route. Use a token with no owner."
            )


def may_reach(owner: str | None) -> bool:
    return of_token() in (None, owner)


def reach(video: Video) -> Video:
    """Return the video if the token may access it. Another owner's video gets a plain 404."""
    if not may_reach(video.owner):
        raise no_such_video()
    return video


def find(video_id: str) -> Video:
    return reach(records.find(video_id))


def own(named: str | None) -> str | None:
    """The owner to act for: the token's owner, or else `named`. A mismatch is refused."""
    if named:
        require(named)
    return of_token() or named


def require(named: str | None) -> None:
    if not may_reach(named):
        raise Forbidden("wrong_owner", f"owner: this token acts only for {of_token()!r}")
